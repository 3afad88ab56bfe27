//! What each packet does.

pub(crate) mod barrier;
pub(crate) mod bulk;
pub(crate) mod cancel;
mod info;
pub(crate) mod load;
pub(crate) mod lock;
pub(crate) mod observer;
mod reset;
pub(crate) mod storage;
pub(crate) mod transaction;
pub(crate) mod user;

use aie_hal::Bytes;
use aie_hal::aql::command::{
    Airbin, BuildId, Cancel, CheckGuards, Command, Configure, CopyBytes, CopyPlanned,
    FIRST_USER_FUNCTION, Fill, GetCapabilities, GetInfo, Hello, InitializeDevice,
    InitializeSegment, Lock, NdMemcpy, Progress, ReadRegister, ReserveChannel, SetHeap, SetTiming,
    StopChannel, StorageBatch, Transaction, Translate, WriteRegister,
};
use aie_hal::aql::{AgentDispatch, Decoded, Packet, PacketType, Status};
use aie_hal::bus::{Bus, ReadBus};

use crate::heap::Heap;
use crate::queue::Ticket;
use crate::shared::slot;
use crate::task::{Context, Running, Task};
use crate::{Board, Event, array};

/// The first function that the vendor's firmware lacks.
const FIRST_OF_OURS: u16 = 0x200;

/// How a packet that was not refused began.
#[repr(u32)]
pub(crate) enum Started {
    /// It has done its work, and is to be completed.
    Done,
    /// A DMA channel or the table of checks has its ticket, and later packets may start.
    Pending,
    /// It holds up its queue, and goes on in turns.
    Running,
}

/// The function that a packet calls, if it is an agent dispatch.
pub(crate) fn of(packet: Packet) -> Option<u16> {
    let is_call = packet.header().packet_type() == Some(PacketType::AgentDispatch);
    is_call.then_some((packet.0[0] >> 16) as u16)
}

/// Unlike [`Packet::decode`], this leaves the packet in registers.
#[inline(always)]
fn operands<C: Command>(Packet([_, _, a, b, c, d, ..]): Packet) -> Result<C, Status> {
    C::decode(&AgentDispatch::new(C::FUNCTION, [a, b, c, d]))
}

/// Runs or starts any packet that takes a signal. One that goes on in turns is put in `running`.
#[inline(always)]
pub(crate) fn start(
    cx: &mut Context<'_, impl Board>,
    packet: Packet,
    running: &mut Option<Running>,
) -> Result<Started, Status> {
    match of(packet) {
        Some(Translate::FUNCTION) => {
            let Translate { address } = operands(packet)?;
            cx.reply(cx.heap.locate(cx.board, address, Bytes(1))?.0);
            Ok(Started::Done)
        }
        Some(NdMemcpy::FUNCTION) => {
            let (transfers, queues) = (&mut cx.state.transfers, &mut cx.state.queues);
            transfers.submit(cx.board, queues, &cx.heap, cx.ticket, operands(packet)?)?;
            Ok(Started::Pending)
        }
        _ => start_other(cx.reborrow(), packet, running),
    }
}

#[inline(never)]
fn start_other(
    mut cx: Context<'_, impl Board>,
    packet: Packet,
    running: &mut Option<Running>,
) -> Result<Started, Status> {
    let (cx, packet) = (&mut cx, packet.decode());
    let task = match packet {
        Decoded::BarrierAnd(barrier) | Decoded::BarrierOr(barrier) => {
            let needs_all = matches!(packet, Decoded::BarrierAnd(_));
            Task::Barrier(barrier::Wait::start(cx, &barrier, needs_all)?)
        }
        Decoded::AgentDispatch(call) if call.function < FIRST_OF_OURS || !cx.board.is_stock() => {
            if call.function == CheckGuards::FUNCTION {
                let check = CheckGuards::decode(&call)?;
                cx.state.checks.submit(cx.board, &cx.heap, cx.ticket, check)?;
                return Ok(Started::Pending);
            }
            match start_task(cx, &call)? {
                Some(task) => task,
                None => return run_at_once(cx, &call).map(|()| Started::Done),
            }
        }
        _ => return Err(Status::UNSUPPORTED),
    };
    *running = Some(Running { task, ticket: cx.ticket, heap: cx.heap });
    Ok(Started::Running)
}

