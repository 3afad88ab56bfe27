//! Finding the model's files, in a folder or on the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, io, thread};

use aie_runtime::OutputFile;
use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::api::Progress;
use hf_hub::api::sync::{ApiBuilder, ApiError};
use hf_hub::{Cache, Repo};
use indicatif::{ProgressBar, ProgressStyle};

use crate::model::NAME;

/// How long the hub may be silent, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Files {
    pub(crate) config: PathBuf,
    pub(crate) tokenizer: PathBuf,
    pub(crate) weights: PathBuf,
}

impl Files {
    fn find(file: impl Fn(&'static str) -> Result<PathBuf>) -> Result<Self> {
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
            hub.download_in_time(name).map_err(|error| {
                anyhow!("cannot download {name} of {NAME}: {error}. --model takes a folder instead")
            })
        })
    }
}

/// The settings of the hub's Python client, of which `hf-hub` itself reads only two.
#[derive(Clone)]
struct Hub {
    cache: Cache,
    endpoint: Option<String>,
    token: Option<String>,
    is_offline: bool,
    timeout: Duration,
}

/// Shows `hf-hub`'s progress.
struct Bar(ProgressBar);

impl Progress for Bar {
    fn init(&mut self, size: usize, _: &str) {
        self.0.set_length(size as u64);
        self.0.set_position(0);
    }

    fn update(&mut self, size: usize) {
        self.0.inc(size as u64);
    }

    fn finish(&mut self) {}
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
            timeout: text("HF_HUB_DOWNLOAD_TIMEOUT")
                .and_then(|seconds| seconds.trim().parse().ok())
                .map_or(TIMEOUT, Duration::from_secs),
            is_offline: text("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase())),
        })
    }

    /// `hf-hub` has no timeout, so it gets a thread that is left behind if the bytes stop.
    fn download_in_time(&self, name: &'static str) -> Result<PathBuf> {
        let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} of {msg}")?;
        let bar = ProgressBar::no_length().with_style(style).with_message(name);
        let ((sender, result), hub, shown) = (mpsc::channel(), self.clone(), bar.clone());
        thread::Builder::new().spawn(move || sender.send(hub.download(name, shown)))?;
        loop {
            let before = bar.position();
            match result.recv_timeout(self.timeout) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if bar.position() != before => {}
                Err(RecvTimeoutError::Timeout) => {
                    bail!("the hub was silent for {:?}", self.timeout)
                }
                Err(RecvTimeoutError::Disconnected) => bail!("the hub's client failed"),
            }
        }
    }

    fn download(&self, name: &str, bar: ProgressBar) -> Result<PathBuf> {
        let mut client = ApiBuilder::from_cache(self.cache.clone()).with_token(self.token.clone());
        if let Some(endpoint) = &self.endpoint {
            client = client.with_endpoint(endpoint.clone());
        }
        let model = client.build()?.model(NAME.into());
        match model.download_with_progress(name, Bar(bar.clone())) {
            Err(ApiError::MissingHeader(_)) => {
                self.download_from_mirror(&model.url(name), name, &bar)
            }
            result => Ok(result?),
        }
    }

    /// `hf-hub` learns a file's version from a GET of its first byte. Some mirrors tell it only to
    /// a HEAD, which the Python client sends.
    fn download_from_mirror(&self, url: &str, name: &str, bar: &ProgressBar) -> Result<PathBuf> {
        let request = |method, redirects| {
            let agent = ureq::builder().try_proxy_from_env(true).redirects(redirects);
            let request = agent.build().request(method, url);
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
        bar.set_length(len.unwrap_or(0));
        io::copy(&mut bar.wrap_read(body.into_reader()), &mut file)?;
        file.commit()?;
        self.cache.model(NAME.into()).create_ref(commit)?;
        Ok(folder.join(name))
    }
}
