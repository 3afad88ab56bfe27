//! `defmt` over the UART. Logging only queues bytes; the packet loop sends what the UART can take.

#![allow(unsafe_code)]

use core::cell::UnsafeCell;

use heapless::Deque;
use volatile_register::{RO, WO};

use crate::map::LAYOUT;

/// A PL011, which the boot loader has set to 115,200 baud.
#[repr(C)]
struct Uart {
    data: WO<u32>,
    _reserved: [RO<u32>; 5],
    flags: RO<u32>,
}

const TRANSMIT_FULL: u32 = 1 << 5;
/// The depth of the UART's own queue, and so the most that one [`pump`] sends.
const FIFO_BYTES: usize = 32;

struct Log {
    encoder: defmt::Encoder,
    queue: Queue,
}

/// Encoded messages that wait for the UART. One that does not fit is dropped whole, and counted.
struct Queue {
    bytes: Deque<u8, 4096>,
    /// How many of the last bytes belong to an unfinished message.
    unfinished: usize,
    overflowed: bool,
    dropped: u32,
}

impl Queue {
    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match self.bytes.push_back(byte) {
                Ok(()) => self.unfinished += 1,
                Err(_) => self.overflowed = true,
            }
        }
    }

    fn drop_unfinished(&mut self) {
        for _ in 0..core::mem::take(&mut self.unfinished) {
            self.bytes.pop_back();
        }
    }
}

struct OneCore(UnsafeCell<Log>);

// SAFETY: the image runs on one core, with interrupts masked.
unsafe impl Sync for OneCore {}

static LOG: OneCore = OneCore(UnsafeCell::new(Log {
    encoder: defmt::Encoder::new(),
    queue: Queue { bytes: Deque::new(), unfinished: 0, overflowed: false, dropped: 0 },
}));

#[inline]
fn with_log<R>(action: impl FnOnce(&mut Log) -> R) -> R {
    // SAFETY: no action in this module logs, and a fault never returns to the action it stopped.
    action(unsafe { &mut *LOG.0.get() })
}

#[defmt::global_logger]
struct Logger;

// SAFETY: no call holds on to the log, so a message that starts inside another one, as a fault's
// may, merely replaces it.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        with_log(|Log { encoder, queue }| {
            if queue.unfinished != 0 {
                queue.drop_unfinished();
                *encoder = defmt::Encoder::new();
            }
            encoder.start_frame(|bytes| queue.push(bytes));
        });
    }

    unsafe fn write(bytes: &[u8]) {
        with_log(|Log { encoder, queue }| encoder.write(bytes, |bytes| queue.push(bytes)));
    }

    unsafe fn release() {
        with_log(|Log { encoder, queue }| {
            encoder.end_frame(|bytes| queue.push(bytes));
            if core::mem::take(&mut queue.overflowed) {
                queue.drop_unfinished();
                queue.dropped = queue.dropped.saturating_add(1);
            }
            queue.unfinished = 0;
        });
    }

    unsafe fn flush() {
        flush();
    }
}

/// Sends as much as the UART takes without waiting.
#[inline]
pub(crate) fn pump() {
    if !is_empty() {
        send();
    }
}

#[inline]
fn is_empty() -> bool {
    with_log(|log| log.queue.bytes.is_empty())
}

#[cold]
fn send() {
    // SAFETY: the block is mapped and only this function uses it.
    let uart = unsafe { &*(LAYOUT.uart as *const Uart) };
    let dropped = with_log(|Log { queue, .. }| {
        for _ in 0..FIFO_BYTES {
            if uart.flags.read() & TRANSMIT_FULL != 0 {
                break;
            }
            let Some(byte) = queue.bytes.pop_front() else { break };
            // SAFETY: the write only sends a byte.
            unsafe { uart.data.write(byte.into()) };
        }
        if queue.bytes.is_empty() { core::mem::take(&mut queue.dropped) } else { 0 }
    });
    if dropped != 0 {
        defmt::warn!("{=u32} messages were dropped: the UART is too slow for them", dropped);
    }
}

/// Sends everything, unless the UART stays full for longer than a full queue should take.
pub(crate) fn flush() {
    // Counted in polls, since a fault may come before the timer runs. Each is a bus round trip.
    for _ in 0..20_000_000 {
        if is_empty() {
            return;
        }
        send();
    }
}
