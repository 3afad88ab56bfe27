//! Writing the instruction stream that makes an NPU run transfers through a design's ports.

use std::collections::{BTreeMap, VecDeque};

use aie_hal::bus::Bus;
use aie_hal::pattern::{Pattern, Piece};
use aie_hal::tile::{
    self, Address, Array, Axi, ChannelConfig, ChannelId, Description, PacketMaster, PacketRule,
    TileKind,
};
use aie_hal::txn::{APERTURE, Op, Recorder, TRANSLATED_BUFFERS, Target, TokenSync, Version};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, DeviceAddr, Direction, TileId};

use super::config::Config;
use super::dataflow::Pace;
use super::routes::{End, Switches};
use super::schedule::Moment;
use super::stacks::GUARD_WORD;
use super::{Instructions, Program};
use crate::{ProgramError, Result};

/// Keeps a stream within a few MiB.
const MAX_TASKS: u64 = 1 << 15;
/// The packet id, route and bus attributes that AMD's compilers use.
const CONTROLLER: u8 = 15;
const TOKEN_RULE: PacketRule = PacketRule::exact(CONTROLLER, 5, 3);
const AXI: Axi = Axi { cache: 2, ..Axi::burst(16) };
/// The first descriptor's second word, which holds the low bits of its address, and the distance
/// to the next descriptor's.
const ADDRESS_WORD: (u32, u32) = (0x1_D004, 0x20);

/// A stream counts columns from the design's first, so all of them must have shim DMA.
pub(crate) const TILES: &Description = Description::NPU2;

pub(crate) type Tiles = Array<&'static Description, Recorder<Vec<u8>>>;

/// Bytes for a stream to store in a tile's data memory before its transfers start.
///
/// No wait is needed first: a stream that we write ends only once every kernel with a
/// [`Pace`] has finished the job's firings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TileWrite {
    /// In the array's own columns.
    pub tile: TileId,
    /// Where in its data memory.
    pub offset: Bytes,
    /// Any number, at any alignment.
    pub bytes: Vec<u8>,
}

/// One shim channel's share of the stream.
struct ChannelTasks {
    /// Each with the argument that it is for.
    pieces: std::vec::IntoIter<(u32, Piece)>,
    /// If its graph has a schedule: its component, and when each piece that is not over ends.
    ends: Option<(usize, VecDeque<Moment>)>,
    running: u8,
    pushed: u64,
    bytes_pushed: u64,
    bytes: u64,
}

impl Program {
    /// The instruction stream for one job on an NPU of `chip`, to save beside
    /// [`to_pdi`](Self::to_pdi). Its buffers are `transfers` in order, each through the port of that
    /// name. `Design::submit` makes the same stream by itself.
    pub fn instructions(
        &self,
        chip: &'static Description,
        transfers: &[(&str, Pattern)],
    ) -> Result<Instructions> {
        self.instructions_by_buffer(chip, &Vec::from_iter(transfers.chunks(1)))
    }

    /// As [`instructions`](Self::instructions), where several ports share a buffer. Each of
    /// `buffers` has the transfers that go through it.
    pub fn instructions_by_buffer(
        &self,
        chip: &'static Description,
        buffers: &[&[(&str, Pattern)]],
    ) -> Result<Instructions> {
        let config = self.place(chip)?;
        let resolve = |(name, pattern): &'_ (&str, Pattern)| {
            config.port(name, None).map(|port| (port.col, port.channel, pattern.clone()))
        };
        let transfers: Vec<_> =
            buffers.iter().copied().flatten().map(resolve).collect::<Result<_, _>>()?;
        config.check_rounds(&transfers)?;
        let arguments = (0..).zip(buffers).flat_map(|(n, own)| own.iter().map(move |_| n));
        config.stream(&Switches::of(&config), &[], (arguments, transfers), &[])
    }
}

impl Config {
    /// Each transfer is a column of this design, a channel there, and the order of its buffer.
    ///
    /// A stream can wait for only one channel at a time. Within a graph it waits for the task that
    /// ends first by the graph's schedule, so it cannot stall. Otherwise it waits for the channel
    /// that has been given the smallest share of its data, which suits steady rates. `ahead` has
    /// the bytes by which earlier jobs have taken any channel further than the rest of its graph.
    ///
    /// The stream makes `writes` first. It assumes that the kernels' counters and gates are at
    /// zero, and leaves them so, which lets it run any number of times. It does not end while the
    /// guard of a stack is gone.
    pub fn instructions(
        &self,
        switches: &Switches,
        writes: &[TileWrite],
        transfers: Vec<(Col, ChannelId, Pattern)>,
        ahead: &[(Col, ChannelId, u64)],
    ) -> Result<Instructions> {
        self.stream(switches, writes, (0.., transfers), ahead)
    }

