//! Which parts of the tiles' memories hold data.
//!
//! The arena starts with one flag byte for each line of itself. A line counts as written once any
//! byte of it is, so padding and read-modify-write accesses raise no alarm. A line where a core has
//! stored an [undefined value](crate::cpu) has a flag of its own, and an entry in the fabric.

use std::ops::Range;

use super::fabric::Fabric;
use super::{ARENA_BYTES, Cause};

pub(crate) const LINE: usize = 32;
/// The flags' share of the arena. Its own lines always count as unwritten.
pub(crate) const FLAG_BYTES: usize = ARENA_BYTES / LINE;

pub(crate) const UNWRITTEN: u8 = 0;
pub(crate) const WRITTEN: u8 = 1;
const TAINTED: u8 = 2;

/// The read that an undefined value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Load {
        tile: usize,
        pc: u16,
        /// The first undefined byte, as that core addresses it.
        address: u32,
        /// The core may read there, but nothing has written it.
        is_unwritten: bool,
    },
    /// A channel sent byte `at` of the arena, which nothing had written.
    Transfer { channel: usize, descriptor: u8, at: usize },
}

/// How the byte at `address`, which holds `value`, could have been different. Every byte changes,
/// and a value with no zero byte becomes zero.
pub(crate) fn other_value(address: u32, value: u8) -> u8 {
    if value == 0 { (address.wrapping_mul(0x9E37_79B9) >> 24) as u8 | 1 } else { value }
}

/// The undefined bytes of a line.
pub(crate) struct TaintedLine {
    /// How each byte would differ if the load had given something else.
    difference: [u8; LINE],
    source: Source,
}

fn lines(bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / LINE..bytes.end.div_ceil(LINE) }
}

/// Whether `bytes` lie in at most eight lines, all of them written. That takes no loop to tell.
#[inline(always)]
fn is_short_and_defined(arena: &[u8], bytes: &Range<usize>) -> bool {
    let first = bytes.start / LINE;
    let others = (bytes.end.wrapping_sub(1) / LINE).wrapping_sub(first);
    let flags = arena.get(first..first + 8).and_then(<[u8]>::first_chunk).filter(|_| others < 8);
    flags.is_some_and(|&flags| {
        (u64::from_le_bytes(flags) ^ u64::from_le_bytes([WRITTEN; 8])) << (56 - 8 * others) == 0
    })
}

#[inline(always)]
pub(crate) fn mark(arena: &mut [u8], bytes: Range<usize>) {
    if !is_short_and_defined(arena, &bytes) {
        arena[lines(bytes)].fill(WRITTEN);
    }
}

/// The flag of the line that holds byte `at`.
#[inline(always)]
pub(crate) fn flag(arena: &[u8], at: usize) -> Option<u8> {
    arena.get(at / LINE).copied()
}

/// Whether all of `bytes` lie in lines that are written, and only with defined values.
#[inline(always)]
pub(crate) fn is_defined(arena: &[u8], bytes: Range<usize>) -> bool {
    #[inline(never)]
    fn are_written(flags: &[u8]) -> bool {
        // This form has no early exit, and so is vectorised.
        flags.iter().fold(WRITTEN, |all, flag| all & flag) != 0
    }
    is_short_and_defined(arena, &bytes) || are_written(&arena[lines(bytes)])
}

impl Fabric {
    /// Counts the data memory of `tile` as unwritten again.
    pub(crate) fn forget_writes(&mut self, tile: usize) {
        let tile = &self.tiles[tile];
        let flags = &mut self.memory[lines(tile.memory..tile.memory + tile.layout.memory)];
        // Untouched pages stay out of memory.
        if flags.iter().fold(UNWRITTEN, |any, flag| any | flag) != UNWRITTEN {
            flags.fill(UNWRITTEN);
        }
    }

    /// How `bytes` of one line of the arena depend on an undefined value, if any does.
    pub(crate) fn taint_of(&self, bytes: Range<usize>) -> Option<(&[u8], Source)> {
        let is_tainted = flag(&self.memory, bytes.start) == Some(TAINTED);
        let line = is_tainted.then(|| self.tainted.get(&(bytes.start / LINE)))??;
        let difference = &line.difference[bytes.start % LINE..][..bytes.len()];
        difference.iter().any(|&byte| byte != 0).then_some((difference, line.source))
    }

    /// The same for one byte.
    pub(crate) fn taint_at(&self, at: usize) -> Option<(u8, Source)> {
        self.taint_of(at..at + 1).map(|(difference, source)| (difference[0], source))
    }

    /// Marks bytes of one line as written, with how each depends on the value from `source`.
    pub(crate) fn mark_stored(&mut self, at: usize, difference: &[u8], source: Option<Source>) {
        let index = at / LINE;
        let before = self.tainted.remove(&index).filter(|_| self.memory[index] == TAINTED);
        self.memory[index] = WRITTEN;
        let Some(source) = source.or(before.as_ref().map(|line| line.source)) else { return };
        let mut line = before.map_or([0; LINE], |line| line.difference);
        line[at % LINE..][..difference.len()].copy_from_slice(difference);
        if line != [0; LINE] {
            self.memory[index] = TAINTED;
            self.tainted.insert(index, TaintedLine { difference: line, source });
        }
    }

    /// The first of `bytes` that is unwritten or undefined.
    pub(crate) fn first_undefined(&self, mut bytes: Range<usize>) -> Option<usize> {
        if is_defined(&self.memory, bytes.clone()) {
            return None;
        }
        bytes.find(|&at| flag(&self.memory, at) == Some(UNWRITTEN) || self.taint_at(at).is_some())
    }

    /// Records that the Rust kernel of `tile` took byte `at` of the arena, which is not defined.
    #[cold]
    pub(crate) fn report_kernel_read(&mut self, tile: usize, at: usize) {
        match self.taint_at(at) {
            Some((_, source)) => self.report_use(source, "was read by a Rust kernel".into()),
            None => self.report_unwritten(tile, "the kernel".into(), at),
        }
    }

    fn report_unwritten(&mut self, tile: usize, reader: String, at: usize) {
        let home = self.tiles.iter().rfind(|home| home.layout.memory > 0 && home.memory <= at);
        if let Some(home) = home {
            let (memory, offset) = (home.id, (at - home.memory) as u32);
            self.report(tile, Cause::UnwrittenRead { reader, memory, offset });
        }
    }

    /// Records that the value from `source` has had an `effect`.
    #[cold]
    pub(crate) fn report_use(&mut self, source: Source, effect: String) {
        match source {
            Source::Load { tile, pc, address, is_unwritten } => {
                let mut place = self.describe_address(tile, address);
                if is_unwritten {
                    place.push_str(", which nothing has written");
                }
                self.report(tile, Cause::UndefinedValue { pc: pc.into(), address, place, effect });
            }
            Source::Transfer { channel, descriptor, at } => {
                let channel = &self.channels[channel];
                let reader = format!("descriptor {descriptor} of {}", channel.id);
                self.report_unwritten(channel.tile, reader, at);
            }
        }
    }
}
