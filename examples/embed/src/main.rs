//! Sentence embeddings with all-MiniLM-L6-v2, whose six layers run on the array in `bf16`.
//!
//! | Module | Job |
//! |---|---|
//! | `files` | finds the model, in a folder or on the hub |
//! | `model` | reads it, tokenises, and looks up embeddings |
//! | `kernel` | what the cores run |
//! | `grid` | the design: a graph of that kernel |
//! | `packets` | the weights in the cores' order, with the steps to take |
//! | `encoder` | the jobs of a batch, and pooling |
//! | `watch` | progress and cycles |

mod encoder;
mod files;
mod grid;
mod kernel;
mod model;
mod packets;
mod watch;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use aie_runtime::{Device, OutputFile};
use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use crate::encoder::{Encoder, JOBS, Tokens};
use crate::files::Files;
use crate::grid::Grid;
use crate::model::{MOST_TOKENS, Model, Vocabulary};
use crate::watch::Watch;

/// Rank sentences by their similarity to the first, with all-MiniLM-L6-v2 on an AI Engine array.
#[derive(Parser)]
#[command(
    version,
    after_help = "The first run downloads the model, 90 MB, from the Hugging Face hub. HF_HOME, \
    HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN, HF_HUB_DOWNLOAD_TIMEOUT and HF_HUB_OFFLINE apply.\n\nExample:\n  \
    aie-embed 'A man is eating.' 'The sky is blue.' 'Someone has lunch.'"
)]
struct Options {
    /// Each is cut after 256 tokens.
    #[arg(required = true, value_name = "SENTENCE")]
    sentences: Vec<String>,
    /// `virtual:npu1` (the default), `virtual:npu2`, `virtual:vek280` or `xdna[:N]` [env: AIE_DEVICE]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    device: Option<String>,
    /// Take config.json, tokenizer.json and model.safetensors from here, and not from the hub.
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// Count cycles on a virtual device, write where they went as JSON, and name the bottleneck.
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Print [{"text", "embedding"}] in the order given, and no ranking.
    #[arg(long)]
    json: bool,
}

/// Wrong usage that the parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn main() -> ExitCode {
    let Err(error) = run(&Options::parse()) else { return ExitCode::SUCCESS };
    // A reader such as `head` has seen enough, and needs no message.
    if error.downcast_ref::<io::Error>().is_none_or(|it| it.kind() != io::ErrorKind::BrokenPipe) {
        eprintln!("error: {error:#}");
    }
    let is_bad_name = matches!(error.downcast_ref(), Some(aie_runtime::Error::DeviceName { .. }));
    if is_bad_name || error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

fn run(options: &Options) -> Result<()> {
    // What is quick to refuse comes before the download.
    if let Some(index) = options.sentences.iter().position(|text| text.trim().is_empty()) {
        return Err(Usage(format!("sentence {} is empty", index + 1)).into());
    }
    let variable = std::env::var_os(Device::VARIABLE).filter(|name| !name.is_empty());
    let name = options.device.clone().or(variable.map(|name| name.to_string_lossy().into()));
    let device = Device::open(name.as_deref().unwrap_or("virtual:npu1"))?;
    Grid::check(device.info().chip)?;
    let mut watch = Watch::new(&device, options.profile.is_some())?;
    let report = options.profile.as_deref().map(|path| {
        OutputFile::create(path).map(|file| (file, path)).with_context(|| cannot_write(path))
    });
    let report = report.transpose()?;

    let files = options.model.as_deref().map_or_else(Files::from_hub, Files::in_folder)?;
    if let Some(path) = options.profile.as_ref().and_then(|path| path.canonicalize().ok()) {
        let is_it = |file: &&PathBuf| file.canonicalize().is_ok_and(|file| file == path);
        let taken = [&files.config, &files.tokenizer, &files.weights].into_iter().find(is_it);
        ensure!(taken.is_none(), Usage("--profile would overwrite a file of the model".into()));
    }
    let (model, vocabulary) = (Model::open(&files)?, Vocabulary::open(&files.tokenizer)?);
    let look_up =
        |(number, text): (usize, &String)| model.look_up(&tokens(&vocabulary, number, text)?);
    let batches = batches((1..).zip(&options.sentences).map(look_up).collect::<Result<_>>()?);

    watch.expect_jobs(batches.len() * JOBS)?;
    let largest = batches.iter().map(|batch| length(batch)).max().unwrap_or(MOST_TOKENS);
    let (encoder, mut embeddings) = (Encoder::load(&device, &model, largest)?, Vec::new());
    for batch in &batches {
        embeddings.extend(encoder.embed(batch, &mut watch)?);
    }
    watch.finish();
    if let Some((mut file, path)) = report {
        let written = file.write_all(watch.report()?.as_bytes()).and_then(|()| file.commit());
        written.with_context(|| cannot_write(path))?;
    }
    Ok(print(options, &embeddings)?)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// The tokens of the sentence with this `number`, cut as the model's authors do.
fn tokens(vocabulary: &Vocabulary, number: usize, text: &str) -> Result<Vec<u32>> {
    let mut tokens = vocabulary.tokens(text)?;
    let count = tokens.len();
    ensure!(count > 2, Usage(format!("sentence {number} has no characters that the model reads")));
    if count > MOST_TOKENS {
        eprintln!("warning: sentence {number} has {count} tokens, and is cut to {MOST_TOKENS}");
        // The last one marks the end.
        tokens.drain(MOST_TOKENS - 1..count - 1);
    }
    Ok(tokens)
}

/// Sentences that follow each other share a batch, and so one reading of the weights.
fn batches(sentences: Vec<Tokens>) -> Vec<Vec<Tokens>> {
    let mut batches: Vec<Vec<Tokens>> = Vec::new();
    for sentence in sentences {
        match batches.last_mut() {
            Some(batch) if length(batch) + sentence.len() <= MOST_TOKENS => batch.push(sentence),
            _ => batches.push(vec![sentence]),
        }
    }
    batches
}

fn length(batch: &[Tokens]) -> usize {
    batch.iter().map(Vec::len).sum()
}

fn print(options: &Options, embeddings: &[Vec<f32>]) -> io::Result<()> {
    let (mut out, results) = (io::stdout().lock(), options.sentences.iter().zip(embeddings));
    if options.json {
        let all = results.map(|(text, embedding)| json!({"text": text, "embedding": embedding}));
        return writeln!(out, "{}", serde_json::Value::from_iter(all));
    }
    let cosine = |other: &[f32]| other.iter().zip(&embeddings[0]).map(|(a, b)| a * b).sum::<f32>();
    let mut ranking = Vec::from_iter(results.map(|(text, embedding)| (cosine(embedding), text)));
    ranking[1..].sort_by(|a, b| b.0.total_cmp(&a.0));
    ranking.iter().try_for_each(|(cosine, text)| {
        writeln!(out, "{cosine:6.3}  {}", text.replace(char::is_control, " "))
    })
}