    /// The same, with the number of each transfer's buffer.
    fn stream(
        &self,
        switches: &Switches,
        writes: &[TileWrite],
        (arguments, transfers): (impl Iterator<Item = u32>, Vec<(Col, ChannelId, Pattern)>),
        ahead: &[(Col, ChannelId, u64)],
    ) -> Result<Instructions> {
        let recorder = Recorder::new(Vec::new(), Version::Original, self.stream_target()?);
        let (tiles, firings) = (Array::new(TILES, recorder), self.firings(&transfers)?);
        let mut channels = self.channels(arguments.zip(transfers), ahead)?;
        self.store(&tiles, writes)?;
        for &(pace, count) in &firings {
            let Some(gate) = &pace.gate else { continue };
            self.store_word(&tiles, gate.limit, count)?;
            tiles.tile(self.relative(gate.lock.0))?.lock(gate.lock.1)?.set_value(1)?;
        }
        self.route_tokens(&tiles, switches, channels.keys().copied())?;
        // Each task takes hundreds of cycles to start, and the array can begin once every input has one.
        let inputs = channels.iter_mut().filter(|((_, it), _)| it.direction == Direction::Mm2s);
        for (&(col, channel), queue) in inputs {
            queue.fill(&tiles, col, channel, 1)?;
        }
        loop {
            for (&(col, channel), queue) in &mut channels {
                queue.fill(&tiles, col, channel, ChannelId::SHIM_SLOTS)?;
            }
            let Some((col, channel)) = retire_next(&mut channels) else { break };
            let (tile, direction) = (TileId::shim(col), channel.direction);
            let sync = TokenSync { tile, columns: 1, rows: 1, direction, channel: channel.index };
            tiles.bus().push::<&[u8]>(Op::Sync(sync))?;
        }
        for &(pace, count) in &firings {
            self.await_word(&tiles, pace.counter, count)?;
            // The limit goes first, so that the gate never looks open.
            pace.gate.iter().try_for_each(|gate| self.store_word(&tiles, gate.limit, 0))?;
            self.store_word(&tiles, pace.counter, 0)?;
        }
        for stack in self.guarded_stacks() {
            let guard = (stack.tile, Bytes(stack.offset.0 + stack.size.0 - 4));
            self.await_word(&tiles, guard, u32::from_le_bytes(GUARD_WORD))?;
        }
        let header = tiles.bus().header();
        Ok(Instructions::new(&tiles.into_bus().finish()?, header))
    }

    fn stream_target(&self) -> Result<Target> {
        let target = self.chip.is_npu().then(|| Target::of(self.chip)).ok_or_else(|| {
            ProgramError::Unsupported(format!("{} runs no instruction streams", self.chip))
        })?;
        Ok(target.with_columns(self.columns.len() as u8))
    }

    /// A tile as a stream numbers it.
    pub(crate) fn relative(&self, tile: TileId) -> TileId {
        TileId::new(Col(tile.col.0.wrapping_sub(self.columns.start)), tile.row)
    }

    pub(crate) fn store(&self, tiles: &Tiles, writes: &[TileWrite]) -> Result<()> {
        writes.iter().try_for_each(|TileWrite { tile, offset, bytes }| {
            Ok(tiles.tile(self.relative(*tile))?.data_memory()?.write(*offset, bytes)?)
        })
    }

    fn store_word(&self, tiles: &Tiles, (tile, offset): (TileId, Bytes), value: u32) -> Result<()> {
        Ok(tiles.tile(self.relative(tile))?.data_memory()?.write_word(offset, value)?)
    }

    fn await_word(&self, tiles: &Tiles, (tile, offset): (TileId, Bytes), value: u32) -> Result<()> {
        let address = TILES.address(self.relative(tile), offset.0 as u32).unwrap_or_default();
        Ok(tiles.bus().poll(address, u32::MAX, value, &mut NoWait)?)
    }

