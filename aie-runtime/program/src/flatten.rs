//! Turning ordered register operations into plain sections, which is all that an AIRBIN holds.
//!
//! Stock firmware resets the columns, copies the sections, frees every lock with the value 0 and
//! starts every core in the bounding box. So memory and registers go in with their last values,
//! and task queues after them in their own order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::tile::layout::{CoreLayout, DmaLayout, ShimLayout, SwitchLayout, TileLayout};
use aie_hal::tile::{ChannelId, Generation, LockAction, TileKind};
use aie_hal::{Col, Row, TileId};

use super::config::{Action, Config, Step};
use super::{ProgramError, Result};

/// What a core with no program of its own runs, in place of whatever its memory last held.
const IDLE_PROGRAM: &str = "idle: done\n j #idle";

/// Ranges of a tile's addresses, each of which becomes at most one section. Words in between that
/// were never written go in as zeros.
fn blocks(config: &Config, layout: &TileLayout) -> Vec<Range<u32>> {
    let switch = layout.switch;
    let (masters, slaves) = (switch.masters.total(), switch.slaves.total());
    let mut blocks = vec![
        0..layout.data_memory,
        CoreLayout::PROGRAM_MEMORY
            ..CoreLayout::PROGRAM_MEMORY + config.chip.program_memory().0 as u32,
        ShimLayout::MUX..ShimLayout::DEMUX + 4,
        switch.master(0)..switch.master(masters),
        switch.slave(0)..switch.slave(slaves),
        switch.rule(0, 0)..switch.rule(slaves - 1, SwitchLayout::RULES_PER_PORT),
    ];
    blocks.extend(layout.dma.map(descriptors));
    blocks
}

fn descriptors(dma: &DmaLayout) -> Range<u32> {
    dma.descriptor_offset(0)..dma.descriptor_offset(dma.descriptors)
}

/// One tile, as the steps so far have left it.
#[derive(Default)]
struct TileState {
    words: BTreeMap<u32, u32>,
    /// Writes to task queues: the register and the value.
    pushes: Vec<(u32, u32)>,
}

impl TileState {
    fn apply(&mut self, config: &Config, layout: &TileLayout, step: &Step) -> Result<(), String> {
        match &step.action {
            Action::Write(range) => {
                let words =
                    config.data(range).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
                (step.offset..)
                    .step_by(4)
                    .zip(words)
                    .try_for_each(|(offset, value)| self.store(layout, offset, value))
            }
            Action::Modify { mask, value } => {
                let old = self.words.get(&step.offset).copied().unwrap_or(0);
                self.store(layout, step.offset, old & !mask | value)
            }
            Action::Poll { mask, value } => match layout.dma {
                // A wait for room in a queue that starts empty.
                Some(dma)
                    if *value == 0
                        && channels(dma)
                            .any(|channel| (step.offset, *mask) == queue_full(dma, channel)) =>
                {
                    Ok(())
                }
                _ => Err(format!("waits for register {:#x}", step.offset)),
            },
            Action::Request => {
                match layout.locks.and_then(|locks| locks.decode(Generation::Aie1, step.offset)) {
                    Some((_, LockAction::Release, None | Some(0))) => Ok(()),
                    Some((lock, ..)) => Err(format!(
                        "takes lock {lock} or sets it to 1, and all locks start free with 0"
                    )),
                    None => Err(format!("makes a request at {:#x}", step.offset)),
                }
            }
        }
    }

    fn store(&mut self, layout: &TileLayout, offset: u32, value: u32) -> Result<(), String> {
        if let Some(dma) = layout.dma {
            if let Some(channel) =
                channels(dma).find(|&channel| dma.queue_offset(channel) == offset)
            {
                self.pushes.push((offset, value));
                return match self.pushes.iter().filter(|(queue, _)| *queue == offset).count() {
                    count if count > DmaLayout::QUEUE_DEPTH.into() => {
                        Err(format!("gives {channel} more tasks than its queue holds"))
                    }
                    _ => Ok(()),
                };
            }
            let is_rewritten = self.words.get(&offset).is_some_and(|&old| old != value && old != 0);
            let steers_dma = descriptors(dma).contains(&offset)
                || channels(dma).any(|channel| dma.control_offset(channel) == offset);
            if steers_dma && is_rewritten && !self.pushes.is_empty() {
                return Err(format!("changes DMA register {offset:#x} after starting a task"));
            }
        }
        self.words.insert(offset, value);
        Ok(())
    }

    /// Each section's offset and words. Those that can start a transfer are in the second list.
    fn sections(mut self, config: &Config, layout: &TileLayout) -> [Vec<(u32, Vec<u32>)>; 2] {
        let mut controls = Vec::new();
        if let Some(dma) = layout.dma {
            for channel in channels(dma) {
                let (control, queue) = (dma.control_offset(channel), dma.queue_offset(channel));
                controls.extend(self.words.remove_entry(&control));
                controls.extend(self.pushes.iter().filter(|(offset, _)| *offset == queue));
            }
        }
        let blocks = blocks(config, layout);
        let join = |words: Vec<(u32, u32)>| {
            let mut sections: Vec<(u32, Vec<u32>)> = Vec::new();
            for (offset, value) in words {
                match sections.last_mut() {
                    Some((start, words))
                        if offset == *start + 4 * words.len() as u32
                            || blocks
                                .iter()
                                .any(|block| block.contains(start) && block.contains(&offset)) =>
                    {
                        words.resize((offset - *start) as usize / 4, 0);
                        words.push(value);
                    }
                    _ => sections.push((offset, vec![value])),
                }
            }
            sections
        };
        [join(self.words.into_iter().collect()), join(controls)]
    }
}

