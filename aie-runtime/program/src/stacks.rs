//! The guard word at the end of a core's stack. The linker sets it wherever it knows that end.

use crate::config::Config;
use crate::{Symbol, SymbolKind};

/// A NaN as a float, and far outside any address space.
pub const GUARD_WORD: [u8; 4] = 0xFFC5_AC4Bu32.to_le_bytes();
/// What follows a stack's name in the name of its guard.
pub(crate) const GUARD_SUFFIX: &str = ".guard";

impl Config {
    /// The stacks whose last word is a guard.
    pub fn guarded_stacks(&self) -> impl Iterator<Item = &Symbol> {
        let stacks = || self.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Stack);
        stacks().filter_map(move |guard| {
            let name = guard.name.strip_suffix(GUARD_SUFFIX)?;
            stacks().find(|it| (it.tile, &*it.name) == (guard.tile, name) && it.size.0 >= 4)
        })
    }
}
