//! The end: a panic or a fault is logged and left in BRAM, where the host finds it.

#![allow(unsafe_code)]

use core::fmt::{self, Write};
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aarch64_cpu::registers::{ELR_EL3, ESR_EL3, FAR_EL3, Readable};
use aie_hal::aql::bram::{self, csr};
use aie_hal::mem::fence;

use crate::log;
use crate::map::{self, LAYOUT};

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    match info.location() {
        Some(location) => stop(format_args!("panicked at {location}: {}", info.message())),
        None => stop(format_args!("panicked: {}", info.message())),
    }
}

#[defmt::panic_handler]
fn logged_panic() -> ! {
    stop(format_args!("panicked; the log says where"))
}

/// Where every exception vector leads. `kind` is its place in a group of four.
pub(crate) extern "C" fn fault(kind: u64) -> ! {
    let (code, syndrome) = (ELR_EL3.get(), ESR_EL3.get());
    match (kind, syndrome >> 26 & 0x3F) {
        (0, 0x21 | 0x25) => {
            let cause = match syndrome & 0x3F {
                0x04..=0x07 => "unmapped address",
                0x0C..=0x0F => "forbidden access to",
                0x10 => "no answer from",
                0x21 => "misaligned access to",
                _ => "failed access to",
            };
            let address = FAR_EL3.get();
            stop(format_args!("fault at {code:#x}: {cause} {address:#x} (ESR {syndrome:#x})"))
        }
        (0, _) => stop(format_args!("fault at {code:#x} (ESR {syndrome:#x})")),
        (3, _) => stop(format_args!("bus error before {code:#x} (ESR {syndrome:#x})")),
        _ => stop(format_args!("unexpected interrupt at {code:#x}")),
    }
}

/// As much of a message as the record holds.
struct Text(heapless::String<{ csr::STOPPED_TEXT_BYTES }>);

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| self.0.push(c)).map_err(|_| fmt::Error)
    }
}

pub(crate) fn stop(reason: fmt::Arguments<'_>) -> ! {
    static STOPPING: AtomicBool = AtomicBool::new(false);
    // A second stop comes from reporting the first, which may be about the BRAM itself.
    if !STOPPING.load(Relaxed) {
        STOPPING.store(true, Relaxed);
        let mut text = Text(heapless::String::new());
        let _ = text.write_fmt(reason);
        defmt::error!("firmware stopped: {=str}", text.0);

        let mut record = [0; csr::STOPPED_TEXT_BYTES];
        record.iter_mut().zip(text.0.bytes()).for_each(|(place, byte)| *place = byte);
        // SAFETY: it is in the map.
        let bram = unsafe { map::view(map::block(LAYOUT.queues, bram::SIZE)) };
        if bram.write(csr::STOPPED_TEXT, &record).is_ok() {
            fence();
            let _ = bram.store(csr::STOPPED, csr::STOPPED_MARK);
        }
    }
    log::flush();
    loop {
        aarch64_cpu::asm::wfi();
    }
}
