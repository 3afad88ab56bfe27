//! Imported memory that a virtual board reaches in place, through its host window.

use std::sync::Arc;

use aie_hal::mem::View;
use aie_virtual::internal::HostMemory;

use super::file::SharedFile;
use crate::memory::{Allocation, Exposed};
use crate::{Buffer, Device};

impl HostMemory for SharedFile {
    fn view(&self) -> View<'_> {
        self.coherent_view().unwrap_or_else(|| View::from_mut(&mut []))
    }
}

/// All of `file` as a buffer, if the file and the device both allow it.
pub(super) fn map(device: &Device, file: &Arc<SharedFile>) -> Option<Buffer<u8>> {
    let board = device.shared.heap.link.board()?;
    file.coherent_view()?;
    let exposed = Exposed::new(board, file.clone()).ok()?;
    Some(Buffer::over(device, Allocation::new(exposed)))
}
