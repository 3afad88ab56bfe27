//! The blocks that any core of this process has made.
//!
//! Designs give many cores the same code, and load it again and again.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use aie_isa::Generation;
use aie_isa::table::{DELAY_SLOTS, Table};
use rustc_hash::FxHashMap;

use super::task::Lowered;
use super::{Block, Entry, NamedRegisters, lower, optimise, pipeline, pointers};
use crate::array::Cause;
use crate::cpu::file::CONSTANTS;

/// A call's return address depends on its delay slots, which may lie this far past the block.
const LOOK_AHEAD: usize = 16 * DELAY_SLOTS as usize;
/// Beyond these, cores start a new collection. A step takes about 75 bytes, and the second limit
/// leaves room for the longest block.
const MAX_STEPS: usize = 200_000;
const MAX_CONSTANTS: usize = (0x1_0000 - CONSTANTS as usize) / 4 - 2048;
/// Programs differ behind one entry, as at address 0. The oldest of so many gives way.
const MAX_VERSIONS: usize = 64;

/// A block, and the code that it was made from.
type Version = (Box<[u8]>, Arc<Block>);

/// Blocks for one generation, which agree on where each constant lies.
pub(super) struct Translations {
    blocks: FxHashMap<Entry, Vec<Version>>,
    steps: usize,
    bundles: Bundles,
    pub(super) constants: Constants,
}

#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<Translations>>);

impl Shared {
    /// The newest collection, which has room.
    pub(super) fn current(isa: Generation) -> Self {
        static NEWEST: LazyLock<Mutex<FxHashMap<Generation, Shared>>> =
            LazyLock::new(Mutex::default);
        let new = || {
            let bundles = Bundles { isa, by_bytes: FxHashMap::default() };
            let (blocks, constants) = Default::default();
            Self(Arc::new(Mutex::new(Translations { blocks, steps: 0, bundles, constants })))
        };
        let mut newest = NEWEST.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = newest.entry(isa).or_insert_with(new);
        if shared.lock().is_full() {
            *shared = new();
        }
        shared.clone()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Translations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Translations {
    pub(super) fn is_full(&self) -> bool {
        self.steps > MAX_STEPS || self.constants.values.len() > MAX_CONSTANTS
    }

    /// The block of `program` from `entry` on.
    pub(super) fn block(&mut self, entry: &Entry, program: &[u8]) -> Arc<Block> {
        let code = program.get(entry.pc as usize..).unwrap_or_default();
        let mut versions = self.blocks.get(entry).into_iter().flatten();
        if let Some((_, block)) = versions.find(|(known, _)| code.starts_with(known)) {
            return Arc::clone(block);
        }
        let registers = NamedRegisters::of(self.bundles.isa);
        let mut draft = pipeline::issue(entry, &mut self.bundles, program, registers);
        optimise::remove_copies(&mut draft);
        pointers::defer_steps(&mut draft);
        let source = &code[..code.len().min((draft.reach - entry.pc) as usize + LOOK_AHEAD)];
        let block = Arc::new(draft.finish(entry.clone(), registers, &mut self.constants));
        self.steps += block.steps().len() + 8;
        let versions = self.blocks.entry(entry.clone()).or_default();
        versions.truncate(MAX_VERSIONS - 1);
        versions.insert(0, (source.into(), Arc::clone(&block)));
        block
    }
}

/// What each bundle does, wherever it lies.
pub(super) struct Bundles {
    isa: Generation,
    /// A call is also known by its return address.
    by_bytes: FxHashMap<(u128, Option<u32>), Arc<Lowered>>,
}

impl Bundles {
    pub(super) fn at(&mut self, pc: u32, program: &[u8]) -> Result<Arc<Lowered>, Cause> {
        let code = program.get(pc as usize..).filter(|_| pc.is_multiple_of(2)).unwrap_or_default();
        let bytes =
            code.first().and_then(|&first| code.get(..Table::of(self.isa).bundle_size(first)));
        let word = bytes.map(|bytes| {
            let mut word = [0; 16];
            word[..bytes.len()].copy_from_slice(bytes);
            u128::from_le_bytes(word)
        });
        if let Some(known) = word.and_then(|word| self.by_bytes.get(&(word, None))) {
            return Ok(Arc::clone(known));
        }
        let lowered = lower::bundle(self.isa, code, pc)?;
        let key = (word.unwrap_or_default(), lowered.return_address);
        Ok(Arc::clone(self.by_bytes.entry(key).or_insert(Arc::new(lowered))))
    }
}

/// The constants of all blocks, in the order in which they lie in a core's file.
#[derive(Default)]
pub(super) struct Constants {
    pub(super) values: Vec<u32>,
    places: FxHashMap<u32, u16>,
}

impl Constants {
    pub(super) fn place(&mut self, value: u32) -> u16 {
        *self.places.entry(value).or_insert_with(|| {
            self.values.push(value);
            CONSTANTS + 4 * (self.values.len() - 1) as u16
        })
    }
}
