//! Loaded designs: variables by name, control of the cores, and Rust kernels.

use aie_runtime::hal::tile::{Description, LockState};
use aie_runtime::hal::wait::NoWait;
use aie_runtime::program::{Builder, Module};
use aie_runtime::virtual_board::{Core, Kernel};
use aie_runtime::{Bytes, Col, Device, Error, Program};

use crate::{LONG, assert_says, board, tile};

/// Adds `step` to `count` once, on each of `rows` of column 6.
fn counter(rows: &[u8]) -> Builder {
    let source = "mov.u20 p0, #step\nlda r1, [p0], #4\nlda r2, [p0]\nadd r2, r2, r1\nst r2, [p0]\ndone\n.data\nstep: .word 1\ncount: .word 40";
    let module = Module::assemble("counter", Description::XCVC1902.generation(), source).unwrap();
    let mut builder = Program::builder(Description::XCVC1902);
    for &row in rows {
        builder.module(tile(6, row), &module).unwrap();
    }
    builder
}

#[test]
fn rearming_keeps_variables_and_reloading_resets_them() {
    let built = counter(&[1]).build().unwrap();
    let saved = Program::from_bytes(built.to_airbin().unwrap()).unwrap();
    for (name, program) in ["virtual:vck5000", "virtual:vck5000,stock"]
        .into_iter()
        .flat_map(|name| [(name, &built), (name, &saved)])
    {
        let design = Device::open(name).unwrap().load(&program.at_column(Col(21))).unwrap();
        let count = || {
            design
                .wait_until_done(LONG)
                .and_then(|()| design.global::<i32>("count")?.get())
                .unwrap()
        };
        assert_eq!((count(), design.symbol("count").unwrap().tile), (41, tile(21, 1)));
        design.global("step").unwrap().set(-5).unwrap();
        design.rearm().unwrap();
        assert_eq!(count(), 36);
        design.reload().unwrap();
        assert_eq!(count(), 41);
    }
}

#[test]
fn register_operations_are_loaded_in_the_order_of_their_calls() {
    let mut builder = Program::builder(Description::XCVC1902);
    builder
        .configure(|array| {
            let tile = array.tile(tile(6, 1))?;
            let (lock, memory) = (tile.lock(3)?, tile.data_memory()?);
            lock.release(1, NoWait)?;
            lock.acquire(1, NoWait)?;
            memory.write(Bytes(0), &[1, 2, 3, 4])?;
            memory.write(Bytes(1), &[9])
        })
        .unwrap();
    builder.buffer::<u8>("bytes", tile(6, 1), Bytes(0), 5).unwrap();
    let design = board().load(&builder.build().unwrap()).unwrap();
    assert_eq!(design.global::<u8>("bytes").unwrap().to_vec().unwrap(), [1, 9, 3, 4, 0]);
    let array = design.device().array();
    assert_eq!(
        array.tile(tile(6, 1)).unwrap().lock(3).unwrap().state().unwrap(),
        LockState { value: 1, held: true }
    );
}

#[test]
fn a_compiled_program_that_has_ended_takes_another_job_once_rearmed() {
    let Some(file) = aie_tests::corpus("aie1_addone/design.airbin") else { return };
    let device = board();
    let design = device.load(&Program::open(file).unwrap()).unwrap();
    for seed in 0..3 {
        let words = aie_tests::words(seed, 16);
        let (x, y) =
            (device.pool().copy_from(&words).unwrap(), device.pool().zeroed::<u32>(16).unwrap());
        let job = design
            .submit([x.to(design.port("in0").unwrap()), y.from(design.port("out0").unwrap())]);
        let sums: Vec<u32> = words.iter().map(|word| word.wrapping_add(1)).collect();
        assert_eq!(job.unwrap().wait(LONG).unwrap()[1].to_vec().unwrap(), sums);
        design.wait_until_done(LONG).unwrap();
        design.rearm().unwrap();
    }
}

#[test]
fn first_values_can_be_set_before_loading() {
    let program = counter(&[1]).build().unwrap();
    let count = |program: Program| {
        let design = board().load(&program).unwrap();
        design.wait_until_done(LONG).and_then(|()| design.global::<i32>("count")?.get()).unwrap()
    };
    assert_eq!(count(program.with_setting("step", "i32:-0").unwrap()), 40);
    assert_eq!(count(program.with_setting("step", "u32:0x10").unwrap()), 56);
    assert_eq!(
        count(
            program.with_values("count", &[0u8, 1]).unwrap().with_values("step", &[2u8]).unwrap()
        ),
        258
    );
    for (value, why) in [
        ("u32:4294967296", "not a value of type u32"),
        ("f32:1e99", "type f32"),
        ("f32:1e-99", "type f32"),
        ("f32:0x3f800000", "or the bits of one"),
        ("i32:1.5", "type i32"),
        ("int:1", "not a type"),
        ("1", "as in `i32:1` or `f32:1`"),
        ("1.0", "does not say what type"),
        ("i32:", "not a value"),
        ("i32:1,2", "do not fit"),
    ] {
        assert_says(program.with_setting("step", value).unwrap_err(), &["`step`", why]);
    }
}

