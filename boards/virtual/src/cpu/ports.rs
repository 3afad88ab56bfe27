//! The steps that reach locks, streams, the cascade and events.

use super::machine::Machine;
use super::step::{PortOp, Step, Unknown};
use crate::array::Beat;
use crate::array::engine::{CascadeWord, Ports, Stop};

/// Where an AIE2 core sees the registers of its own tile.
const REGISTER_WINDOW: u32 = 0x8_0000;

/// After a stall nothing has changed, and the step can be tried again.
pub(super) fn perform(
    port: PortOp,
    machine: &mut Machine,
    ports: &mut Ports<'_>,
    step: &Step,
) -> Result<(), Stop> {
    let file = &mut machine.file;
    let [first, second, third] = file.words(step);
    let (lock, value) = (first as u8 % 64, (second as i32).clamp(-64, 63) as i8);
    match port {
        PortOp::Acquire { .. } | PortOp::Release { .. } if third == 0 => {}
        PortOp::Acquire { with_value } => {
            ports.acquire(lock, with_value.then_some(value)).map_err(Stop::Stalled)?;
        }
        PortOp::Release { with_value } => ports.release(lock, with_value.then_some(value)),
        PortOp::Yield => return Err(Stop::Yielded),
        PortOp::Get { blocking } => {
            let (word, status) = match ports.get(first as u8) {
                Ok(beat) => (beat.word, 1 | u32::from(beat.last) << 1),
                Err(stall) if blocking => return Err(Stop::Stalled(stall)),
                Err(_) => (0, 0),
            };
            file.output(step, 0, word);
            file.output(step, 1, status);
        }
        PortOp::Put { blocking } => {
            match ports.put(first as u8, Beat { word: second, last: third & 1 == 1 }) {
                Err(stall) if blocking => return Err(Stop::Stalled(stall)),
                sent => file.output(step, 0, u32::from(sent.is_ok())),
            }
        }
        PortOp::GetCascade if first == 0 => file.output::<CascadeWord>(step, 0, [0; _]),
        PortOp::GetCascade => file.output(step, 0, ports.get_cascade().map_err(Stop::Stalled)?),
        PortOp::PutCascade if first == 0 => {}
        PortOp::PutCascade => ports.put_cascade(&file.input(step, 1)).map_err(Stop::Stalled)?,
        PortOp::ReadRegister | PortOp::WriteRegister => {
            let Some(offset) = first.checked_sub(REGISTER_WINDOW) else {
                return Err(
                    Unknown { what: &"the register address", value: first.into() }.at(step.pc)
                );
            };
            let store = matches!(port, PortOp::WriteRegister).then_some(second);
            let value = machine.reply.take().ok_or(Stop::Access { offset: offset & !3, store })?;
            file.output(step, 0, value);
        }
        PortOp::PacketHeader => {
            file.output(step, 0, ports.packet_header(first as u8 % 32, second as u8));
        }
        PortOp::Event(number) if ports.is_disable_event(number) => return Err(Stop::Disabled),
        PortOp::Event(_) => {}
        PortOp::Counter => {
            let bundles = machine.cycles + u64::from(step.parameter);
            file.output(step, 0, ports.clock().map_or(bundles, |clock| clock.now()));
        }
        PortOp::Guess(guess) => file.guess(guess, step.pc),
    }
    Ok(())
}
