//! The emulated core, wired to the board's memories and peripherals.

#![allow(unsafe_code)]

use aie_hal::aql::bram;
use anyhow::{Context, Error, Result, anyhow, bail};
use unicorn_engine::{Arch, HookType, MemType, Mode, Prot, RegisterARM64, Unicorn};

use crate::image::{Image, Start};
use crate::map::Map;
use crate::memory::Memory;
use crate::peripherals::{PL_DMA, Peripherals};
use crate::system;

/// What the core's hooks share.
pub(crate) struct State {
    pub(crate) peripherals: Peripherals,
    /// The firmware has read the first user queue's doorbell, so it has finished booting.
    pub(crate) polling: bool,
    /// The firmware has stored to shared memory or a register since this was last cleared.
    pub(crate) active: bool,
    /// The address of a load that the bus has answered with an error, which the core has yet to take.
    abort: Option<u64>,
    error: Option<Error>,
}

pub(crate) type Core<'a> = Unicorn<'a, State>;

pub(crate) struct Machine {
    pub(crate) core: Core<'static>,
}

const RETURN_INSTRUCTION: u32 = 0xD65F_03C0;

impl Machine {
    pub(crate) fn new(
        map: &Map,
        image: &Image,
        memory: &Memory,
        peripherals: Peripherals,
    ) -> Result<Self> {
        let state = State { peripherals, polling: false, active: false, abort: None, error: None };
        let mut core = Unicorn::new_with_data(Arch::ARM64, Mode::ARM, state)?;
        for (address, view) in memory.regions(map) {
            let start = std::ptr::with_exposed_provenance_mut(view.address().0 as usize);
            // SAFETY: the view is memory that stays mapped, and no reference points into it.
            unsafe { core.mem_map_ptr(address.0, view.len() as u64, Prot::ALL, start)? };
        }
        map_peripherals(&mut core, map)?;
        system::add_registers(&mut core)?;
        watch(&mut core, map)?;

        for (address, bytes) in &image.segments {
            memory.low_ddr.write(*address as usize, bytes).context("a segment misses low DDR")?;
        }
        match image.start {
            Start::Reset(entry) => {
                system::reset(&mut core)?;
                core.set_pc(entry)?;
            }
            Start::Main { main, stack, disable_cache } => {
                memory.low_ddr.store(disable_cache as usize, RETURN_INSTRUCTION)?;
                core.reg_write(RegisterARM64::CPACR_EL1, 0b11 << 20)?;
                core.reg_write(RegisterARM64::SP, stack)?;
                core.set_pc(main)?;
            }
        }
        Ok(Self { core })
    }

    /// Runs at most `instructions`. It fails at whatever would make a board fault.
    pub(crate) fn run(&mut self, instructions: usize) -> Result<()> {
        let outcome = self.core.emu_start(self.core.pc_read()?, u64::MAX, 0, instructions);
        let at = self.core.pc_read()?;
        if let Some(address) = self.state().abort.take() {
            return system::take_external_abort(&mut self.core, address);
        }
        let outcome = self.state().error.take().map_or(outcome.map_err(Error::from), Err);
        outcome.with_context(|| format!("the firmware faulted near {at:#x}"))
    }

    /// Runs until the firmware polls its queues.
    pub(crate) fn boot(&mut self) -> Result<()> {
        for _ in 0..20_000 {
            self.run(5_000)?;
            if self.state().polling {
                return Ok(());
            }
        }
        bail!("the firmware never polled its queues; it is at {:#x}", self.core.pc_read()?)
    }

    pub(crate) fn state(&mut self) -> &mut State {
        self.core.get_data_mut()
    }
}

pub(crate) fn fail(core: &mut Core<'_>, error: Error) {
    core.get_data_mut().error.get_or_insert(error);
    // It fails only when the core is not running, and hooks are called only when it is.
    let _ = core.emu_stop();
}

fn map_peripherals(core: &mut Core<'static>, map: &Map) -> Result<()> {
    fn word(address: u64, width: usize) -> Result<u64> {
        (width == 4 && address.is_multiple_of(4))
            .then_some(address)
            .with_context(|| format!("a {width}-byte access to the register at {address:#x}"))
    }
    for (address, base, size) in map.blocks() {
        let read = move |core: &mut Core<'_>, offset, width| {
            let peripherals = &mut core.get_data_mut().peripherals;
            let value = word(base + offset, width).and_then(|at| peripherals.read(at));
            value.map_err(|error| fail(core, error)).map_or(0, u64::from)
        };
        let write = move |core: &mut Core<'_>, offset, width, value| {
            let State { peripherals, active, .. } = core.get_data_mut();
            *active = true;
            word(base + offset, width)
                .and_then(|at| peripherals.write(at, value as u32))
                .unwrap_or_else(|error| fail(core, error));
        };
        core.mmio_map(address, size, Some(read), Some(write))?;
    }
    Ok(())
}

fn watch(core: &mut Core<'static>, map: &Map) -> Result<()> {
    let (queues, (dram, dram_bytes)) = (map.bram, map.dram);
    let accesses = HookType::MEM_READ | HookType::MEM_WRITE;
    let last = queues.0 + bram::SIZE as u64 - 1;
    core.add_mem_hook(accesses, queues.0, last, move |core, access, address, width, _| {
        let state = core.get_data_mut();
        state.active |= access == MemType::WRITE;
        state.polling |= access == MemType::READ && address == queues.0 + bram::doorbell(1) as u64;
        // Device memory faults on these, which the emulator by itself lets pass.
        if !address.is_multiple_of(width as u64) {
            fail(core, anyhow!("a misaligned {width}-byte access to BRAM at {address:#x}"));
        }
        true
    })?;

    let last = dram.0 + dram_bytes as u64 - 1;
    core.add_mem_hook(HookType::MEM_WRITE, dram.0, last, |core, _, _, _, _| {
        core.get_data_mut().active = true;
        true
    })?;
    core.add_mem_hook(HookType::MEM_UNMAPPED, 1, 0, |core, access, address, _, _| {
        // That a core recovers from a bus error was never tried on a card, so booting must not
        // depend on it.
        if access == MemType::READ_UNMAPPED && address == PL_DMA && core.get_data().polling {
            core.get_data_mut().abort = Some(address);
        } else {
            fail(core, anyhow!("nothing answers at {address:#x}"));
        }
        false
    })?;
    core.add_intr_hook(|core, number| {
        let name = match number {
            1 => "an undefined instruction",
            3 => "a fetch that the MMU refused",
            4 => "a load or store that the MMU refused",
            _ => "an exception",
        };
        fail(core, anyhow!(name));
    })?;
    Ok(())
}
