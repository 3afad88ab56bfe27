//! The emulated board, for a host in another process.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::image::Image;
use crate::machine::Machine;
use crate::map::Map;
use crate::memory::Memory;
use crate::peripherals::Peripherals;

/// The core and the array take turns, so the firmware does see transfers in progress.
const INSTRUCTIONS_PER_TURN: usize = 2_000;
const ARRAY_STEPS_PER_TURN: usize = 16;

pub(crate) fn run(map: &Map, image: &Image, dir: &Path) -> Result<()> {
    // The lock tells hosts that the board is alive, as that of `aie serve` does.
    let alive = File::create(dir.join("server.lock"))?;
    alive.try_lock()?;
    let memory = Memory::shared(map, dir)?;
    let uart = File::create(dir.join("uart"))?;
    let mut peripherals = Peripherals::new(Some((map.platform)()), Some(uart));
    peripherals.uart_brake = Some(dir.join("uart.hold"));
    let mut machine = Machine::new(map, image, &memory, peripherals)?;
    machine.boot()?;
    println!("ready");

    let regions = memory.regions(map);
    let mut quiet_turns = 0u64;
    loop {
        machine.run(INSTRUCTIONS_PER_TURN)?;
        let state = machine.state();
        let mut active = std::mem::take(&mut state.active);
        if let Some(platform) = &mut state.peripherals.platform {
            active |= (0..ARRAY_STEPS_PER_TURN).take_while(|_| platform.run(&regions)).count() > 0;
            for incident in platform.take_incidents() {
                eprintln!("array: {incident}");
            }
        }
        // The firmware never sleeps, but an idle emulator should leave the processor to the host.
        quiet_turns = if active { 0 } else { quiet_turns + 1 };
        if quiet_turns > 2 {
            std::thread::sleep(Duration::from_micros((quiet_turns * 10).min(1_000)));
        }
    }
}
