//! Telling how a file holds an array.

use std::io::{self, Write};
use std::path::Path;

use super::{Shape, npy, text};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Npy,
    /// Rows of numbers. It is written with this between them.
    Text(char),
    Raw,
}

impl Encoding {
    /// What the name says, if anything.
    pub(super) fn named(path: &Path) -> Result<Option<Self>> {
        let refusal = |why| Err(Error::Invalid(format!("{}: {why}", path.display())));
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(Some(match ending.to_str() {
            Some("npy") => Self::Npy,
            Some("csv") => Self::Text(','),
            Some("tsv") => Self::Text('\t'),
            Some("txt") => Self::Text(' '),
            Some("bin" | "raw") => Self::Raw,
            // Taken as raw bytes, these would run and give nonsense.
            Some("npz") => return refusal(npy::ARCHIVE),
            Some("gz") => return refusal("compressed files are not supported"),
            Some("xlsx" | "xls" | "ods") => return refusal("save a spreadsheet as .csv"),
            Some(
                "wav" | "flac" | "mp3" | "png" | "jpg" | "jpeg" | "bmp" | "tif" | "tiff" | "pgm"
                | "ppm",
            ) => {
                return refusal(
                    "sound and image files are not supported; keep the samples in an .npy file",
                );
            }
            Some("pt" | "pth" | "safetensors" | "h5" | "mat" | "pkl" | "json" | "zip") => {
                return refusal("this format is not supported; keep each array in an .npy file");
            }
            _ => return Ok(None),
        }))
    }

    pub(crate) fn for_output(path: &Path) -> Result<Self> {
        Ok(Self::named(path)?.unwrap_or(Self::Raw))
    }

    /// Writes what comes before the elements of an array of `shape`.
    pub(crate) fn write_header(self, shape: &Shape, output: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Npy => npy::write_header(shape, output),
            Self::Text(_) | Self::Raw => Ok(()),
        }
    }

    /// For a file whose name does not say, such as a pipe.
    pub(super) fn of_contents(bytes: &[u8]) -> Self {
        if npy::is_numpy(bytes) {
            Self::Npy
        } else if text::is_numbers(bytes) {
            Self::Text(' ')
        } else {
            Self::Raw
        }
    }
}