    /// The bytes that `transfers` move through the port called `name`, and those of one round.
    fn share(&self, name: &str, transfers: &[(Col, ChannelId, Pattern)]) -> Option<(u64, u64)> {
        let port = self.ports.iter().find(|port| port.name() == name)?;
        let own = transfers.iter().filter(|it| (it.0, it.1) == (port.col, port.channel));
        Some((own.fold(0u64, |sum, it| sum.saturating_add(it.2.size().0)), port.object_size()?.0))
    }

    /// Refuses transfers that would leave data in a graph for the next job.
    fn check_rounds(&self, transfers: &[(Col, ChannelId, Pattern)]) -> Result<()> {
        for component in self.dataflow.iter().flat_map(|it| &it.components) {
            let outputs = || component.outputs.iter().map(|(name, _)| name);
            let share = |name: &String| self.share(name, transfers).filter(|it| it.1 != 0);
            let received = outputs().filter_map(share).map(|(bytes, round)| bytes / round).min();
            for name in component.inputs.iter().chain(outputs()) {
                let Some((bytes, round)) = share(name) else { continue };
                let fitting = received.unwrap_or(bytes / round) * round;
                if bytes > fitting {
                    let cause = format!(
                        "it moves {bytes} bytes, but the outputs' whole rounds need {fitting}"
                    );
                    return Err(ProgramError::Mismatch { name: name.clone(), cause });
                }
            }
        }
        Ok(())
    }

    /// How often `transfers` fire each kernel that counts its firings, where they do at all.
    fn firings(&self, transfers: &[(Col, ChannelId, Pattern)]) -> Result<Vec<(&Pace, u32)>> {
        let rounds_at = |name: &String| {
            self.share(name, transfers).and_then(|(bytes, round)| bytes.checked_div(round))
        };
        let mut firings = Vec::new();
        for component in self.dataflow.iter().flat_map(|it| &it.components) {
            // The longest input counts, so that a job which is short of another never ends.
            let rounds = (component.inputs.iter().filter_map(rounds_at).max())
                .or_else(|| component.outputs.iter().filter_map(|it| rounds_at(&it.0)).max());
            let Some(rounds) = rounds.filter(|&rounds| rounds != 0) else { continue };
            for kernel in &component.kernels {
                let Some(pace) = &kernel.pace else { continue };
                let count = rounds.saturating_mul(pace.firings_per_round);
                let count = i32::try_from(count).map_err(|_| ProgramError::Mismatch {
                    name: kernel.name.clone(),
                    cause: format!("one job can fire it {} times, not {count}", i32::MAX),
                })?;
                firings.push((pace, count as u32));
            }
        }
        Ok(firings)
    }

    fn channels(
        &self,
        transfers: impl Iterator<Item = (u32, (Col, ChannelId, Pattern))>,
        ahead: &[(Col, ChannelId, u64)],
    ) -> Result<BTreeMap<(Col, ChannelId), ChannelTasks>> {
        let (mut pieces, mut count) = (BTreeMap::<_, Vec<(u32, Piece)>>::new(), 0u64);
        for (argument, (col, channel, pattern)) in transfers {
            let tasks =
                pattern.tasks(TILES, TileKind::ShimNoc, Address::External(DeviceAddr(0)))?;
            count = count.saturating_add(tasks.remaining());
            if count > MAX_TASKS {
                return Err(ProgramError::TooManyDescriptors { limit: MAX_TASKS });
            }
            let place = (Col(col.0 - self.columns.start), channel);
            pieces.entry(place).or_default().extend(tasks.map(|piece| (argument, piece)));
        }
        let queue = |(place, pieces): (_, Vec<(u32, Piece)>)| {
            let tasks = ChannelTasks {
                bytes: pieces.iter().map(|(_, piece)| size(piece)).sum(),
                ends: self.ends(place, &pieces, ahead),
                pieces: pieces.into_iter(),
                running: 0,
                pushed: 0,
                bytes_pushed: 0,
            };
            (place, tasks)
        };
        Ok(pieces.into_iter().map(queue).collect())
    }