fn channels(dma: &DmaLayout) -> impl Iterator<Item = ChannelId> + use<> {
    ChannelId::all(dma.channels)
}

/// The status register and bit which say that a channel's queue is full.
fn queue_full(dma: &DmaLayout, channel: ChannelId) -> (u32, u32) {
    let queued = dma.status_field(channel, dma.status.queued);
    (dma.status_offset(channel), queued.place(DmaLayout::QUEUE_DEPTH.into()))
}

impl Config {
    /// The same image with nothing but writes, fit for the vendor firmware's AIRBIN packet.
    pub fn flattened(&self) -> Result<Self> {
        if !self.generation.is_some_and(|built_for| Generation::Aie1.runs(built_for)) {
            return Err(ProgramError::NotAnAirbin(format!(
                "AIRBIN is for AIE1, not {}",
                self.target()
            )));
        }
        if let Some(tile) = self.rust_cores().first() {
            return Err(ProgramError::NotAnAirbin(format!("tile {tile} runs a Rust function")));
        }
        let mut flat = if self.is_flat { self.clone() } else { self.final_state()? };
        let programmed = flat.programmed_cores();
        let tiles = self
            .columns
            .clone()
            .flat_map(|col| (1..self.rows).map(move |row| TileId::new(Col(col), Row(row))));
        let idle: Vec<TileId> = tiles.filter(|tile| !programmed.contains(tile)).collect();
        if !idle.is_empty() {
            let module = aie_isa::assemble(Generation::Aie1, IDLE_PROGRAM)
                .map_err(|error| ProgramError::NotAnAirbin(error.to_string()))?;
            let mut code = module.code().to_vec();
            code.resize(code.len().next_multiple_of(16), 0);
            idle.iter()
                .try_for_each(|&tile| flat.append(tile, CoreLayout::PROGRAM_MEMORY, &code))?;
            // The firmware relocates by the first section's column, so that must be the westmost.
            let stays_first = usize::from(
                flat.steps[0].tile.col.0 == self.columns.start && flat.steps.len() > idle.len(),
            );
            flat.steps[stays_first..].rotate_right(idle.len());
        }
        // Stock firmware copies nothing of a table with one entry, and one with none is no AIRBIN.
        while flat.steps.len() < 2 {
            let spare = self.chip.layout().shim_pl.switch.rule(0, 0);
            let shim =
                TileId::shim(flat.steps.first().map_or(Col(self.columns.start), |it| it.tile.col));
            let value = super::registers::Registers::of(&flat).bus().word(shim, spare);
            flat.append(shim, spare, &value.to_le_bytes())?;
        }
        Ok(flat)
    }

    fn final_state(&self) -> Result<Self> {
        let refuse =
            |tile: TileId, why: &str| ProgramError::NotAnAirbin(format!("tile {tile} {why}"));
        let mut tiles: BTreeMap<TileId, (TileState, &TileLayout)> = BTreeMap::new();
        for step in &self.steps {
            let layout = self
                .chip
                .tile_layout(step.tile)
                .ok_or_else(|| refuse(step.tile, "does not exist"))?;
            let (state, _) =
                tiles.entry(step.tile).or_insert_with(|| (TileState::default(), layout));
            state.apply(self, layout, step).map_err(|why| refuse(step.tile, &why))?;
        }

        let mut flat =
            Self { steps: Vec::new(), bytes: Arc::default(), is_flat: true, ..self.clone() };
        let programmed = self.programmed_cores();
        let mut starts = Vec::new();
        for (tile, (mut state, layout)) in tiles {
            if self.chip.kind(tile) == Some(TileKind::Core)
                && let Some(control) = state.words.remove(&CoreLayout::CONTROL)
            {
                match control == CoreLayout::ENABLE.mask() {
                    true => flat.cores.push(tile),
                    false if programmed.contains(&tile) => {
                        return Err(refuse(
                            tile,
                            "leaves its core stopped, and the firmware starts them all",
                        ));
                    }
                    false => {}
                }
            }
            let [settings, controls] = state.sections(self, layout);
            starts.extend(controls.into_iter().map(|section| (tile, section)));
            settings.into_iter().try_for_each(|section| flat.append_words(tile, section))?;
        }
        starts.into_iter().try_for_each(|(tile, section)| flat.append_words(tile, section))?;
        Ok(flat)
    }

    fn append_words(&mut self, tile: TileId, (offset, words): (u32, Vec<u32>)) -> Result<()> {
        self.append(tile, offset, &words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>())
    }

    fn append(&mut self, tile: TileId, offset: u32, data: &[u8]) -> Result<()> {
        let bytes = Arc::make_mut(&mut self.bytes);
        let range = bytes.len()..bytes.len() + data.len();
        bytes.extend_from_slice(data);
        self.push(tile, offset, Action::Write(range)).map_err(ProgramError::NotAnAirbin)
    }
}
