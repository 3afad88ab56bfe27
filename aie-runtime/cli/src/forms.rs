//! The small text forms of option values.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aie_isa::parse_integer;
use aie_runtime::Shape;
use aie_runtime::program::internal::parse_setting;
use anyhow::{Context, Result, ensure};

/// The value of an `--in`, `--out` or `--in-out`.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) shape: Option<Shape>,
    pub(crate) port: Option<String>,
}

pub(crate) fn number(text: &str) -> Result<u32> {
    parse_integer(text).context("expected 32 bits, in decimal or after 0x")
}

/// One argument of `aie poke`.
#[derive(Clone)]
pub(crate) struct Words(pub(crate) Vec<u32>);

/// Integers with commas between them, or a setting with a type.
pub(crate) fn words(text: &str) -> Result<Words> {
    if !text.contains(':') {
        let word =
            |text| parse_integer(text).or_else(|| parse_integer(text).map(i32::cast_unsigned));
        let words = text.split(',').map(word).collect::<Option<_>>();
        return words
            .map(Words)
            .context("expected an integer of 32 bits, or a type first, as in f32:0.5");
    }
    let (_, bytes) = parse_setting(None, text).map_err(anyhow::Error::msg)?;
    let (words, rest) = bytes.as_chunks();
    ensure!(rest.is_empty(), "{} bytes are not whole 32-bit words", bytes.len());
    Ok(Words(words.iter().copied().map(u32::from_le_bytes).collect()))
}

/// Keeps the parser from taking a negative number such as `-0x10` for options, by putting a blank
/// before it.
pub(crate) fn hide_sign(argument: OsString) -> OsString {
    match argument.to_str() {
        Some(text)
            if text.starts_with('-') && text[1..].starts_with(|it: char| it.is_ascii_digit()) =>
        {
            format!(" {text}").into()
        }
        _ => argument,
    }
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
