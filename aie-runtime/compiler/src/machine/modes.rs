//! Sets the control registers that operations rely on, outside of loops where that can be.

use std::collections::BTreeMap;

use super::{Arg, Function, Inst, Kind};

type Modes = BTreeMap<&'static str, i32>;

/// What a control register holds after a reset, which is what other compilers' code expects.
fn reset_value(register: &str) -> i32 {
    register.ends_with("sign1").into()
}

/// For each register that `code` relies on, its value if that is always the same.
fn needs(code: &[Inst]) -> BTreeMap<&'static str, Option<i32>> {
    let mut needs = BTreeMap::new();
    for &(register, value) in code.iter().flat_map(|inst| &inst.modes) {
        let need = needs.entry(register).or_insert(Some(value));
        *need = need.filter(|&it| it == value);
    }
    needs
}

pub(crate) fn set_modes(function: &mut Function) {
    let constants = function.target.description.constants;
    let set = |register, value| {
        Inst::new(constants).writes("d", Arg::Named(register)).reads("a", Arg::Number(value))
    };
    let mut regions = function.loops();
    let old = std::mem::take(&mut function.code);
    // The first instruction stands for the caller.
    regions.push(1..old.len());
    // What is known, and of that what holds until the end of each open region.
    let (mut known, mut open) = (Modes::new(), Vec::<(usize, Modes)>::new());
    let code = &mut function.code;
    for (at, inst) in old.iter().enumerate() {
        open.retain(|(end, _)| at <= *end);
        for region in regions.iter().rev().filter(|region| region.start == at) {
            let mut fixed = known.clone();
            for (register, value) in needs(&old[region.clone()]) {
                fixed.remove(register);
                let Some(value) = value else { continue };
                fixed.insert(register, value);
                if known.insert(register, value) != Some(value) {
                    code.push(set(register, value).at(inst.line));
                }
            }
            open.push((region.end, fixed));
        }
        if matches!(inst.kind, Kind::Label(_) | Kind::Repeat { .. }) {
            known = open.last().map(|(_, fixed)| fixed.clone()).unwrap_or_default();
        }
        for &(register, value) in &inst.modes {
            if known.insert(register, value) != Some(value) {
                code.push(set(register, value).at(inst.line));
            }
        }
        code.push(inst.clone());
    }
    for (register, value) in needs(&old) {
        if value != Some(reset_value(register)) {
            code.push(set(register, reset_value(register)));
        }
    }
}
