//! The blocks that one core has reached, and which has followed which.

use std::sync::Arc;

use aie_isa::Generation;
use aie_isa::check::loop_set_up_bytes;
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::pipeline::InFlight;
use super::shared::Shared;
use super::{Block, Entry, Extent, NamedRegisters};
use crate::array::engine::Ports;
use crate::cpu::file::{CONSTANTS, File};

/// An address, the loop's end and an extent.
type Way = (u32, u32, Extent);

struct Link {
    block: Arc<Block>,
    successors: Vec<(Way, usize)>,
}

pub(in crate::cpu) struct Blocks {
    isa: Generation,
    shared: Shared,
    links: Vec<Link>,
    /// An index into `links` for the address of each block.
    indices: FxHashMap<usize, usize>,
    /// How many of the shared constants the core's file holds.
    constants: usize,
    loop_end: u16,
    /// Program memory has changed since the blocks were linked.
    stale: bool,
    /// A loop's register has been set close to that loop's end.
    pub(in crate::cpu) has_suspect_loop: bool,
    /// What a block covers, unless it is asked to run several rounds.
    extent: Extent,
}

impl Blocks {
    pub(in crate::cpu) fn new(isa: Generation) -> Self {
        Self {
            isa,
            shared: Shared::current(isa),
            links: Vec::new(),
            indices: FxHashMap::default(),
            constants: 0,
            loop_end: NamedRegisters::of(isa).end,
            stale: false,
            has_suspect_loop: false,
            extent: Extent::STRAIGHT,
        }
    }

    #[inline]
    pub(in crate::cpu) fn get(&self, block: usize) -> &Block {
        &self.links[block].block
    }

    /// Takes effect after the block in progress, much as a core has fetched ahead.
    pub(in crate::cpu) fn invalidate(&mut self) {
        self.stale = true;
        self.links.iter_mut().for_each(|link| link.successors.clear());
    }

    pub(in crate::cpu) fn set_single(&mut self, is_single: bool) {
        let extent = if is_single { Extent::ONE_BUNDLE } else { Extent::STRAIGHT };
        if std::mem::replace(&mut self.extent, extent) != extent {
            self.invalidate();
        }
    }

    /// The block at `pc`, with nothing in flight.
    pub(in crate::cpu) fn start(&mut self, pc: u32, file: &mut File, program: &[u8]) -> usize {
        self.find((pc, file.get(self.loop_end), self.extent), InFlight::default(), file, program).0
    }

    /// `block`, or what replaces it since the host may have changed the program or the loop.
    pub(in crate::cpu) fn refresh(
        &mut self,
        block: usize,
        file: &mut File,
        program: &[u8],
    ) -> usize {
        let Entry { pc, loop_end, extent, in_flight } = &self.links[block].block.entry;
        let way = (*pc, file.get(self.loop_end), self.extent);
        if !self.stale && way == (*pc, *loop_end, *extent) {
            return block;
        }
        self.find(way, in_flight.clone(), file, program).0
    }

    /// The block that goes on at `pc` after `previous`, and runs these `rounds` of its loop if given.
    #[inline]
    pub(in crate::cpu) fn follow(
        &mut self,
        previous: usize,
        (pc, rounds): (u32, Option<Extent>),
        file: &mut File,
        ports: &Ports<'_>,
    ) -> usize {
        let way = (pc, file.get(self.loop_end), rounds.unwrap_or(self.extent));
        match self.links[previous].successors.iter().find(|(known, _)| *known == way) {
            Some(&(_, block)) => block,
            None => self.link(previous, way, file, ports.program()),
        }
    }

    /// Whether `block` is known to follow itself.
    pub(in crate::cpu) fn repeats(&self, previous: usize, block: usize) -> bool {
        previous == block && self.links[block].successors.iter().any(|&(_, next)| next == block)
    }

    #[cold]
    fn link(&mut self, previous: usize, way: Way, file: &mut File, program: &[u8]) -> usize {
        let Block { left_in_flight, loop_writes, .. } = self.get(previous);
        let is_close = |(write, least): (&Option<u16>, u32)| {
            write.is_some_and(|pc| way.1.wrapping_sub(pc.into()) < least)
        };
        let is_suspect = loop_writes.iter().zip(loop_set_up_bytes(self.isa)).any(is_close);
        let (block, has_kept_others) = self.find(way, left_in_flight.clone(), file, program);
        self.has_suspect_loop |= is_suspect;
        if has_kept_others {
            self.links[previous].successors.push((way, block));
        }
        block
    }

    /// The block's index, and whether the indices of other blocks still hold.
    fn find(
        &mut self,
        way: Way,
        in_flight: InFlight,
        file: &mut File,
        program: &[u8],
    ) -> (usize, bool) {
        let (pc, loop_end, extent) = way;
        let mut has_kept_others = true;
        loop {
            let shared = self.shared.clone();
            let mut translations = shared.lock();
            if self.stale || translations.is_full() {
                drop(translations);
                *self = Self { extent: self.extent, ..Self::new(self.isa) };
                has_kept_others = false;
                continue;
            }
            let block = translations.block(&Entry { pc, loop_end, extent, in_flight }, program);
            let new = translations.constants.values[self.constants..].as_bytes();
            file.bytes_mut(CONSTANTS + 4 * self.constants as u16, new.len()).copy_from_slice(new);
            self.constants = translations.constants.values.len();
            let index = *self.indices.entry(Arc::as_ptr(&block).addr()).or_insert_with(|| {
                self.links.push(Link { block, successors: Vec::new() });
                self.links.len() - 1
            });
            return (index, has_kept_others);
        }
    }
}
