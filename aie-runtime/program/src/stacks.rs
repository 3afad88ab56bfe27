//! The guard word at the end of a core's stack. The linker sets it wherever it knows that end.
//!
//! A kernel that fails a check of its own records that there too, so whatever finds a lost guard
//! finds the failure. It runs a stub whose symbol holds the message. That stores the number for the
//! message in the word before the guard, and XORs the address of its own end into the guard.

use aie_isa::link::FAILURE_PREFIX;

use crate::config::Config;
use crate::{Symbol, SymbolKind};

/// A NaN as a float, and far outside any address space.
pub const GUARD_WORD: [u8; 4] = 0xFFC5_AC4Bu32.to_le_bytes();
/// What follows a stack's name in the name of its guard.
pub(crate) const GUARD_SUFFIX: &str = ".guard";
/// The size of the guard and the word before it.
pub const RECORD_BYTES: u32 = 8;

/// The text before the first `{rN}` of `message`, the register, and the text after.
pub(crate) fn placeholder(message: &str) -> Option<(&str, &str, &str)> {
    message.match_indices("{r").find_map(|(at, _)| {
        let (register, after) = message[at + 1..].split_once('}')?;
        register[1..].parse::<u8>().ok().map(|_| (&message[..at], register, after))
    })
}

impl Config {
    /// Each stub that records a failure, with the name of its kernel and its message.
    fn failure_stubs(&self) -> impl Iterator<Item = (&Symbol, &str, &str)> {
        self.symbols.iter().filter(|it| it.kind == SymbolKind::Kernel).filter_map(|stub| {
            let (kernel, message) = stub.name.split_once(FAILURE_PREFIX)?;
            Some((stub, kernel.strip_suffix('.')?, message))
        })
    }

    /// Whether any kernel has checks of its own to fail.
    pub fn can_fail(&self) -> bool {
        self.failure_stubs().next().is_some()
    }

    /// The kernel and the message of the failure that the last two words of `stack` record.
    pub fn failure(&self, stack: &Symbol, [number, guard]: [u32; 2]) -> Option<(String, String)> {
        let end = u64::from(guard ^ u32::from_le_bytes(GUARD_WORD));
        let (_, kernel, message) = self
            .failure_stubs()
            .find(|(stub, ..)| stub.tile == stack.tile && stub.offset.0 + stub.size.0 == end)?;
        let message = match placeholder(message) {
            Some((before, _, after)) => format!("{before}{number}{after}"),
            None => message.into(),
        };
        Some((kernel.into(), message))
    }

    /// The stacks whose last word is a guard.
    pub fn guarded_stacks(&self) -> impl Iterator<Item = &Symbol> {
        let stacks = || self.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Stack);
        stacks().filter_map(move |guard| {
            let name = guard.name.strip_suffix(GUARD_SUFFIX)?;
            stacks().find(|it| (it.tile, &*it.name) == (guard.tile, name) && it.size.0 >= 4)
        })
    }
}
