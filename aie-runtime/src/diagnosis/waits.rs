//! What a core or a channel is waiting for, from its status register.

use aie_hal::Direction;
use aie_hal::tile::{self, ChannelSnapshot, ChannelStall, Compass, CoreStall, Port};

use super::Remedy;
use super::search::{Party, Search, State};
use aie_program::internal::End;

impl Search<'_> {
    pub(super) fn core(&mut self, state: &tile::Snapshot) -> Option<State> {
        let (tile, core) = (state.tile(), state.core()?);
        let (status, pc) = (core.status, core.program_counter);
        let stream = |index: u8| End { tile, port: Port::core(index) };
        Some(match status.stall {
            _ if status.done => {
                State::Halted("has finished its program; `Design::reload` runs it again".into())
            }
            _ if status.error_halted => State::Halted(format!("was halted by an error at {pc:#x}")),
            _ if status.debug_halted => {
                self.diagnosis.may_need(Remedy::Unknown);
                State::Halted(format!("is halted for debugging at {pc:#x}"))
            }
            _ if !status.enabled || status.in_reset => {
                self.diagnosis.may_need(Remedy::Unknown);
                State::Halted("is not running".into())
            }
            Some(CoreStall::Lock(side)) => {
                let home = self.snapshot.chip.core_window(tile, side)?;
                let others = self.lock_users(home, Party::Core(tile));
                let locks = self.lock_states(home);
                self.diagnosis.may_need(Remedy::Register);
                match others.is_empty() {
                    true => State::Halted(format!(
                        "waits at {pc:#x} for a lock of tile {home} that nothing else uses{locks}"
                    )),
                    false => State::Waits(
                        format!("waits at {pc:#x} for a lock of tile {home}{locks}"),
                        others,
                    ),
                }
            }
            Some(CoreStall::StreamIn(index)) => self.awaits_data(stream(index)),
            Some(CoreStall::StreamOut(index)) => self.awaits_room(stream(index), None),
            Some(stall @ (CoreStall::CascadeIn | CoreStall::CascadeOut)) => {
                // The cascade runs east in odd rows and west in even ones, and climbs at their ends.
                let (sends, chip) = (stall == CoreStall::CascadeOut, self.snapshot.chip);
                let along =
                    if sends == (tile.row.0 % 2 == 1) { Compass::East } else { Compass::West };
                let turn = if sends { Compass::North } else { Compass::South };
                let partner = chip.neighbour(tile, along).or(chip.neighbour(tile, turn));
                State::Waits(
                    format!("waits at {pc:#x} for the cascade"),
                    partner.map(Party::Core).into_iter().collect(),
                )
            }
            _ => State::Computes(format!("is computing, at {pc:#x}")),
        })
    }

    pub(super) fn channel(&mut self, state: &tile::Snapshot, channel: ChannelSnapshot) -> State {
        let (tile, id, status) = (state.tile(), channel.id, channel.status);
        let descriptor = state.descriptor(status.descriptor).filter(|descriptor| descriptor.valid);
        let is_shim = state.kind().is_shim();
        let descriptor = match (status.fault, descriptor) {
            (Some(fault), _) => return State::Halted(format!("has failed: {fault}")),
            _ if status.is_idle() => {
                self.diagnosis.may_need(if is_shim { Remedy::Transfer } else { Remedy::Register });
                return State::Halted(match (is_shim, id.direction) {
                    (true, Direction::Mm2s) => "has sent all that the host gave it".into(),
                    (true, Direction::S2mm) => "has no buffer from the host to receive into".into(),
                    (false, _) => "has no task".into(),
                });
            }
            _ if !channel.enabled || channel.halted => {
                self.diagnosis.may_need(Remedy::Unknown);
                return State::Halted("is disabled or paused".into());
            }
            (None, None) => {
                return State::Halted(format!(
                    "is at descriptor {}, which is not valid",
                    status.descriptor
                ));
            }
            (None, Some(descriptor)) => descriptor,
        };
        let party = Party::Channel(tile, id);
        self.compare_lengths(tile);
        if let (Some(ChannelStall::Acquire), Some(wanted)) = (status.stall, descriptor.acquire) {
            return self.lock(party, status.descriptor, wanted);
        }
        let port = if is_shim { id.shim_port() } else { None }.unwrap_or(Port::dma(id.index));
        let state = match id.direction {
            Direction::Mm2s => {
                self.awaits_room(End { tile, port }, descriptor.packet.map(|it| it.id))
            }
            Direction::S2mm => self.awaits_data(End { tile, port }),
        };
        match state {
            State::Waits(text, others) if !is_shim => {
                self.compare_objects(party, &descriptor, &others);
                State::Waits(text + &self.object(party, &descriptor, &others), others)
            }
            state => state,
        }
    }
}
