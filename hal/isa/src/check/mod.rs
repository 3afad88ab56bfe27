//! Finds machine code that a core would run wrongly.
//!
//! A core checks none of the rules of its pipeline: code that breaks one gives wrong results, with
//! no stall and no error. `docs/cores.md` lists the rules and their figures.
//!
//! ```
//! use aie_isa::check::{Level, Rule, check};
//! use aie_isa::{Generation, assemble};
//!
//! let mut code = assemble(Generation::Aie2, "j #0")?.code().to_vec();
//! assert!(check(Generation::Aie2, &code, Level::Documented).findings.is_empty());
//! // A second jump, in the first one's delay slots.
//! code.splice(..0, code[..6].to_vec());
//! assert_eq!(check(Generation::Aie2, &code, Level::Observed).findings[0].rule, Rule::DelaySlot);
//! # Ok::<(), aie_isa::AssembleError>(())
//! ```

mod flow;
pub(crate) mod ports;
mod rules;
pub(crate) mod usage;

use std::collections::HashMap;
use std::fmt;

pub(crate) use self::flow::ALIGNMENT;
use self::flow::Flow;
use crate::object::{Origin, Section, SectionKind, SymbolKind};
use crate::set::InstructionSet;
use crate::table::{Operation, Table, Value};
use crate::{Generation, Object, RelocationKind};

/// How strict a check is. AMD's Chess compiler goes a little past the documented figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The figures that llvm-aie states. Everything that the assembler schedules meets them.
    Documented,
    /// Only what goes past anything seen in the code of AMD's compilers.
    Observed,
}

/// A rule of the pipeline. It prints as its name in the manual.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// `lc`, `ls` and `le` are set well before the loop's end.
    LoopSetUp,
    /// A loop ends with a bundle of full size, and no branch comes just before that.
    LoopEnd,
    /// No two operations need one register port or unit in the same cycle.
    Port,
    /// No two operations write one register in the same cycle.
    DoubleWrite,
    /// Lock operations keep their distance from each other and from memory accesses.
    LockDistance,
    /// No branch and no end of a loop lies in a branch's delay slots.
    DelaySlot,
    /// Jump targets, return addresses and both ends of a loop are multiples of 16.
    Alignment,
    /// Every result has landed when a call or a return takes effect.
    LateResult,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LoopSetUp => "loop-setup",
            Self::LoopEnd => "loop-end",
            Self::Port => "port",
            Self::DoubleWrite => "double-write",
            Self::LockDistance => "lock-distance",
            Self::DelaySlot => "delay-slot",
            Self::Alignment => "alignment",
            Self::LateResult => "late-result",
        })
    }
}

/// A place that breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The bundle's address.
    pub address: u32,
    /// The rule.
    pub rule: Rule,
    /// What is wrong, with the operations and the figures.
    pub text: String,
}

/// What a check found, and how much it saw.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// In the order of their addresses.
    pub findings: Vec<Finding>,
    /// The address of each bundle that the code can reach.
    pub bundles: Vec<u32>,
    /// How many of those have no known encoding, and so counted as no-ops.
    pub unknown: usize,
}

/// Code to check, and what else is known of it.
struct Input<'a> {
    generation: Generation,
    code: &'a [u8],
    start: u32,
    /// Where it may be entered, besides its start. Empty if the symbols are not known.
    entries: Vec<u32>,
    /// Whether a number with no relocation can be an address in the code.
    is_placed: bool,
    /// For a bundle's address, its relocations and the addresses in this code that they give.
    relocations: HashMap<u32, Vec<(RelocationKind, Option<u32>)>>,
}

impl<'a> Input<'a> {
    fn whole(generation: Generation, code: &'a [u8]) -> Self {
        // Memory that nothing has written is no code, although zeros decode.
        let used =
            code.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + ALIGNMENT as usize);
        let code = &code[..code.len().min(used)];
        let (entries, relocations) = (Vec::new(), HashMap::new());
        Self { generation, code, start: 0, entries, is_placed: true, relocations }
    }

    fn contains(&self, address: u32) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| (offset as usize) < self.code.len())
    }

    /// The number in the operation at `position` of the bundle at `address`, as an address.
    fn address_in(&self, address: u32, position: usize, operation: &Operation) -> Option<u32> {
        let (index, ..) = operation.row.first_number()?;
        let slot = Table::of(self.generation).slots[operation.row.slot].name;
        let mut relocations = self.relocations.get(&address).into_iter().flatten();
        match (
            relocations.find(|(kind, _)| kind.is_for(position, slot)),
            operation.operands().nth(index)?,
        ) {
            (Some(&(_, value)), _) => value,
            (None, (_, Value::Number(number))) if self.is_placed => number.try_into().ok(),
            _ => None,
        }
    }

    fn check(&self, level: Level) -> Report {
        let flow = Flow::new(self, level);
        Report {
            findings: rules::apply(&flow, InstructionSet::of(self.generation).limits(level)),
            bundles: flow.bundles.keys().copied().collect(),
            unknown: flow.bundles.values().filter(|bundle| !bundle.is_known).count(),
        }
    }
}

/// Checks the contents of a core's program memory, along every path from address 0.
pub fn check(generation: Generation, code: &[u8], level: Level) -> Report {
    Input::whole(generation, code).check(level)
}

/// Just the findings of [`Rule::LoopSetUp`] at [`Level::Observed`], which takes less time.
pub fn short_loops(generation: Generation, code: &[u8]) -> Vec<Finding> {
    let (input, level) = (Input::whole(generation, code), Level::Observed);
    rules::short_loops(&Flow::new(&input, level), InstructionSet::of(generation).limits(level))
}

/// The fewest bytes from a write of `lc`, `ls` and `le` to the loop's end that [`short_loops`] passes.
#[doc(hidden)]
pub fn loop_set_up_bytes(generation: Generation) -> [u32; 3] {
    InstructionSet::of(generation).limits(Level::Observed).loop_set_up_bytes
}

impl Object {
    /// Checks each section of code as `generation`'s, along every path from its start and from its
    /// symbols. A path ends where it leaves the section.
    pub fn check(&self, generation: Generation, level: Level) -> Vec<(&Section, Report)> {
        let mut entries = vec![Vec::new(); self.sections.len()];
        for symbol in &self.symbols {
            // Chess also leaves labels within bundles.
            let is_entry =
                symbol.kind == SymbolKind::Function || symbol.address.is_multiple_of(ALIGNMENT);
            if let (Origin::Section(index), true) = (symbol.origin, is_entry) {
                entries[index].push(symbol.address);
            }
        }
        let mut reports = Vec::new();
        for (index, (section, entries)) in self.sections.iter().zip(entries).enumerate() {
            // No bundle of a section that wraps round the address space could be loaded.
            if section.kind != SectionKind::Code || section.end() == u32::MAX {
                continue;
            }
            let mut relocations: HashMap<_, Vec<_>> = HashMap::new();
            for relocation in &section.relocations {
                let symbol = &self.symbols[relocation.symbol];
                let value = symbol.address.checked_add_signed(relocation.addend);
                let value = value.filter(|_| symbol.origin == Origin::Section(index));
                relocations
                    .entry(section.address + relocation.offset)
                    .or_default()
                    .push((relocation.kind, value));
            }
            let (code, start, is_placed) = (&section.bytes[..], section.address, self.is_placed);
            let input = Input { generation, code, start, entries, is_placed, relocations };
            reports.push((section, input.check(level)));
        }
        reports
    }
}
