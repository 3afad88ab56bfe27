//! The blocks that any core of this process has drafted.
//!
//! Designs give many cores the same code, and load it again and again.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use aie_isa::Generation;
use aie_isa::table::DELAY_SLOTS;

use super::Entry;
use super::pipeline::Draft;

/// A call's return address depends on its delay slots, which may lie this far past the block.
const LOOK_AHEAD: usize = 16 * DELAY_SLOTS as usize;
/// Beyond this many tasks, of about 150 bytes each, everything is forgotten.
const MAX_TASKS: usize = 100_000;
/// Programs differ behind one entry, as at address 0. The oldest of so many gives way.
const MAX_VERSIONS: usize = 16;

/// The instruction set, and whether each block issues a single bundle.
type Mode = (Generation, bool);

type Versions = Vec<(Vec<u8>, Draft)>;

#[derive(Default)]
struct Drafts {
    /// Each with the code that it was made from.
    by_entry: HashMap<(Mode, Entry), Versions>,
    tasks: usize,
}

static DRAFTS: LazyLock<Mutex<Drafts>> = LazyLock::new(Mutex::default);

/// The draft of `program` from `entry` on, which `make` gives if no core has made it yet.
pub(super) fn draft(
    mode: Mode,
    entry: &Entry,
    program: &[u8],
    make: impl FnOnce() -> Draft,
) -> Draft {
    let drafts = || DRAFTS.lock().unwrap_or_else(PoisonError::into_inner);
    let (key, code) = ((mode, entry.clone()), program.get(entry.pc as usize..).unwrap_or_default());
    if let Some(versions) = drafts().by_entry.get(&key)
        && let Some((_, draft)) = versions.iter().find(|(known, _)| code.starts_with(known))
    {
        return draft.clone();
    }
    let mut draft = make();
    draft.tasks.retain(Option::is_some);
    let source = &code[..code.len().min((draft.end - entry.pc) as usize + LOOK_AHEAD)];
    let mut drafts = drafts();
    drafts.tasks += draft.tasks.len() + 1;
    if drafts.tasks > MAX_TASKS {
        *drafts = Drafts::default();
    }
    let versions = drafts.by_entry.entry(key).or_default();
    versions.truncate(MAX_VERSIONS - 1);
    versions.insert(0, (source.into(), draft.clone()));
    draft
}
