//! Finding two requests of a batch whose order would change the result.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::Request;
use crate::{Error, Result};

/// What one request touches of the payload, or of a file.
#[derive(Clone, Copy)]
struct Span {
    /// `None` is the payload.
    file: Option<usize>,
    start: u64,
    end: u64,
    is_written: bool,
    request: usize,
}

/// For each file, the first index under which it is registered. A character device has none,
/// since it does not keep what is written.
pub(super) fn identities(files: &[File]) -> Result<Vec<Option<usize>>> {
    let mut first = HashMap::new();
    let identity = |(index, file): (usize, &File)| {
        let found = file.metadata().map_err(Error::io(format!("examine file {index}")))?;
        let identity = *first.entry((found.dev(), found.ino())).or_insert(index);
        Ok((!found.file_type().is_char_device()).then_some(identity))
    };
    files.iter().enumerate().map(identity).collect()
}

/// Refuses a batch in which one request writes bytes that another uses, unless both move the same
/// bytes to the same place. Each request has been checked by itself.
pub(super) fn check(requests: &[Request], identities: &[Option<usize>]) -> Result<()> {
    let writes_files = requests.iter().any(|it| it.operation == Request::WRITE);
    let mut spans = Vec::with_capacity(requests.len());
    for (request, it) in requests.iter().enumerate().filter(|(_, it)| it.length != 0) {
        let span = |file, start: u64, is_written| Span {
            file,
            start,
            end: start + u64::from(it.length),
            is_written,
            request,
        };
        let (is_read, file) = (it.operation == Request::READ, identities[it.file as usize]);
        spans.push(span(None, it.payload_offset, is_read));
        if writes_files && file.is_some() {
            spans.push(span(file, it.file_offset, !is_read));
        }
    }
    spans.sort_unstable_by_key(|span| (span.file, span.start));

    let movement = |span: &Span| {
        let it = &requests[span.request];
        (it.operation, it.file, it.file_offset.wrapping_sub(it.payload_offset))
    };
    for spans in spans.chunk_by(|one, next| one.file == next.file) {
        // Of the spans so far that are read, and that are written, the one that ends last.
        let mut furthest: [Option<&Span>; 2] = [None; 2];
        for span in spans {
            let clashes = |other: &&Span| {
                other.end > span.start
                    && (other.is_written || span.is_written)
                    && movement(other) != movement(span)
            };
            if let Some(other) = furthest.into_iter().flatten().find(clashes) {
                let place = span.file.map_or("the payload".into(), |file| format!("file {file}"));
                return Err(Error::Invalid(format!(
                    "requests {} and {} both use byte {} of {place}, which one of them writes, and they may run in either order; submit them in two batches",
                    other.request.min(span.request),
                    other.request.max(span.request),
                    span.start
                )));
            }
            let last = &mut furthest[usize::from(span.is_written)];
            *last = last.filter(|last| last.end > span.end).or(Some(span));
        }
    }
    Ok(())
}
