//! The small text forms of option values.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aie_runtime::Shape;
use anyhow::{Context, Result, ensure};

/// The value of an `--in`, `--out` or `--in-out`.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) shape: Option<Shape>,
    pub(crate) port: Option<String>,
}

pub(crate) fn number(text: &str) -> Result<u32> {
    aie_isa::parse_integer(text).context("expected 32 bits, in decimal or after 0x")
}

pub(crate) fn setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub(crate) fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).context("expected a number of seconds above 0")
}

/// `PATH[:SHAPE][@PORT]`. A file may have a `:` or an `@` in its own name.
pub(crate) fn input(text: &str) -> Result<File> {
    let is_path = |text: &str| Path::new(text).exists();
    let (file, port) = match text.rsplit_once('@') {
        Some((file, port)) if !port.contains(['/', ':']) && !is_path(text) => (file, Some(port)),
        _ => (text, None),
    };
    let (path, shape) = match file.rsplit_once(':') {
        Some((path, shape)) if shape.ends_with(']') && !is_path(file) => (path, Some(shape)),
        _ => (file, None),
    };
    ensure!(!path.is_empty(), "the path is missing");
    Ok(File {
        path: path.into(),
        shape: shape.map(str::parse).transpose()?,
        port: port.map(Into::into),
    })
}

/// `PATH[:SHAPE]`.
pub(crate) fn in_out(text: &str) -> Result<File> {
    let file = input(text)?;
    ensure!(file.port.is_none(), "a buffer that is updated in place has no port");
    Ok(file)
}

/// `PATH:SHAPE[@PORT]`.
pub(crate) fn output(text: &str) -> Result<File> {
    let (file, port) = match text.rfind("]@") {
        Some(end) => (&text[..=end], Some(text[end + 2..].into())),
        None => (text, None),
    };
    let (path, shape) =
        file.rsplit_once(':').context("expected PATH:SHAPE, such as sum.npy:i32[512,512]")?;
    ensure!(!path.is_empty(), "the path is missing");
    Ok(File { path: path.into(), shape: Some(shape.parse()?), port })
}
