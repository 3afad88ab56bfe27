//! How a served board and its clients talk, beside the BARs.
//!
//! A served board's folder has the file `monitor`. Both sides map its first page, where the board
//! keeps a summary of its incidents, so that a client learns of a fault with one load. For anything
//! more, a client locks the file, writes a request after that page and raises `Asked`. The board
//! puts its reply in the same place, and raises `Answered` to match.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use aie_hal::mem::fence;
use memmap2::{MmapOptions, MmapRaw};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bars::view;
use crate::array::Summary;

const PAGE: usize = 4096;
const MAX_MESSAGE: u64 = 64 << 20;

/// The words of the shared page.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// The [`Summary`] of the model's incidents.
    Incidents,
    /// The same for the broken host rules.
    HostRules,
    Asked,
    Answered,
    /// The bytes of the request or the reply.
    Length,
    /// Either side has met a page or a message that the disk did not take.
    DiskFull,
}

pub(super) struct Mailbox {
    page: MmapRaw,
    /// Absent for a board that nobody else can reach.
    file: Option<File>,
}

impl Mailbox {
    pub(super) fn private() -> io::Result<Self> {
        Ok(Self { page: MmapOptions::new().len(PAGE).map_anon()?.into(), file: None })
    }

    /// Takes an empty file. The page is written out, so that a full disk cannot refuse it later.
    pub(super) fn create(mut file: File) -> io::Result<Self> {
        file.write_all(&[0; PAGE])?;
        Self::open(file)
    }

    pub(super) fn open(file: File) -> io::Result<Self> {
        if file.metadata()?.len() < PAGE as u64 {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is too short"));
        }
        Ok(Self { page: MmapOptions::new().len(PAGE).map_raw(&file)?, file: Some(file) })
    }

    #[inline]
    pub(super) fn get(&self, word: Word) -> u64 {
        view(&self.page).load(8 * word as usize).unwrap_or(0)
    }

    pub(super) fn set(&self, word: Word, value: u64) {
        fence();
        let _ = view(&self.page).store(8 * word as usize, value);
        fence();
    }

    /// What keeps `word` up to date.
    pub(super) fn publisher(self: &Arc<Self>, word: Word) -> Box<dyn Fn(Summary) + Send> {
        let mailbox = self.clone();
        Box::new(move |summary| mailbox.set(word, summary.0))
    }

    #[inline]
    pub(super) fn has_faults(&self, columns: Range<u8>) -> bool {
        Summary(self.get(Word::Incidents)).has_faults(columns)
    }

    #[inline]
    pub(super) fn is_disk_full(&self) -> bool {
        self.get(Word::DiskFull) != 0
    }

    #[cfg(unix)]
    pub(super) fn pointer(&self, word: Word) -> *mut u8 {
        self.page.as_mut_ptr().wrapping_add(8 * word as usize)
    }

    fn body(&self) -> io::Result<&File> {
        let mut file = self.file.as_ref().ok_or(ErrorKind::Unsupported)?;
        file.seek(SeekFrom::Start(PAGE as u64)).map(|_| file)
    }

    fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.set(Word::Length, 0);
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        self.body()?.write_all(&bytes)?;
        self.set(Word::Length, bytes.len() as u64);
        Ok(())
    }

    fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        fence();
        let mut bytes = Vec::new();
        self.body()?.take(self.get(Word::Length).min(MAX_MESSAGE)).read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    /// Has `perform` answer the request that waits, if one does.
    #[inline]
    pub(super) fn answer<Q: DeserializeOwned, A: Serialize>(
        &self,
        perform: impl FnOnce(Q) -> io::Result<A>,
    ) -> bool {
        let asked = self.get(Word::Asked);
        if asked == self.get(Word::Answered) {
            return false;
        }
        let reply = self.receive().and_then(perform).map_err(|error| error.to_string());
        if self.send(&reply).is_err() {
            self.set(Word::DiskFull, 1);
        }
        self.set(Word::Answered, asked);
        true
    }

    /// Sends a request and takes its reply. `wait` returns once its argument holds, or fails.
    pub(super) fn ask<A: DeserializeOwned>(
        &self,
        request: &impl Serialize,
        wait: impl Fn(&dyn Fn() -> bool) -> io::Result<()>,
    ) -> io::Result<A> {
        let file = self.file.as_ref().ok_or(ErrorKind::Unsupported)?;
        let is_answered = || self.get(Word::Asked) == self.get(Word::Answered);
        let exchange = || {
            wait(&|| file.try_lock().is_ok())?;
            // An earlier client may have left in the middle of a request.
            wait(&is_answered)?;
            self.send(request).inspect_err(|_| self.set(Word::DiskFull, 1))?;
            self.set(Word::Asked, self.get(Word::Answered).wrapping_add(1));
            wait(&is_answered)?;
            self.receive::<Result<_, String>>()?.map_err(io::Error::other)
        };
        let reply = exchange();
        let _ = file.unlock();
        reply
    }
}