    /// The component of a channel, and when its schedule has each of `pieces` end.
    fn ends(
        &self,
        (col, channel): (Col, ChannelId),
        pieces: &[(u32, Piece)],
        ahead: &[(Col, ChannelId, u64)],
    ) -> Option<(usize, VecDeque<Moment>)> {
        let place = (Col(col.0 + self.columns.start), channel);
        let port = self.ports.iter().find(|port| (port.col, port.channel) == place)?;
        let mut components = self.dataflow.as_ref()?.components.iter().enumerate();
        let (component, turns) = components.find_map(|(index, component)| {
            Some((index, component.schedule.iter().find(|turns| turns.port == port.name)?))
        })?;
        let start = ahead.iter().find(|it| (it.0, it.1) == place).map_or(0, |it| it.2);
        let (clock, mut moved) = (turns.clock(), start);
        let end = |(_, piece): &(u32, Piece)| {
            moved += size(piece);
            clock(moved - 1)
        };
        Some((component, pieces.iter().map(end).collect()))
    }

    /// Sends the channels' task-complete tokens south to the firmware, unless the design does.
    fn route_tokens(
        &self,
        tiles: &Tiles,
        switches: &Switches,
        channels: impl Iterator<Item = (Col, ChannelId)>,
    ) -> Result<()> {
        let (control, mut last) = (tile::Port::control(0), None);
        for (col, channel) in channels {
            let shim = tiles.tile(TileId::shim(col))?;
            let mut config = ChannelConfig::default();
            config.controller_id = CONTROLLER;
            shim.channel(channel)?.configure(config)?;
            let source = End { tile: TileId::shim(Col(col.0 + self.columns.start)), port: control };
            if last.replace(col) != Some(col) && switches.walk(source, CONTROLLER).sinks.is_empty()
            {
                let PacketRule { arbiter, select, .. } = TOKEN_RULE;
                let master = PacketMaster { arbiter, select_mask: 1 << select, drop_header: false };
                shim.switch().enable_packet_master(tile::Port::south(0), master)?;
                shim.switch().set_rule(control, 0, TOKEN_RULE)?;
                shim.switch().enable_packet_slave(control)?;
            }
        }
        Ok(())
    }
}

/// Chooses the task to wait for, and gives its channel.
fn retire_next(
    channels: &mut BTreeMap<(Col, ChannelId), ChannelTasks>,
) -> Option<(Col, ChannelId)> {
    let due = Vec::from_iter(channels.values().filter_map(ChannelTasks::due));
    let is_safe = |queue: &ChannelTasks| {
        let overtakes = |(own, end)| due.iter().any(|&(other, first)| other == own && first < end);
        queue.running > 0 && !queue.due().is_some_and(overtakes)
    };
    let share =
        |queue: &ChannelTasks| (u128::from(queue.bytes_pushed) << 32) / u128::from(queue.bytes);
    let safe = channels.iter_mut().filter(|(_, queue)| is_safe(queue));
    let (&place, queue) = safe.min_by_key(|(_, queue)| share(queue))?;
    queue.running -= 1;
    queue.ends.iter_mut().for_each(|(_, ends)| _ = ends.pop_front());
    Some(place)
}

fn size(piece: &Piece) -> u64 {
    piece.descriptor.length.0 * u64::from(piece.runs)
}

impl ChannelTasks {
    /// Its component, and when its oldest task ends.
    fn due(&self) -> Option<(usize, Moment)> {
        self.ends.as_ref().and_then(|(component, ends)| Some((*component, *ends.front()?)))
    }

    /// Starts pieces until `most` are running.
    fn fill(&mut self, tiles: &Tiles, col: Col, channel: ChannelId, most: u8) -> Result<()> {
        let shim = tiles.tile(TileId::shim(col))?;
        while self.running < most
            && let Some((argument, piece)) = self.pieces.next()
        {
            let slot = channel.shim_slot(self.pushed);
            #[expect(unsafe_code)]
            // SAFETY: this only records. The patch below replaces the address before the task
            // starts, and a launch checks each buffer against how far the stream reaches.
            unsafe { shim.slot(slot)?.write_external(&piece.descriptor.with_axi(AXI)) }?;
            let word = ADDRESS_WORD.0 + ADDRESS_WORD.1 * u32::from(slot);
            let address = TILES.address(shim.id(), word).unwrap_or_default();
            let aperture = if (argument as usize) < TRANSLATED_BUFFERS { 0 } else { APERTURE };
            let offset = Bytes(aperture + piece.descriptor.address.raw());
            tiles.bus().push::<&[u8]>(Op::Patch { address, argument, offset })?;
            shim.channel(channel)?.push_unchecked(piece.task(slot).with_token())?;
            self.running += 1;
            self.pushed += 1;
            self.bytes_pushed += size(&piece);
        }
        Ok(())
    }
}
