//! Imported memory that a virtual board reaches in place, through its host window.

use std::sync::Arc;

use aie_hal::mem::View;
use aie_virtual::{Board, HostMemory};

use super::file::SharedFile;
use crate::memory::{Allocation, Backing};
use crate::{Buffer, Device};

impl HostMemory for SharedFile {
    fn view(&self) -> View<'_> {
        self.coherent_view().unwrap_or_else(|| View::from_mut(&mut []))
    }
}

struct Mapped {
    file: Arc<SharedFile>,
    board: Arc<Board>,
}

impl Backing for Mapped {
    fn view(&self) -> View<'_> {
        HostMemory::view(&*self.file)
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        self.board.unmap_host(self.view().address());
    }
}

/// All of `file` as a buffer, if the file and the device both allow it.
pub(super) fn map(device: &Device, file: &Arc<SharedFile>) -> Option<Buffer<u8>> {
    let board = device.shared.heap.link.board()?;
    file.coherent_view()?;
    board.map_host(file.clone()).ok()?;
    let mapped = Mapped { file: file.clone(), board: board.clone() };
    Some(Buffer::over(device, Allocation::new(mapped)))
}
