//! Halting, stepping and looking at one core, through its tile's debug registers.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use aie_hal::bus::{Bus, BusError};
use aie_hal::tile::{Event, Generation, ModuleKind};
use aie_hal::{Bytes, TileId};
use aie_program::SymbolKind;
use aie_virtual::internal::{disassemble_bundle, register_words};

use crate::design::Design;
use crate::device::Device;
use crate::error::{Error, Result};

const PROGRAM_MEMORY: u32 = 0x2_0000;
const PROGRAM_BYTES: u32 = 0x4000;
const CONTROL: u32 = 0x3_2010;
const HALT_EVENTS: u32 = 0x3_2014;
const HALT_CAUSES: u32 = 0x3_2018;
const STATUS: u32 = 0x3_201C;
const BREAKPOINTS: u32 = 0x3_2020;
const WATCHPOINTS: u32 = 0x1_4100;

/// Watchpoint n of a memory raises event 16 + n, and reaches the core by broadcast 8 + n.
const WATCHPOINT_EVENT: u8 = 16;
const BROADCAST: u8 = 8;
const BROADCAST_EVENT: u8 = 107;

/// Why a core has halted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Halt {
    /// It has come to a breakpoint.
    Breakpoint,
    /// A watched word has been accessed.
    Watchpoint,
    /// It was told to, or has made its step.
    Requested,
}

/// Control of one core. Dropping it removes its breakpoints and watchpoints, and lets the core go.
///
/// A core's pipeline is exposed, so a halted one has results in flight: a register shows a new
/// value only once its latency has passed.
#[derive(Debug)]
pub struct Debugger<'a> {
    design: &'a Design,
    tile: TileId,
    breakpoints: u32,
    /// The memory of each watchpoint.
    watched: Vec<TileId>,
}

impl Design {
    /// Takes control of the core of `tile`, which goes on running.
    ///
    /// # Errors
    /// [`Error::Tile`] if the tile has no core, and [`Error::Invalid`] if it is outside the
    /// design's columns.
    pub fn debugger(&self, tile: TileId) -> Result<Debugger<'_>> {
        self.device().array().tile(tile)?.core()?;
        if !self.columns().contains(&tile.col) {
            return Err(Error::Invalid(format!("tile {tile} is not in the design's columns")));
        }
        Ok(Debugger { design: self, tile, breakpoints: 0, watched: Vec::new() })
    }
}