/// Checks the operands of a long-running function; `None` if `call` is not one.
fn start_task(
    cx: &mut Context<'_, impl Board>,
    call: &AgentDispatch,
) -> Result<Option<Task>, Status> {
    Ok(Some(match call.function {
        Lock::FUNCTION => Task::Lock(lock::Locking::start(cx, Lock::decode(call)?)?),
        Configure::FUNCTION => {
            Task::Load(load::Load::configure(cx.board, Configure::decode(call)?)?)
        }
        Airbin::FUNCTION => Task::Load(load::Load::airbin(Airbin::decode(call)?)),
        Transaction::FUNCTION => {
            Task::Transaction(transaction::Replay::start(cx, Transaction::decode(call)?)?)
        }
        Cancel::FUNCTION => Task::Cancel(cancel::Cancelling::start(cx, Cancel::decode(call)?)?),
        Fill::FUNCTION => Task::Bulk(bulk::Bulk::fill(cx, Fill::decode(call)?)?),
        CopyBytes::FUNCTION => Task::Bulk(bulk::Bulk::copy(cx, CopyBytes::decode(call)?)?),
        CopyPlanned::FUNCTION => Task::Bulk(bulk::Bulk::planned(cx, CopyPlanned::decode(call)?)?),
        StorageBatch::FUNCTION => {
            Task::Storage(storage::Feeding::start(cx, StorageBatch::decode(call)?)?)
        }
        FIRST_USER_FUNCTION.. => Task::User(user::UserCall::start(cx, call)),
        _ => return Ok(None),
    }))
}

fn run_at_once(cx: &mut Context<'_, impl Board>, call: &AgentDispatch) -> Result<(), Status> {
    match call.function {
        InitializeDevice::FUNCTION => reset::device(cx)?,
        InitializeSegment::FUNCTION => reset::segment(cx, InitializeSegment::decode(call)?)?,
        Hello::FUNCTION => cx.board.log(Event::Hello(Hello::decode(call)?.value)),
        GetCapabilities::FUNCTION => info::capabilities(cx, GetCapabilities::decode(call)?)?,
        GetInfo::FUNCTION => info::attribute(cx, GetInfo::decode(call)?, call.return_value),
        BuildId::FUNCTION => info::build_id(cx),
        Progress::FUNCTION => {
            let owed = cx.state.transfers.owed(cx.board, Progress::decode(call)?.channel)?;
            cx.reply(owed.words.0);
            cx.ticket.store(cx.board, slot::arg(1), owed.exact.into());
        }
        StopChannel::FUNCTION => {
            let StopChannel { channel } = StopChannel::decode(call)?;
            cx.state.transfers.stop_channel(cx.board, &mut cx.state.queues, channel)?;
        }
        ReserveChannel::FUNCTION => {
            let is_ready = cx.state.transfers.reserve(cx.board, ReserveChannel::decode(call)?)?;
            cx.reply(is_ready.into());
        }
        SetTiming::FUNCTION => {
            cx.state.queues[cx.ticket.queue].timing = SetTiming::decode(call)?.on;
            cx.reply(cx.board.ticks_per_second());
        }
        // `moved_heap` checked it, and its signal has since been found in the new heap.
        SetHeap::FUNCTION => cx.state.heaps[cx.ticket.queue.heap_owner().index()] = cx.heap,
        _ => return Err(Status::UNSUPPORTED),
    }
    Ok(())
}

/// Runs either register packet.
#[inline(never)]
pub(crate) fn register(board: &impl Board, ticket: &Ticket, packet: Packet) -> Result<(), Status> {
    let WriteRegister { address, value } = operands(packet)?;
    array::place(board, address.0.into(), 4, 0)?;
    if of(packet) == Some(ReadRegister::FUNCTION) {
        let value = board.array().read(address)?;
        ticket.store(board, slot::arg(2), value.into());
        Ok(())
    } else {
        board.array().write(address, value).map_err(Status::from)
    }
}

/// The heap that a SET_HEAP packet makes of `heap`.
#[inline(always)]
pub(crate) fn moved_heap(
    board: &impl Board,
    mut heap: Heap,
    packet: Packet,
) -> Result<Heap, Status> {
    let SetHeap { base, size } = operands(packet)?;
    heap.move_to(board, base, size).map(|()| heap)
}
