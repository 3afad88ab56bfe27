//! Bounded access to memory that another processor also reads and writes.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::ram;
use crate::HostAddr;

/// An access that is out of bounds or misaligned. Nothing was read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum AccessError {
    /// The access ends past the end of the memory.
    #[error("{len} bytes at offset {offset} do not fit in {size} bytes")]
    OutOfBounds {
        /// Where the access starts.
        offset: usize,
        /// How many bytes it covers.
        len: usize,
        /// How many bytes there are.
        size: usize,
    },
    /// A single load or store is not aligned to its width.
    #[error("offset {offset} is not aligned for a {width}-byte access")]
    Misaligned {
        /// Where the access starts.
        offset: usize,
        /// Its width in bytes.
        width: usize,
    },
}

/// An integer that one load or store moves. A 32-bit processor moves a 64-bit one in two halves.
pub trait Scalar: ram::Word {}

impl Scalar for u8 {}
impl Scalar for u16 {}
impl Scalar for u32 {}
impl Scalar for u64 {}
impl Scalar for i64 {}

/// A window onto shared memory. Offsets count bytes from its start.
///
/// It never lends out a Rust reference, since the bytes may change at any time, and it makes only
/// aligned accesses, since uncached memory faults on others. Order accesses with [`fence`].
///
/// Threads may share a view. Accesses that race leave some mixture of the bytes that were
/// written, as a race with a DMA engine does, and are never undefined behaviour.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    start: NonNull<u8>,
    len: usize,
    kind: Kind,
    memory: PhantomData<&'a ()>,
}

/// A whole word, since targets with strict alignment would copy a view's padding byte by byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
enum Kind {
    Device,
    /// Here `memcpy` may pick its own access widths.
    Ram,
}

// SAFETY: no access is a data race. Those to device memory are volatile, and outside every Rust
// allocation the language treats these as external events. Those to RAM go through `ram`.
unsafe impl Send for View<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for View<'_> {}

/// The unit of bulk copies: one vector load or store where the target has them.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
type Wide = core::arch::x86_64::__m128i;
#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
type Wide = usize;