impl Debugger<'_> {
    fn device(&self) -> &Device {
        self.design.device()
    }

    fn generation(&self) -> Generation {
        self.device().info().chip.generation()
    }

    fn poke(&self, offset: u32, value: u32) -> Result<()> {
        self.device().poke(self.tile, offset, value)
    }

    /// Halts the core.
    ///
    /// # Errors
    /// [`Error::Bus`] if the host cannot reach the tile's registers.
    pub fn halt(&self) -> Result<()> {
        self.poke(CONTROL, 1)
    }

    /// Lets the core go on.
    ///
    /// # Errors
    /// [`Error::Bus`] if the host cannot reach the tile's registers.
    pub fn resume(&self) -> Result<()> {
        self.poke(CONTROL, 0)
    }

    /// Has a halted core issue one bundle. If that waits for a lock or a stream, so does this.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub fn step(&self, timeout: Duration) -> Result<Halt> {
        self.poke(CONTROL, 1 << 2 | 1)?;
        self.wait(timeout)
    }

    /// Waits until the core is halted.
    ///
    /// # Errors
    /// [`Error::Invalid`], with the core's state, if it has not halted within `timeout`.
    pub fn wait(&self, timeout: Duration) -> Result<Halt> {
        let (device, tile) = (self.device(), self.tile);
        let no_core = || Error::Invalid(format!("there is no core at {tile}"));
        let status = device.info().chip.address(tile, STATUS).ok_or_else(no_core)?;
        match device.registers().poll(status, 1, 1, &mut device.deadline(timeout)) {
            Err(BusError::Timeout(_)) => {
                let state = device.array().tile(tile)?.core()?.status()?;
                let text = format!(
                    "the core of tile {tile} did not halt within {timeout:?}: it is {state}"
                );
                return Err(Error::Invalid(text));
            }
            outcome => outcome?,
        }
        Ok(match device.peek(tile, STATUS)? {
            status if status & 1 << 1 != 0 => Halt::Breakpoint,
            status if status & 3 << 5 != 0 => Halt::Watchpoint,
            _ => Halt::Requested,
        })
    }

    /// Halts the core whenever it comes to the bundle at `address`. A core has four breakpoints.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a fifth breakpoint, or an address at which no bundle can start.
    pub fn break_at(&mut self, address: Bytes) -> Result<()> {
        if self.breakpoints == 4 {
            return Err(Error::Invalid("a core has only four breakpoints".into()));
        }
        if address.0 >= PROGRAM_BYTES.into() || !address.0.is_multiple_of(2) {
            return Err(Error::Invalid(format!("no bundle can start at {:#x}", address.0)));
        }
        self.poke(BREAKPOINTS + 4 * self.breakpoints, 1 << 31 | address.0 as u32)?;
        self.breakpoints += 1;
        self.poke(HALT_CAUSES, 1)
    }

    /// Halts the core once any core has stored to the word at `offset` in the memory of `tile`. That
    /// is some bundles after the store has issued. A core has two watchpoints.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a third watchpoint. It also fails if the word is not in a tile's data
    /// memory.
    pub fn watch_stores(&mut self, tile: TileId, offset: Bytes) -> Result<()> {
        self.watch(tile, offset, 1 << 30)
    }

    /// As [`watch_stores`](Self::watch_stores), for loads.
    ///
    /// # Errors
    /// As [`watch_stores`](Self::watch_stores).
    pub fn watch_loads(&mut self, tile: TileId, offset: Bytes) -> Result<()> {
        self.watch(tile, offset, 1 << 31)
    }

    fn watch(&mut self, tile: TileId, offset: Bytes, access: u32) -> Result<()> {
        const FROM_ALL_SIDES: u32 = 0xF << 24;
        let (design, n) = (self.design, self.watched.len() as u8);
        if n == 2 {
            return Err(Error::Invalid("a core has only two watchpoints".into()));
        }
        let home = design.device().array().tile(tile)?;
        home.data_memory()?.read_words(offset, &mut [0])?;
        home.module(ModuleKind::Memory)?.broadcast(BROADCAST + n, Event(WATCHPOINT_EVENT + n))?;
        self.watched.push(tile);
        let offset = offset.0 as u32;
        let word = match self.generation() {
            Generation::Aie1 | Generation::Aie2 => offset & !15 | 1 << (20 + offset / 4 % 4),
            Generation::Aie2p => offset >> 5 | 1 << (16 + offset / 4 % 8),
        };
        let events = (0..=n).map(|n| u32::from(BROADCAST_EVENT + BROADCAST + n) << (16 + 8 * n));
        self.poke(HALT_EVENTS, events.sum())?;
        self.device().poke(tile, WATCHPOINTS + 4 * u32::from(n), access | FROM_ALL_SIDES | word)
    }

    /// Removes all breakpoints and watchpoints.
    ///
    /// # Errors
    /// [`Error::Bus`] if the host cannot reach the tile's registers.
    pub fn clear(&mut self) -> Result<()> {
        for (n, tile) in (0..).zip(std::mem::take(&mut self.watched)) {
            self.device().poke(tile, WATCHPOINTS + 4 * u32::from(n), 0)?;
            let memory = self.device().array().tile(tile)?.module(ModuleKind::Memory)?;
            memory.broadcast(BROADCAST + n, Event::NONE)?;
        }
        let breakpoints = (0..std::mem::take(&mut self.breakpoints)).map(|n| BREAKPOINTS + 4 * n);
        breakpoints.chain([HALT_EVENTS, HALT_CAUSES]).try_for_each(|offset| self.poke(offset, 0))
    }

    fn words(&self, name: &str) -> Result<Vec<(u32, u32, u32)>> {
        let words = register_words(self.generation(), &name.to_ascii_lowercase());
        words.ok_or_else(|| {
            Error::Invalid(format!("the host can reach no register called {name:?}"))
        })
    }

    /// The words of the register that assembly calls `name`, lowest first, or of `pc`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the host can reach no register of that name.
    pub fn register(&self, name: &str) -> Result<Vec<u32>> {
        let read =
            |(offset, shift, mask)| Ok(self.device().peek(self.tile, offset)? >> shift & mask);
        self.words(name)?.into_iter().map(read).collect()
    }

    /// Gives a register of a halted core new words.
    ///
    /// # Errors
    /// As [`register`](Self::register), or if `values` do not match the register's width.
    pub fn set_register(&self, name: &str, values: &[u32]) -> Result<()> {
        let words = self.words(name)?;
        let fits = |(&(_, _, mask), value): (&(u32, u32, u32), &u32)| value & !mask == 0;
        if words.len() != values.len() || !words.iter().zip(values).all(fits) {
            let bits: u32 = words.iter().map(|(_, _, mask)| mask.count_ones()).sum();
            return Err(Error::Invalid(format!(
                "{values:#x?} does not match the {bits} bits of `{name}`"
            )));
        }
        words.into_iter().zip(values).try_for_each(|((offset, shift, mask), value)| {
            let others = self.device().peek(self.tile, offset)? & !(mask << shift);
            self.poke(offset, others | value << shift)
        })
    }

    /// Steps a halted core `bundles` times, or up to a breakpoint or a watchpoint. Each line of the
    /// text has a bundle, with its function, its source line and the registers that changed in its cycle.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub fn log(&self, bundles: usize, timeout: Duration) -> Result<String> {
        let numbered = "r p m dn dj dc s c cb cs x wr wc wd dm cm bm".split(' ');
        let numbered = numbered.flat_map(|prefix| (0..32).map(move |n| format!("{prefix}{n}")));
        let mut seen = BTreeSet::new();
        // Of registers that overlap, the first is enough.
        let is_new = |name: &String| {
            self.words(name).is_ok_and(|words| words.iter().all(|it| seen.insert(it.0)))
        };
        let names: Vec<_> =
            numbered.chain(["sp", "lr", "lc"].map(String::from)).filter(is_new).collect();
        let read = || names.iter().map(|name| self.register(name)).collect::<Result<Vec<_>>>();
        let (mut text, mut before) = (String::new(), read()?);
        for _ in 0..bundles {
            text += &self.describe(self.register("pc")?[0])?;
            let (halt, after) = (self.step(timeout)?, read()?);
            for ((name, _), words) in
                names.iter().zip(&before).zip(&after).filter(|((_, a), b)| a != b)
            {
                let words: Vec<_> = words.iter().map(|word| format!("{word:#x}")).collect();
                let _ = write!(text, "  {name}={}", words.join(","));
            }
            (text, before) = (text + "\n", after);
            if halt != Halt::Requested {
                break;
            }
        }
        Ok(text)
    }

    fn describe(&self, pc: u32) -> Result<String> {
        let words = (pc & !3..PROGRAM_BYTES).step_by(4).take(5);
        let words = words.map(|at| self.device().peek(self.tile, PROGRAM_MEMORY + at));
        let code =
            words.map(|word| word.map(u32::to_le_bytes)).collect::<Result<Vec<_>>>()?.concat();
        let bundle =
            disassemble_bundle(self.generation(), code.get(pc as usize % 4..).unwrap_or_default());
        let functions = self.design.symbols().iter().filter(|it| it.kind == SymbolKind::Kernel);
        let before = functions.filter(|it| it.tile == self.tile && it.offset.0 <= pc.into());
        let place = before
            .max_by_key(|it| it.offset)
            .map(|it| format!(" <{}+{:#x}>", it.name, u64::from(pc) - it.offset.0));
        let line = self.design.config.source_line(self.tile, pc).map(|line| format!(" ({line})"));
        let (place, line) = (place.unwrap_or_default(), line.unwrap_or_default());
        Ok(format!("{pc:#06x}{place}{line}: {bundle}"))
    }
}

impl Drop for Debugger<'_> {
    fn drop(&mut self) {
        let _ = self.clear().and_then(|()| self.resume());
    }
}
