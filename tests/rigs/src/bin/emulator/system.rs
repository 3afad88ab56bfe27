//! The system registers, caches and exceptions of a Cortex-A72, where the emulator lacks them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use unicorn_engine::{Arm64Insn, RegisterARM64, RegisterARM64CP};

use crate::machine::{Core, fail};

/// op0, op1, CRn, CRm and op2.
type Name = [u32; 5];

const CNTPCT_EL0: Name = [3, 3, 14, 0, 1];
const CPUECTLR_EL1: Name = [3, 1, 15, 2, 1];
const DC_ISW: Name = [1, 0, 7, 6, 2];
const ELR_EL3: Name = [3, 6, 4, 0, 1];
const ESR_EL3: Name = [3, 6, 5, 2, 0];
const FAR_EL3: Name = [3, 6, 6, 0, 0];
const SCR_EL3: Name = [3, 6, 1, 1, 0];
const SCTLR_EL3: Name = [3, 6, 1, 0, 0];
const SPSR_EL3: Name = [3, 6, 4, 0, 0];
const VBAR_EL3: Name = [3, 6, 12, 0, 0];

/// EL3 on its own stack pointer, with every exception masked.
const MASKED_EL3: u64 = 0x3CD;
/// The sets, and the bits of the way's number, of a Versal's 32 KiB and 1 MiB caches.
const DATA_CACHES: [(u64, u32); 2] = [(256, 1), (1024, 4)];

fn name(register: &RegisterARM64CP) -> Name {
    [register.op0, register.op1, register.crn, register.crm, register.op2]
}

fn register([op0, op1, crn, crm, op2]: Name, val: u64) -> RegisterARM64CP {
    RegisterARM64CP { op0, op1, crn, crm, op2, val }
}

/// Puts the core in the state that a debugger's reset leaves it in. That spares the caches, so the
/// image fails if it turns them on before it has invalidated every line.
pub(crate) fn reset(core: &mut Core<'static>) -> Result<()> {
    const LOWER_LEVELS_ARE_AARCH64: u64 = 1 << 10;
    const DATA_CACHE_ON: u64 = 1 << 2;
    core.reg_write(RegisterARM64::PSTATE, MASKED_EL3)?;
    core.reg_write_arm64_coproc(&register(SCR_EL3, LOWER_LEVELS_ARE_AARCH64))?;

    let lines = (0..).zip(DATA_CACHES).flat_map(|(level, (sets, way_bits))| {
        let line = move |way: u64, set: u64| way << (32 - way_bits) | set << 6 | level << 1;
        (0..1 << way_bits).flat_map(move |way| (0..sets).map(move |set| line(way, set)))
    });
    let stale = Rc::new(RefCell::new(lines.collect::<HashSet<u64>>()));
    let left = stale.clone();
    core.add_insn_sys_hook_arm64(Arm64Insn::UC_ARM64_INS_SYS, 1, 0, move |_, _, operation| {
        if name(operation) == DC_ISW {
            stale.borrow_mut().remove(&operation.val);
        }
        false
    })?;
    core.add_insn_sys_hook_arm64(Arm64Insn::UC_ARM64_INS_MSR, 1, 0, move |core, _, register| {
        let left = left.borrow().len();
        if name(register) == SCTLR_EL3 && register.val & DATA_CACHE_ON != 0 && left != 0 {
            fail(core, anyhow!("the data cache came on with {left} lines of the last image"));
        }
        name(register) == CPUECTLR_EL1 && skip(core)
    })?;
    Ok(())
}

/// The emulator does not step past a register that it does not know.
fn skip(core: &mut Core<'_>) -> bool {
    core.pc_read().and_then(|at| core.set_pc(at + 4)).is_ok()
}

/// Supplies the timer's count, and the A72's own control register.
pub(crate) fn add_registers(core: &mut Core<'static>) -> Result<()> {
    core.add_insn_sys_hook_arm64(
        Arm64Insn::UC_ARM64_INS_MRS,
        1,
        0,
        |core, to, register| match name(register) {
            CNTPCT_EL0 => core.reg_write(to, core.get_data().peripherals.ticks()).is_ok(),
            CPUECTLR_EL1 => core.reg_write(to, 0).is_ok() && skip(core),
            _ => false,
        },
    )?;
    Ok(())
}

/// Enters the handler for the load from `address` at which the core stands.
pub(crate) fn take_external_abort(core: &mut Core<'_>, address: u64) -> Result<()> {
    const EXTERNAL_DATA_ABORT: u64 = 0x25 << 26 | 1 << 25 | 0x10;
    const SYNCHRONOUS_VECTOR: u64 = 0x200;
    let (at, state) = (core.pc_read()?, core.reg_read(RegisterARM64::PSTATE)?);
    for (name, value) in
        [(ELR_EL3, at), (SPSR_EL3, state), (ESR_EL3, EXTERNAL_DATA_ABORT), (FAR_EL3, address)]
    {
        core.reg_write_arm64_coproc(&register(name, value))?;
    }
    let mut vectors = register(VBAR_EL3, 0);
    core.reg_read_arm64_coproc(&mut vectors)?;
    core.reg_write(RegisterARM64::PSTATE, MASKED_EL3)?;
    Ok(core.set_pc(vectors.val + SYNCHRONOUS_VECTOR)?)
}
