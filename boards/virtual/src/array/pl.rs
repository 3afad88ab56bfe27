//! The two streams that join the array to the DMA in the programmable logic.

use aie_hal::{DeviceAddr, Direction};

use super::channel::{ChannelState, Halt, Phase};
use super::descriptor::Descriptor;
use super::fabric::{Fabric, Unit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PlProgress {
    Busy,
    /// With the words that the last transfer moved.
    Idle(u32),
    /// The transfer found no memory.
    Failed,
    /// The packet was longer than the receive.
    Overrun,
}

impl Fabric {
    pub(crate) fn start_pl(&mut self, direction: Direction, address: DeviceAddr, words: u32) {
        let index = self.pl_channel(direction);
        self.channels[index].state = ChannelState {
            phase: Phase::Move,
            transfer: Descriptor {
                address: address.0,
                words,
                span: words.into(),
                ..Descriptor::default()
            },
            base: address.0,
            ..ChannelState::default()
        };
        self.wake(Unit::Channel(index as u16));
    }

    pub(crate) fn stop_pl(&mut self, direction: Direction) {
        let index = self.pl_channel(direction);
        self.channels[index].state = ChannelState::default();
    }

    pub(crate) fn pl_progress(&self, direction: Direction) -> PlProgress {
        let state = &self.channels[self.pl_channel(direction)].state;
        match state.phase {
            Phase::Idle => PlProgress::Idle(state.moved),
            Phase::Halted(Halt::Overrun) => PlProgress::Overrun,
            Phase::Halted(_) => PlProgress::Failed,
            _ => PlProgress::Busy,
        }
    }
}
