//! The ioctls of AMD's `amdair` kernel driver, version 1.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use aie_hal::aql::bram;
use memmap2::{MmapOptions, MmapRaw};
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

/// The size of the driver's only kind of allocation.
pub(super) const CHUNK_BYTES: usize = 8 << 20;
const DRAM: u32 = 2;

/// Defines the arguments of ioctls. The driver has one card, so `device` is always zero.
macro_rules! requests {
    ($($name:ident = $direction:ident $number:literal { $($field:ident: $int:ty),* })*) => {$(
        #[derive(Default)]
        #[repr(C)]
        pub(super) struct $name { $(pub(super) $field: $int),* }

        impl $name {
            const OPCODE: Opcode = opcode::$direction::<Self>(b'Y', $number);

            fn send(mut self, device: &File) -> io::Result<Self> {
                // SAFETY: the driver copies as many bytes as the opcode says, which is the size of
                // this struct, and any bytes make a valid one.
                unsafe { ioctl(device, Updater::<{ $name::OPCODE }, _>::new(&mut self)) }?;
                Ok(self)
            }
        }
    )*};
}

requests! {
    Version = read 1 { major: u32, minor: u32 }
    Queue = read_write 2 {
        doorbell_offset: u64, descriptor_offset: u64, ring_offset: u64, heap: u64,
        ring_bytes: u32, device: u32, kind: u32, id: u32, doorbell: u32
    }
    DestroyQueue = read_write 3 { device: u32, id: u32, doorbell: u32 }
    Chunk = read_write 4 { handle: i32, offset: u64, device: u32, size: u64, flags: u32 }
    FreeChunk = read_write 5 { handle: i32, device: u32 }
}

/// The open device, with one queue and at most one chunk of DRAM.
pub(super) struct Driver {
    file: File,
    pub(super) queue: Queue,
    chunk: Option<i32>,
}

impl Driver {
    /// It takes a queue at once: closing the device without ever having had one makes the driver
    /// clear a bit far outside its bitmap.
    pub(super) fn open(node: &str) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(node)?;
        let queue = create_queue(&file, 0)?;
        Ok(Self { file, queue, chunk: None })
    }

    pub(super) fn version(&self) -> io::Result<Version> {
        Version::default().send(&self.file)
    }

    /// Tells the firmware the host address of DRAM's first byte, which takes a new queue.
    pub(super) fn set_heap(&mut self, address: u64) -> io::Result<()> {
        let Queue { id, doorbell, .. } = self.queue;
        DestroyQueue { device: 0, id, doorbell }.send(&self.file)?;
        self.queue = create_queue(&self.file, address)?;
        Ok(())
    }

    /// Takes and maps the lowest free chunk. The driver does not say which that is.
    pub(super) fn map_chunk(&mut self) -> io::Result<MmapRaw> {
        let request = Chunk { size: CHUNK_BYTES as u64, flags: DRAM, ..Chunk::default() };
        let chunk = request.send(&self.file)?;
        self.chunk = Some(chunk.handle);
        self.map(chunk.offset, CHUNK_BYTES)
    }

    /// Maps the queue's descriptor, ring and doorbell page.
    pub(super) fn map_queue(&self) -> io::Result<[MmapRaw; 3]> {
        let page = |offset| self.map(offset, bram::PAGE);
        let Queue { descriptor_offset, ring_offset, doorbell_offset, .. } = self.queue;
        Ok([page(descriptor_offset)?, page(ring_offset)?, page(doorbell_offset)?])
    }

    fn map(&self, offset: u64, len: usize) -> io::Result<MmapRaw> {
        MmapOptions::new().offset(offset).len(len).map_raw(&self.file)
    }
}

fn create_queue(device: &File, heap: u64) -> io::Result<Queue> {
    Queue { heap, ring_bytes: bram::PAGE as u32, ..Queue::default() }.send(device)
}

impl Drop for Driver {
    /// Closing the device gives back the queue, but not the chunk.
    fn drop(&mut self) {
        if let Some(handle) = self.chunk {
            let _ = FreeChunk { handle, device: 0 }.send(&self.file);
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn requests_are_laid_out_as_the_driver_has_them() {
        assert_eq!(
            [
                Version::OPCODE,
                Queue::OPCODE,
                DestroyQueue::OPCODE,
                Chunk::OPCODE,
                FreeChunk::OPCODE
            ],
            [0x8008_5901, 0xC038_5902, 0xC00C_5903, 0xC028_5904, 0xC008_5905]
        );
        assert_eq!([offset_of!(Queue, heap), offset_of!(Queue, id)], [24, 44]);
        assert_eq!([offset_of!(Chunk, size), offset_of!(Chunk, flags)], [24, 32]);
    }
}
