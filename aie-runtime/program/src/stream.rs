//! Writing the instruction stream that makes an NPU run transfers through a design's ports.

use std::collections::BTreeMap;

use aie_hal::pattern::{Pattern, Piece};
use aie_hal::tile::{
    self, Address, Array, Axi, ChannelConfig, ChannelId, Description, PacketMaster, PacketRule,
    TileKind,
};
use aie_hal::txn::{Op, Recorder, Target, TokenSync, Version};
use aie_hal::{Bytes, Col, DeviceAddr, TileId};

use super::config::Config;
use super::routes::{End, Switches};
use super::{Instructions, Program};
use crate::{ProgramError, Result};

/// Keeps a stream within a few MiB.
const MOST_TASKS: u64 = 1 << 15;
/// The packet id, route and bus attributes that AMD's compilers use.
const CONTROLLER: u8 = 15;
const TOKEN_RULE: PacketRule = PacketRule::exact(CONTROLLER, 5, 3);
const AXI: Axi = Axi { cache: 2, ..Axi::burst(16) };
/// The first descriptor's second word, which holds the low bits of its address, and the distance
/// to the next descriptor's.
const ADDRESS_WORD: (u32, u32) = (0x1_D004, 0x20);

/// A stream counts columns from the design's first, so all of them must have shim DMA.
const TILES: &Description = Description::NPU2;

type Tiles = Array<&'static Description, Recorder<Vec<u8>>>;

/// One shim channel's share of the stream.
struct Lane {
    /// Each with the argument that it is for.
    pieces: std::vec::IntoIter<(u32, Piece)>,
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
        let config = self.place(chip)?;
        let resolve = |(name, pattern): &'_ (&str, Pattern)| {
            config.port(name, None).map(|port| (port.col, port.channel, pattern.clone()))
        };
        let transfers = transfers.iter().map(resolve).collect::<Result<_, _>>()?;
        config.instructions(&Switches::of(&config), transfers)
    }
}

impl Config {
    /// Each transfer is a column of this design, a channel there, and the order of its buffer.
    ///
    /// A stream can wait for only one channel at a time. When queues are full it waits for the one
    /// that has been given the smallest share of its data, which suits any design whose ports
    /// advance at steady rates.
    pub fn instructions(
        &self,
        switches: &Switches,
        transfers: Vec<(Col, ChannelId, Pattern)>,
    ) -> Result<Instructions> {
        let target = self.chip.is_npu().then(|| Target::of(self.chip)).ok_or_else(|| {
            ProgramError::Unsupported(format!("{} runs no instruction streams", self.chip))
        })?;
        let recorder = Recorder::new(
            Vec::new(),
            Version::Original,
            target.with_columns(self.columns.len() as u8),
        );
        let (tiles, mut lanes) = (Array::new(TILES, recorder), self.lanes(transfers)?);
        self.route_tokens(&tiles, switches, lanes.keys().copied())?;
        loop {
            for (&(col, channel), lane) in &mut lanes {
                lane.fill(&tiles, col, channel)?;
            }
            let urgency =
                |lane: &Lane| (u128::from(lane.bytes_pushed) << 32) / u128::from(lane.bytes);
            let waiting = lanes.iter_mut().filter(|(_, lane)| lane.running > 0);
            let Some((&(col, channel), lane)) = waiting.min_by_key(|(_, lane)| urgency(lane))
            else {
                break;
            };
            lane.running -= 1;
            let (tile, direction) = (TileId::shim(col), channel.direction);
            let sync = TokenSync { tile, columns: 1, rows: 1, direction, channel: channel.index };
            tiles.bus().push::<&[u8]>(Op::Sync(sync))?;
        }
        let header = tiles.bus().header();
        Ok(Instructions::new(&tiles.into_bus().finish()?, header))
    }

    fn lanes(
        &self,
        transfers: Vec<(Col, ChannelId, Pattern)>,
    ) -> Result<BTreeMap<(Col, ChannelId), Lane>> {
        let (mut pieces, mut count) = (BTreeMap::<_, Vec<(u32, Piece)>>::new(), 0u64);
        for (argument, (col, channel, pattern)) in (0..).zip(transfers) {
            let tasks =
                pattern.tasks(TILES, TileKind::ShimNoc, Address::External(DeviceAddr(0)))?;
            count = count.saturating_add(tasks.remaining());
            if count > MOST_TASKS {
                return Err(ProgramError::TooManyDescriptors { limit: MOST_TASKS });
            }
            let place = (Col(col.0 - self.columns.start), channel);
            pieces.entry(place).or_default().extend(tasks.map(|piece| (argument, piece)));
        }
        let lane = |pieces: Vec<(u32, Piece)>| Lane {
            bytes: pieces.iter().map(|(_, piece)| size(piece)).sum(),
            pieces: pieces.into_iter(),
            running: 0,
            pushed: 0,
            bytes_pushed: 0,
        };
        Ok(pieces.into_iter().map(|(place, pieces)| (place, lane(pieces))).collect())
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

fn size(piece: &Piece) -> u64 {
    piece.descriptor.length.0 * u64::from(piece.runs)
}

impl Lane {
    /// Starts as many pieces as there are descriptors free.
    fn fill(&mut self, tiles: &Tiles, col: Col, channel: ChannelId) -> Result<()> {
        let shim = tiles.tile(TileId::shim(col))?;
        while self.running < ChannelId::SHIM_SLOTS
            && let Some((argument, piece)) = self.pieces.next()
        {
            let slot = channel.shim_slot(self.pushed);
            #[expect(unsafe_code)]
            // SAFETY: this only records. The patch below replaces the address before the task
            // starts, and a launch checks each buffer against how far the stream reaches.
            unsafe { shim.slot(slot)?.write_external(&piece.descriptor.with_axi(AXI)) }?;
            let word = ADDRESS_WORD.0 + ADDRESS_WORD.1 * u32::from(slot);
            let address = TILES.address(shim.id(), word).unwrap_or_default();
            let offset = Bytes(piece.descriptor.address.raw());
            tiles.bus().push::<&[u8]>(Op::Patch { address, argument, offset })?;
            shim.channel(channel)?.push_unchecked(piece.task(slot).with_token())?;
            self.running += 1;
            self.pushed += 1;
            self.bytes_pushed += size(&piece);
        }
        Ok(())
    }
}