#[test]
fn the_numbers_of_one_setting_have_one_type() {
    let mut builder = counter(&[1]);
    let source = ".global taps\n.data 0x28000\ntaps: .zero 12";
    let module = Module::assemble("taps", Description::XCVC1902.generation(), source).unwrap();
    builder.module(tile(9, 2), &module).unwrap();
    let program = builder.build().unwrap();
    let load = |numbers| board().load(&program.with_setting("taps", numbers).unwrap()).unwrap();
    let floats = load("f32: 1, 0.5, -2").global::<f32>("taps").unwrap().to_vec().unwrap();
    assert_eq!(floats[..3], [1.0, 0.5, -2.0]);
    let integers = load("i32:-0x10,0XfF,-1").global::<i32>("taps").unwrap().to_vec().unwrap();
    assert_eq!(integers[..3], [-16, 255, -1]);
}

#[test]
fn variables_are_typed_bounded_and_told_apart_by_tile() {
    let mut builder = counter(&[1, 3]);
    builder.buffer::<i16>("taps", tile(6, 1), Bytes(0x100), 5).unwrap();
    let design = board().load(&builder.build().unwrap()).unwrap();
    let taps = design.global::<i16>("taps").unwrap();
    taps.write(1, &[7, -8, 9]).unwrap();
    for offset in [3, usize::MAX] {
        assert_says(
            taps.write(offset, &[1, 2, 3]).unwrap_err(),
            &["`taps`", "do not fit in its 10 bytes"],
        );
    }
    assert_eq!(taps.to_vec().unwrap(), [0, 7, -8, 9, 0]);
    assert_says(design.global::<u16>("taps").unwrap_err(), &["holds i16, not u16"]);
    assert_says(design.global::<i64>("step@6.1").unwrap_err(), &["do not fit"]);
    assert_says(design.global::<i32>("step").unwrap_err(), &["step@6.1, step@6.3"]);
    assert_says(design.global::<i32>("tap").unwrap_err(), &["`tap` does not exist", "taps"]);
}

#[test]
fn a_stopped_core_stays_where_it_is_until_it_is_started() {
    let source = "mov.u20 p0, #go\nwait: lda r1, [p0]\nbeqz r1, #wait\ndone\n.data\ngo: .word 0";
    let mut builder = Program::builder(Description::XCVC1902);
    builder
        .module(
            tile(6, 1),
            &Module::assemble("waiter", Description::XCVC1902.generation(), source).unwrap(),
        )
        .unwrap();
    let design = board().load(&builder.build().unwrap()).unwrap();
    design.stop().unwrap();
    design.global("go").unwrap().set(1).unwrap();
    assert_says(design.wait_until_done(LONG / 600).unwrap_err(), &["(6, 1) is disabled"]);
    design.start().unwrap();
    design.wait_until_done(LONG).unwrap();
}

#[test]
fn a_rust_kernel_moves_with_its_program_and_leaves_with_it() {
    let mut builder = Program::builder(Description::XCVC1902);
    let kernel = Kernel::new(|core: Core| async move {
        Ok(core.write_words(core.tile(), 0, &[core.tile().col.0.into()])?)
    });
    builder
        .kernel("locate", tile(2, 1), kernel)
        .unwrap()
        .buffer::<u32>("column", tile(2, 1), Bytes(0), 1)
        .unwrap();
    let (device, program) = (board(), builder.build().unwrap().at_column(Col(6)));
    let design = device.load(&program).unwrap();
    design.wait_until_done(LONG).unwrap();
    assert_eq!(design.global::<u32>("column").unwrap().get().unwrap(), 6);
    assert!(matches!(
        device.load(&counter(&[1]).build().unwrap()),
        Err(Error::ColumnsInUse { .. })
    ));
    design.unload().unwrap();

    let design = device.load(&counter(&[1]).build().unwrap()).unwrap();
    design.wait_until_done(LONG).unwrap();
    assert_eq!(design.global::<i32>("count").unwrap().get().unwrap(), 41);
    assert_says(program.to_airbin().unwrap_err(), &["runs a Rust function"]);
}
