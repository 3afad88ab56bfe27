//! What a program holds, for people and for scripts.
//!
//! The JSON form is `{"container", "images", "warnings"}`. Every image has `kind`, `name`, `version`,
//! `compile_options` and `link_options`. A tile is `[column, row]`.
//!
//! | `kind` | Further fields |
//! |---|---|
//! | `design` | `target`, `first_column`, `columns`, `rows`, `entry`, `tiles`, `ports`, `symbols`, `routes`, `more_routes` (true if there were too many to follow), `chains` |
//! | `stream` | `target`, `columns`, `operations` |
//! | `modules`, which do not link alone | `reason`, `modules` |
//! | `objects` | `reason`, `objects` |
//! | `dpu_sequence` | `operations` |
//! | `other` | `reason` |

mod json;
mod survey;
mod svg;
mod text;

use std::fmt;

use aie_hal::txn::{Op, Transaction};
use aie_isa::Object;
use aie_isa::object::{Binding, Origin};

use super::{Instructions, Program, printable};

/// A program's container tree, targets, tiles, symbols, routes, descriptor chains and decoded
/// streams. It prints as the text of `aie inspect`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Inspection<'a>(&'a Program);

impl Program {
    /// Describes the program.
    pub fn inspect(&self) -> Inspection<'_> {
        Inspection(self)
    }
}

impl Inspection<'_> {
    /// The same as one JSON object, as `aie inspect --json` prints it.
    pub fn to_json(self) -> String {
        format!("{:#}", json::program(self.0))
    }

    /// A drawing of the first design's placement and routes, if there is a design.
    pub fn to_svg(self) -> Option<String> {
        let designs = self.0.images().iter().filter_map(|image| image.config());
        // A full ELF starts with empty ones.
        let config = designs.min_by_key(|config| config.steps.is_empty())?;
        Some(svg::Drawing(&survey::Survey::of(config)).to_string())
    }
}

impl fmt::Display for Inspection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::program(f, self.0)
    }
}

/// The names that an object file exports, and those that it imports.
fn linkage(object: &Object) -> [Vec<String>; 2] {
    [false, true].map(|is_import| {
        let symbols = object.symbols().iter().filter(|symbol| {
            symbol.binding != Binding::Local && matches!(symbol.origin, Origin::Import) == is_import
        });
        symbols.map(|symbol| printable(symbol.name.as_bytes())).collect()
    })
}

/// Each operation of a stream as a line of text.
fn decode(stream: &Instructions) -> Vec<String> {
    let place = |address| {
        let (tile, offset) = stream.header.target.locate(address);
        format!("{tile} {offset:#07x}")
    };
    let describe = |op: Op<&[u8]>| match op {
        Op::Write { address, value } => format!("write {} = {value:#x}", place(address)),
        Op::BlockWrite { address, data } => {
            let shown: String = data.words().take(8).map(|word| format!(" {word:#x}")).collect();
            let more =
                data.words().len().checked_sub(9).map(|rest| format!(" and {} more", rest + 1));
            format!("write {} ={shown}{}", place(address), more.unwrap_or_default())
        }
        Op::MaskedWrite { address, mask, value } => {
            format!("write {} & {mask:#x} = {value:#x}", place(address))
        }
        Op::Poll { address, mask, value, .. } => {
            format!("poll  {} & {mask:#x} == {value:#x}", place(address))
        }
        Op::Patch { address, argument, offset } => {
            format!("patch {} = buffer {argument} + {:#x}", place(address), offset.0)
        }
        Op::Sync(sync) => format!(
            "await {} {} {} on {} x {} tiles",
            sync.tile, sync.direction, sync.channel, sync.columns, sync.rows
        ),
        Op::NoOp => "no-op".into(),
        Op::Preempt { level } => format!("preemption point, level {level}"),
        Op::LoadPdi { id, .. } => format!("load PDI {id}"),
        other => format!("operation {}", other.opcode()),
    };
    let ops =
        Transaction::open(stream.as_bytes()).into_iter().flat_map(|transaction| transaction.ops());
    ops.flatten().map(describe).collect()
}
