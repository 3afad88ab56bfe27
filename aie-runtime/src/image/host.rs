//! Host memory that queued operations may hold.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use aie_hal::Bytes;
use aie_hal::mem::View;

use crate::memory::Backing;
use crate::{Error, Result};

/// Owned bytes that are only ever reached through views.
pub(super) struct HostBytes(NonNull<[u8]>);

// SAFETY: it owns plain bytes and lends no reference to them, as pool memory does.
unsafe impl Send for HostBytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostBytes {}

impl HostBytes {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self(Box::leak(bytes.into_boxed_slice()).into())
    }
}

impl Backing for HostBytes {
    fn view(&self) -> View<'_> {
        // SAFETY: the bytes live until `self` is dropped, and no reference to them exists.
        unsafe { View::ram(self.0.cast(), self.0.len()) }
    }
}

impl Drop for HostBytes {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and every view of it has ended.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// Host memory for a copy of part of an image, or an error if there is not that much.
pub(super) fn zeroed(size: Bytes) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size.0 as usize).map_err(Error::io("copy an image to the host"))?;
    bytes.resize(size.0 as usize, 0);
    Ok(bytes)
}