impl<'a> View<'a> {
    /// A view of uncached memory, such as a PCI BAR.
    ///
    /// # Safety
    /// The `len` bytes at `start` must stay readable and writable for `'a`, and no Rust reference
    /// may point into them in that time. If they are a Rust allocation, as in a test, only one
    /// thread at a time may access them.
    #[inline]
    pub const unsafe fn device(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, kind: Kind::Device, memory: PhantomData }
    }

    /// A view of ordinary RAM, which bulk copies reach at `memcpy` speed.
    ///
    /// On Windows, and on processors other than x86-64 and AArch64, each access to RAM holds one
    /// lock that all views share. An interrupt handler must not make one there.
    ///
    /// # Safety
    /// The `len` bytes at `start` must stay readable and writable for `'a`, and no Rust reference
    /// may point into them in that time.
    #[inline]
    pub const unsafe fn ram(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, kind: Kind::Ram, memory: PhantomData }
    }

    /// A view of memory that the caller owns, for tests and for devices on the same bus.
    #[inline]
    pub fn from_mut(memory: &'a mut [u8]) -> Self {
        let len = memory.len();
        // SAFETY: the exclusive borrow keeps the bytes alive and other references away for `'a`.
        unsafe { Self::ram(NonNull::from(memory).cast(), len) }
    }

    /// As [`from_mut`](Self::from_mut), for memory that has to be aligned, as queues do.
    #[inline]
    pub fn from_words(memory: &'a mut [u64]) -> Self {
        Self::from_mut(zerocopy::IntoBytes::as_mut_bytes(memory))
    }

    /// The size in bytes.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether the size is zero.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first byte in this address space.
    #[inline]
    pub fn address(&self) -> HostAddr {
        HostAddr(self.start.as_ptr().expose_provenance() as u64)
    }

    /// The `len` bytes at `offset`.
    ///
    /// # Errors
    /// If the bytes pass the end of the view.
    #[inline]
    pub fn slice(&self, offset: usize, len: usize) -> Result<Self, AccessError> {
        if offset > self.len || len > self.len - offset {
            return Err(AccessError::OutOfBounds { offset, len, size: self.len });
        }
        // SAFETY: `offset` is within the view or at its end.
        Ok(Self { start: unsafe { self.start.add(offset) }, len, ..*self })
    }

    /// Whether it is ordinary RAM, which a system call may be aimed at.
    #[inline]
    pub fn is_ram(&self) -> bool {
        self.kind == Kind::Ram
    }

    #[inline]
    fn place<T: Scalar>(&self, offset: usize) -> Result<NonNull<T>, AccessError> {
        let width = size_of::<T>();
        let place = self.slice(offset, width)?.start;
        if !place.addr().get().is_multiple_of(width) {
            return Err(AccessError::Misaligned { offset, width });
        }
        Ok(place.cast())
    }

    /// One load, in the processor's byte order.
    ///
    /// # Errors
    /// If the value passes the end of the view, or is not aligned.
    #[inline]
    pub fn load<T: Scalar>(&self, offset: usize) -> Result<T, AccessError> {
        let place = self.place::<T>(offset)?;
        // SAFETY: `place` checked bounds and alignment, and every bit pattern is a `Scalar`.
        Ok(unsafe { if self.is_ram() { T::load(place) } else { place.read_volatile() } })
    }

    /// One store, in the processor's byte order.
    ///
    /// # Errors
    /// If the value passes the end of the view, or is not aligned.
    #[inline]
    pub fn store<T: Scalar>(&self, offset: usize, value: T) -> Result<(), AccessError> {
        let place = self.place::<T>(offset)?;
        // SAFETY: `place` checked bounds and alignment.
        unsafe { if self.is_ram() { T::store(place, value) } else { place.write_volatile(value) } };
        Ok(())
    }

    /// Copies `target.len()` bytes out, from `offset` on.
    ///
    /// # Errors
    /// If the bytes pass the end of the view.
    #[inline]
    pub fn read(&self, offset: usize, target: &mut [u8]) -> Result<(), AccessError> {
        let (source, target) = (self.slice(offset, target.len())?, target.as_mut_ptr());
        // SAFETY: both sides hold `source.len` bytes, and a reference cannot overlap a view.
        unsafe {
            if self.is_ram() {
                ram::copy(target, source.start.as_ptr(), source.len);
            } else {
                source.in_aligned_pieces(Load(target));
            }
        }
        Ok(())
    }

    /// Copies `source` in, from `offset` on.
    ///
    /// # Errors
    /// If the bytes pass the end of the view.
    #[inline]
    pub fn write(&self, offset: usize, source: &[u8]) -> Result<(), AccessError> {
        let target = self.slice(offset, source.len())?;
        // SAFETY: both sides hold `target.len` bytes, and a reference cannot overlap a view.
        unsafe {
            if self.is_ram() {
                ram::copy(target.start.as_ptr(), source.as_ptr(), target.len);
            } else {
                target.in_aligned_pieces(Store(source.as_ptr()));
            }
        }
        Ok(())
    }

    /// Copies all of `source` to the start of the view. They may overlap, as for `memmove`.
    ///
    /// # Errors
    /// If the bytes pass the end of the view.
    pub fn copy_from(&self, source: View<'_>) -> Result<(), AccessError> {
        let target = self.slice(0, source.len)?;
        if target.is_ram() && source.is_ram() {
            // SAFETY: both sides hold `source.len` bytes.
            unsafe { ram::copy(target.start.as_ptr(), source.start.as_ptr(), source.len) };
            return Ok(());
        }
        const CHUNK: usize = 256;
        let (mut chunk, chunks) = ([0; CHUNK], source.len.div_ceil(CHUNK));
        (0..chunks).try_for_each(|n| {
            let at = CHUNK * if target.start > source.start { chunks - 1 - n } else { n };
            let chunk = &mut chunk[..CHUNK.min(source.len - at)];
            source.read(at, chunk).and_then(|()| target.write(at, chunk))
        })
    }

    /// Sets every byte of the view to `byte`.
    pub fn fill(&self, byte: u8) {
        // SAFETY: only the view's own bytes are written.
        unsafe {
            if self.is_ram() {
                ram::fill(self.start.as_ptr(), byte, self.len);
            } else {
                self.in_aligned_pieces(Fill([byte; size_of::<Wide>()]));
            }
        }
    }

    /// Visits the whole view once, each piece with the widest access that is aligned and fits.
    ///
    /// # Safety
    /// `access` must be valid for every offset of the view.
    unsafe fn in_aligned_pieces(&self, access: impl Access) {
        let mut done = 0;
        while done < self.len {
            // SAFETY: `done` is within the view, and `fits` checks alignment and room.
            unsafe {
                let place = self.start.add(done);
                let fits = |width: usize| {
                    place.addr().get().is_multiple_of(width) && self.len - done >= width
                };
                done += if fits(size_of::<Wide>()) {
                    let body = (self.len - done) / size_of::<Wide>() * size_of::<Wide>();
                    for at in (0..body).step_by(size_of::<Wide>()) {
                        access.piece::<Wide>(place.add(at).cast(), done + at);
                    }
                    body
                } else if fits(4) {
                    access.piece::<u32>(place.cast(), done);
                    4
                } else {
                    access.piece::<u8>(place, done);
                    1
                };
            }
        }
    }
}

