//! Finding the model's files, in a folder or on the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use aie_runtime::OutputFile;
use anyhow::{Context, Result, anyhow, ensure};
use hf_hub::api::sync::{ApiBuilder, ApiError};
use hf_hub::{Cache, Repo};
use indicatif::ProgressBar;

use crate::model::NAME;

/// How long a mirror may be silent.
const TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Files {
    pub(crate) config: PathBuf,
    pub(crate) tokenizer: PathBuf,
    pub(crate) weights: PathBuf,
}

impl Files {
    fn find(file: impl Fn(&str) -> Result<PathBuf>) -> Result<Self> {
        let (config, tokenizer) = (file("config.json")?, file("tokenizer.json")?);
        Ok(Self { config, tokenizer, weights: file("model.safetensors")? })
    }

    pub(crate) fn in_folder(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), "--model {} is not a folder", folder.display());
        Self::find(|name| {
            let missing = || anyhow!("the model's folder {} has no {name}", folder.display());
            Some(folder.join(name)).filter(|path| path.is_file()).ok_or_else(missing)
        })
    }

    /// Those in the hub's cache, which gets any that it lacks.
    pub(crate) fn from_hub() -> Result<Self> {
        let hub = Hub::from_env()?;
        Self::find(|name| {
            if let Some(path) = hub.cache.model(NAME.into()).get(name) {
                return Ok(path);
            }
            let folder = hub.cache.path().display();
            ensure!(!hub.is_offline, "{folder} lacks {name} of {NAME}, and HF_HUB_OFFLINE is set");
            hub.download(name).map_err(|error| {
                anyhow!("cannot download {name} of {NAME}: {error}. --model takes a folder instead")
            })
        })
    }
}

/// The settings of the hub's Python client, of which `hf-hub` itself reads only two.
struct Hub {
    cache: Cache,
    endpoint: Option<String>,
    token: Option<String>,
    is_offline: bool,
}

impl Hub {
    fn from_env() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let text = |name| variable(name).and_then(|value| value.into_string().ok());
        let folder = |name| variable(name).and_then(|value| std::path::absolute(value).ok());
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = folder("HF_HOME").or(caches.map(|caches| caches.join("huggingface")));
        let usual = home.map(|home| Cache::new(home.join("hub")));
        let token = text("HF_TOKEN").or_else(|| usual.as_ref()?.token());
        let cache = folder("HF_HUB_CACHE").map(Cache::new).or(usual);
        Ok(Self {
            cache: cache.context("there is no folder for the hub's cache: set HF_HOME")?,
            endpoint: text("HF_ENDPOINT").map(|url| url.trim_end_matches('/').into()),
            token,
            is_offline: text("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase())),
        })
    }

    fn download(&self, name: &str) -> Result<PathBuf> {
        let mut client = ApiBuilder::from_cache(self.cache.clone()).with_token(self.token.clone());
        if let Some(endpoint) = &self.endpoint {
            client = client.with_endpoint(endpoint.clone());
        }
        let model = client.build()?.model(NAME.into());
        match model.download(name) {
            Err(ApiError::MissingHeader(_)) => self.download_from_mirror(&model.url(name), name),
            result => Ok(result?),
        }
    }

    /// `hf-hub` learns a file's version from a GET of its first byte. Some mirrors tell it only to
    /// a HEAD, which the Python client sends.
    fn download_from_mirror(&self, url: &str, name: &str) -> Result<PathBuf> {
        let request = |method, redirects| {
            let agent = ureq::builder().try_proxy_from_env(true).redirects(redirects);
            let request = agent.timeout_read(TIMEOUT).build().request(method, url);
            let sign = |request: ureq::Request, token: &String| {
                request.set("Authorization", &format!("Bearer {token}"))
            };
            self.token.iter().fold(request, sign).call().map_err(Box::new)
        };
        let head = request("HEAD", 0)?;
        let is_hash = |it: &&str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_hexdigit());
        let commit = head.header("x-repo-commit").filter(is_hash);
        let commit = commit.with_context(|| format!("{url} does not answer as a hub does"))?;

        let model = self.cache.path().join(Repo::model(NAME.into()).folder_name());
        let folder = model.join("snapshots").join(commit);
        fs::create_dir_all(&folder)?;
        let (mut file, body) = (OutputFile::create(folder.join(name))?, request("GET", 5)?);
        let len = body.header("content-length").and_then(|len| len.parse().ok());
        let bar = len.map_or_else(ProgressBar::no_length, ProgressBar::new);
        io::copy(&mut bar.wrap_read(body.into_reader()), &mut file)?;
        file.commit()?;
        self.cache.model(NAME.into()).create_ref(commit)?;
        Ok(folder.join(name))
    }
}
