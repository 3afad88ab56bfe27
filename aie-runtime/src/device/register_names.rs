//! Registers by AMD's names for them.

use aie_hal::TileId;
use aie_hal::tile::{Generation, TileKind};

use super::Device;
use crate::error::{Error, Result};

const TABLE: &str = include_str!("register_names.txt");
/// How many like names an error offers.
const SHOWN: usize = 12;

struct Register {
    module: &'static str,
    name: String,
    offset: u32,
}

fn registers(generation: Generation, kind: TileKind) -> Vec<Register> {
    let modules: &[&str] = match kind {
        TileKind::Core => &["core", "memory"],
        TileKind::Memory => &["memtile"],
        TileKind::ShimNoc => &["shim_pl", "shim_noc"],
        TileKind::ShimPl => &["shim_pl"],
        _ => &[],
    };
    let (mut registers, tag) = (Vec::new(), generation.to_string());
    for (heading, lines) in TABLE.split("\n[").filter_map(|section| section.split_once("]\n")) {
        let mut words = heading.split(' ');
        let module = words.next().filter(|module| modules.contains(module));
        let Some(module) = module.filter(|_| words.any(|word| word == tag)) else {
            continue;
        };
        for (names, numbers) in lines.lines().filter_map(|line| line.split_once(' ')) {
            let mut numbers = numbers.split(' ').map(|number| match number.strip_prefix("0x") {
                Some(digits) => u32::from_str_radix(digits, 16).ok(),
                None => number.parse().ok(),
            });
            let [first, count, stride] = [0, 1, 0].map(|or| numbers.next().flatten().unwrap_or(or));
            for (name, n) in names.split('/').flat_map(|name| (0..count).map(move |n| (name, n))) {
                let name = name.replace("{n}", &n.to_string());
                registers.push(Register { module, name, offset: first + n * stride });
            }
        }
    }
    registers
}

/// AMD's manuals and its driver differ in case and in underscores.
fn plain(name: &str) -> String {
    name.replace('_', "").to_ascii_uppercase()
}

impl Device {
    /// The offset in `tile` of the register that AMD's aie-rt calls `name`, such as `Core_Status`
    /// or `DMA_BD3_0`. Case and underscores do not matter.
    ///
    /// Where two modules of a tile have one name, put the module first, as in `memory.Timer_Low`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if no register has that name, or two do. It lists the nearest names.
    pub fn register_offset(&self, tile: TileId, name: &str) -> Result<u32> {
        let (kind, generation) = (self.array().tile(tile)?.kind(), self.info().chip.generation());
        let (module, wanted) = name.split_once('.').map_or((None, name), |(a, b)| (Some(a), b));
        let (registers, wanted) = (registers(generation, kind), plain(wanted));
        let is_wanted = |it: &&Register| {
            plain(&it.name) == wanted
                && module.is_none_or(|module| plain(module) == plain(it.module))
        };
        let full_name = |it: &Register| format!("{}.{}", it.module, it.name);
        let name = name.escape_debug();
        let cause = match Vec::from_iter(registers.iter().filter(is_wanted))[..] {
            [register] => return Ok(register.offset),
            [first, second, ..] => {
                format!(
                    "two registers `{name}`; write {} or {}",
                    full_name(first),
                    full_name(second)
                )
            }
            [] => {
                let likeness = |it: &Register| {
                    let other = plain(&it.name);
                    let start =
                        other.chars().zip(wanted.chars()).take_while(|(a, b)| a == b).count();
                    if other.contains(&wanted) { wanted.len() } else { start }
                };
                let best = registers.iter().map(likeness).max().filter(|&best| best >= 3);
                let like = registers.iter().filter(|it| Some(likeness(it)) == best).take(SHOWN);
                match Vec::from_iter(like.map(full_name)).join(", ") {
                    none if none.is_empty() => format!("no register `{name}`"),
                    like => format!("no register `{name}`; the nearest are {like}"),
                }
            }
        };
        Err(Error::Invalid(format!("tile {tile}, an {generation} {kind}, has {cause}")))
    }
}