/// What a bulk operation does with one aligned piece of a view.
trait Access {
    /// # Safety
    /// `place` must be aligned and `offset` bytes into a view that the operation covers, and `T`
    /// must be plain data no wider than [`Wide`].
    unsafe fn piece<T: Copy>(&self, place: NonNull<T>, offset: usize);
}

struct Load(*mut u8);
struct Store(*const u8);
struct Fill([u8; size_of::<Wide>()]);

impl Access for Load {
    unsafe fn piece<T: Copy>(&self, place: NonNull<T>, offset: usize) {
        // SAFETY: the target is as long as the view.
        unsafe { self.0.add(offset).cast::<T>().write_unaligned(place.read_volatile()) }
    }
}

impl Access for Store {
    unsafe fn piece<T: Copy>(&self, place: NonNull<T>, offset: usize) {
        // SAFETY: the source is as long as the view.
        unsafe { place.write_volatile(self.0.add(offset).cast::<T>().read_unaligned()) }
    }
}

impl Access for Fill {
    unsafe fn piece<T: Copy>(&self, place: NonNull<T>, _: usize) {
        // SAFETY: the pattern is at least as wide as `T`.
        unsafe { place.write_volatile(self.0.as_ptr().cast::<T>().read_unaligned()) }
    }
}

/// Orders every earlier access before every later one, as a device sees them.
///
/// Rust's own fences cover only memory shared between CPUs: they may skip write-combining buffers
/// on x86-64 and stop at the inner shareable domain on AArch64.
#[inline]
pub fn fence() {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a barrier changes no register and no memory.
    unsafe {
        core::arch::asm!("mfence", options(nostack, preserves_flags));
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a barrier changes no register and no memory.
    unsafe {
        core::arch::asm!("dmb sy", options(nostack, preserves_flags));
    }
    #[cfg(any(miri, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
    core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
}

#[cfg(test)]
mod tests {
    use super::Kind::{Device, Ram};
    use super::*;

    #[repr(align(64))]
    struct Aligned([u8; 96]);

    #[test]
    fn bulk_access_touches_exactly_its_range_at_every_alignment() {
        let data: [u8; 96] = core::array::from_fn(|n| n as u8 + 1);
        for (offset, len, kind) in
            (0..33).flat_map(|o| (0..60).flat_map(move |l| [(o, l, Device), (o, l, Ram)]))
        {
            let mut memory = Aligned([0; 96]);
            let view = View { kind, ..View::from_mut(&mut memory.0) };
            let mut expected = [0; 96];
            let mut seen = [0; 96];

            view.write(offset, &data[..len]).unwrap();
            view.read(offset, &mut seen[offset..offset + len]).unwrap();
            expected[offset..offset + len].copy_from_slice(&data[..len]);
            assert_eq!(seen, expected);
            view.read(0, &mut seen).unwrap();
            assert_eq!(seen, expected);

            view.slice(offset, len).unwrap().fill(0xEE);
            expected[offset..offset + len].fill(0xEE);
            assert_eq!(memory.0, expected);
        }
    }

    #[test]
    fn a_copy_between_views_is_a_memmove() {
        for (from, to, kind) in [(0, 3, Device), (3, 0, Device), (0, 300, Ram), (300, 1, Ram)] {
            let mut memory: [u8; 1000] = core::array::from_fn(|n| (n % 251) as u8);
            let mut expected = memory;
            let view = View { kind, ..View::from_mut(&mut memory) };
            view.slice(to, 650).unwrap().copy_from(view.slice(from, 600).unwrap()).unwrap();
            assert!(view.slice(0, 599).unwrap().copy_from(view.slice(1, 600).unwrap()).is_err());
            expected.copy_within(from..from + 600, to);
            assert_eq!(memory, expected);
        }
    }

    #[test]
    fn each_width_moves_its_own_bytes() {
        let mut words = [u64::MAX; 3];
        let view = View::from_words(&mut words);
        view.store(1, 0x81u8).unwrap();
        view.store(4, 0x8382u16).unwrap();
        view.store(8, 0x8786_8584u32).unwrap();
        view.store(16, -2i64).unwrap();
        assert_eq!(
            (view.load::<u8>(1), view.load::<u16>(4), view.load::<u32>(8), view.load::<i64>(16)),
            (Ok(0x81), Ok(0x8382), Ok(0x8786_8584), Ok(-2))
        );
        assert_eq!(words, [0xFFFF_8382_FFFF_81FF, 0xFFFF_FFFF_8786_8584, u64::MAX - 1]);
    }

    #[test]
    fn racing_threads_leave_only_bytes_that_were_written() {
        let mut words = [u64::from_ne_bytes([1; 8]); 40];
        let view = View::from_words(&mut words);
        std::thread::scope(|threads| {
            for byte in 1..=3 {
                threads.spawn(move || {
                    let mut seen = [0; 320];
                    for turn in 0..100 {
                        view.slice(turn, 200).unwrap().fill(byte);
                        view.store(8 * (turn % 40), u64::from_ne_bytes([byte; 8])).unwrap();
                        view.write(turn, &[byte; 99]).unwrap();
                        view.copy_from(view.slice(turn, 150).unwrap()).unwrap();
                        view.read(0, &mut seen).unwrap();
                        seen[0] = view.load(turn).unwrap();
                        assert!(seen.iter().all(|byte| (1..=3).contains(byte)));
                    }
                });
            }
        });
    }

    #[test]
    fn stray_and_misaligned_accesses_are_refused() {
        let mut memory = Aligned([0; 96]);
        let view = View::from_mut(&mut memory.0);
        assert_eq!(view.store(92, 1u32), Ok(()));
        assert_eq!(
            view.load::<u64>(96),
            Err(AccessError::OutOfBounds { offset: 96, len: 8, size: 96 })
        );
        assert_eq!(view.load::<u64>(4), Err(AccessError::Misaligned { offset: 4, width: 8 }));
        assert!(view.slice(usize::MAX, 2).is_err());
        assert!(view.write(95, &[1, 2]).is_err());
        assert_eq!(view.load::<u8>(95), Ok(0));
    }
}
