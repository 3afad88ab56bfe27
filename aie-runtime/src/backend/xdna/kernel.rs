//! The boundary to the kernel and to the processor's caches. Tests put a stand-in behind it.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ptr::NonNull;
use std::time::Instant;

use aie_hal::mem::View;
use rustix::ioctl::{Ioctl, IoctlOutput, Opcode};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::uapi::Request;
use crate::{Error, Result};

pub(super) const CACHE_LINE: usize = 64;

pub(super) trait Kernel: Send + Sync {
    /// # Safety
    /// `argument` must be the structure that `number` takes, and every pointer in it valid.
    unsafe fn ioctl(&self, number: u32, argument: &mut [u8]) -> io::Result<()>;

    /// Maps `len` bytes of the device's file at a multiple of `align`, a multiple of the page size.
    fn map(&self, offset: u64, len: usize, align: usize) -> io::Result<NonNull<u8>>;

    /// # Safety
    /// The range must have come from [`map`](Self::map), and nothing may use it again.
    unsafe fn unmap(&self, start: NonNull<u8>, len: usize) {
        // SAFETY: the caller's promise.
        let _ = unsafe { mm::munmap(start.as_ptr().cast(), len) };
    }

    /// Starts writing back and dropping the cache lines that hold any of `memory`.
    fn flush_lines(&self, memory: View<'_>) {
        for line in lines(memory) {
            // SAFETY: a view's lines are mapped, and a flush does not change them.
            unsafe { std::arch::x86_64::_mm_clflush(std::ptr::with_exposed_provenance(line)) }
        }
    }

    /// Waits for every earlier store and flush.
    fn fence(&self) {
        aie_hal::mem::fence();
    }

    /// Makes memory and the caches agree on `memory`, in both directions. The NPU does not snoop.
    fn flush(&self, memory: View<'_>) {
        // Flushes are not ordered with other accesses, so both fences are needed.
        self.fence();
        self.flush_lines(memory);
        self.fence();
    }
}

/// The addresses of the cache lines that hold any of `memory`.
pub(super) fn lines(memory: View<'_>) -> impl ExactSizeIterator<Item = usize> {
    let start = memory.address().0 as usize;
    let first = if memory.is_empty() { start } else { start - start % CACHE_LINE };
    (first..start + memory.len()).step_by(CACHE_LINE)
}

impl dyn Kernel {
    /// Makes a call, again if a signal interrupts it.
    ///
    /// # Safety
    /// Every pointer in `request` must be valid for what the driver does with it.
    pub(super) unsafe fn try_call<R: Request>(&self, mut request: R) -> io::Result<R> {
        loop {
            // SAFETY: `R` is the structure of its number, and the caller vouches for the rest.
            match unsafe { self.ioctl(R::NUMBER, request.as_mut_bytes()) } {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.map(|()| request),
            }
        }
    }

    /// As [`try_call`](Self::try_call), with an error that names `action` and the call.
    ///
    /// # Safety
    /// As for that.
    pub(super) unsafe fn call<R: Request>(&self, action: &str, request: R) -> Result<R> {
        let mut busy_since = None;
        loop {
            // SAFETY: the caller's promise.
            match unsafe { self.try_call(request) } {
                // Busy, for a moment. From CREATE_BO it means a full heap, which no retry cures.
                Err(cause)
                    if cause.kind() == io::ErrorKind::WouldBlock
                        && R::NUMBER != super::uapi::CreateBo::NUMBER
                        && busy_since.get_or_insert_with(Instant::now).elapsed().as_secs() < 1 =>
                {
                    std::thread::yield_now();
                }
                Err(cause) => return Err(Error::io(format!("{action} ({})", R::NAME))(cause)),
                Ok(answer) => return Ok(answer),
            }
        }
    }
}

/// `/dev/accel/accelN`.
pub(super) struct Node(File);

impl Node {
    pub(super) fn open(path: &str) -> io::Result<Self> {
        File::options().read(true).write(true).open(path).map(Self)
    }
}

struct Call<'a>(Opcode, &'a mut [u8]);

// SAFETY: the pointer covers the argument, and the call's only output is in it.
unsafe impl Ioctl for Call<'_> {
    type Output = ();
    const IS_MUTATING: bool = true;

    fn opcode(&self) -> Opcode {
        self.0
    }

    fn as_ptr(&mut self) -> *mut std::ffi::c_void {
        self.1.as_mut_ptr().cast()
    }

    unsafe fn output_from_ptr(_: IoctlOutput, _: *mut std::ffi::c_void) -> rustix::io::Result<()> {
        Ok(())
    }
}

impl Kernel for Node {
    unsafe fn ioctl(&self, number: u32, argument: &mut [u8]) -> io::Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { rustix::ioctl::ioctl(&self.0, Call(number, argument)) }?)
    }

    fn map(&self, offset: u64, len: usize, align: usize) -> io::Result<NonNull<u8>> {
        let room = len.checked_add(align).ok_or(io::ErrorKind::OutOfMemory)?;
        let (access, here) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: it reserves fresh address space, maps over a part of that, and frees the rest.
        unsafe {
            let reserved = mm::mmap_anonymous(
                std::ptr::null_mut(),
                room,
                ProtFlags::empty(),
                MapFlags::PRIVATE,
            )?;
            let lead = reserved.addr().next_multiple_of(align) - reserved.addr();
            let start = mm::mmap(reserved.byte_add(lead), len, access, here, &self.0, offset);
            let start = start.inspect_err(|_| _ = mm::munmap(reserved, room))?;
            let _ = mm::munmap(reserved, lead);
            let _ = mm::munmap(start.byte_add(len), align - lead);
            NonNull::new(start.cast()).ok_or_else(|| io::ErrorKind::AddrNotAvailable.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_file_maps_on_any_boundary_and_flushes_without_changing() {
        let node = Node(tempfile::tempfile().unwrap());
        node.0.write_all_at(&[7; 8192], 4096).unwrap();
        for align in [4096, 64 << 20] {
            let start = node.map(4096, 8192, align).unwrap();
            // SAFETY: it was just mapped, and is unmapped after its last use.
            let view = unsafe { View::ram(start, 8192) };
            node.flush(view);
            assert_eq!((start.addr().get() % align, view.load::<u8>(8191)), (0, Ok(7)));
            // SAFETY: as above.
            unsafe { node.unmap(start, 8192) };
        }
        assert!(node.map(1, 4096, 4096).is_err());
    }
}
