mod messages;
mod prepared;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use aie_accel::{Chip, Injected, Linux, Process};
use aie_hal::aql::Status;
use aie_hal::tile::{ChannelId, Description};
use aie_hal::{Col, TileId};
use rustix::io::Errno;

use super::kernel::Kernel;
use super::memory::Object;
use super::model::Model;
use super::uapi::{
    self, ConfigureContext, CreateBo, CreateContext, DestroyContext, Execute, GetInfo, Request,
    TimelineWait,
};
use crate::backend::{Connection, Name, Role};
use crate::{Design, Device, Error, Pattern, Program, Result};
use aie_program::Instructions;

const LONG: Duration = Duration::from_secs(600);

fn model() -> Arc<Model> {
    Model::new(Chip::Npu1, Linux::V7)
}

fn open(driver: &Arc<Model>) -> Result<Device> {
    open_as(driver, Description::NPU1)
}

fn open_as(driver: &Arc<Model>, chip: &'static Description) -> Result<Device> {
    let name = Name::Xdna(0);
    let connection = Connection::Npu(super::over(&name, driver.clone(), chip)?);
    connection.open(&name, Role::Owner).map(Device::over)
}

fn mirror() -> Program {
    let mut builder = Program::builder(Description::NPU1);
    let configured = builder.configure(|array| {
        let shim = array.shim(Col(2))?;
        let (from, to) = (shim.link_dma(ChannelId::mm2s(1))?, shim.link_dma(ChannelId::s2mm(0))?);
        array.tile(TileId::shim(Col(2)))?.switch().connect(from, to)
    });
    configured.unwrap();
    builder.build().unwrap()
}

/// Transposes `rows` x 24 words, and checks them.
fn transpose(design: &Design, rows: usize, timeout: Duration) -> Result<()> {
    let (pool, data) = (
        design.device().pool(),
        (0..rows as u32 * 24).map(|n| n * 7 + rows as u32).collect::<Vec<_>>(),
    );
    let columns = Pattern::of::<u32>(&[24, rows], &[1, 24])?;
    let input = pool.copy_from(&data)?.to(design.port("in0")?).with_pattern(columns);
    let output = pool.copy_from(&vec![u32::MAX; data.len()])?.from(design.port("out0")?);
    let [_, output] = design.submit([input, output])?.wait(timeout)?;
    assert!(
        output
            .to_vec()?
            .iter()
            .enumerate()
            .all(|(n, &word)| word == data[n % rows * 24 + n / rows])
    );
    Ok(())
}

fn fail<R: Request>(driver: &Model, errors: &[Errno]) {
    driver.state().errors.insert(R::NUMBER, errors.iter().copied().collect());
}

/// The model's NPU sees no write and shows no result without a flush and a fence, which another
/// runtime once left out.
#[test]
fn one_program_runs_on_the_driver_and_on_the_virtual_npu_and_leaves_no_handle() {
    let (driver, old) = (model(), Model::new(Chip::Npu1, Linux::V6_18));
    for device in [open(&driver), open(&old), Device::open("virtual:npu1")].map(Result::unwrap) {
        let design = device.load(&mirror()).unwrap();
        for rows in [1, 5, 300, 5] {
            transpose(&design, rows, LONG).unwrap();
        }
    }
    assert_eq!(driver.driver.open_handles(), 0);
    let state = driver.state();
    let order = [
        GetInfo::NUMBER,
        CreateBo::NUMBER,
        CreateContext::NUMBER,
        ConfigureContext::NUMBER,
        Execute::NUMBER,
        DestroyContext::NUMBER,
    ];
    assert!(order.map(|call| state.calls.iter().position(|&it| it == call).unwrap()).is_sorted());
}

#[test]
fn compiled_designs_give_the_same_answer_through_the_driver() {
    let Some(corpus) = std::env::var_os("AIE_CORPUS").map(std::path::PathBuf::from) else {
        return eprintln!("skipped: AIE_CORPUS names no folder of compiled designs");
    };
    let device = open(&model()).unwrap();
    let design =
        device.load(&Program::open(corpus.join("rocr_add_one/design.pdi")).unwrap()).unwrap();
    let stream = Instructions::open(corpus.join("rocr_add_one/insts.txt")).unwrap();
    let data: Vec<u32> = (0..1024u32).map(|n| n.wrapping_mul(0x9E37_79B1)).collect();
    let (input, output) =
        (device.pool().copy_from(&data).unwrap(), device.pool().zeroed::<u32>(1024).unwrap());
    design.launch(&stream, &[input.as_input(), output.as_output()]).unwrap().wait(LONG).unwrap();
    assert!(
        output.to_vec().unwrap().iter().zip(data).all(|(&seen, sent)| seen == sent.wrapping_add(1))
    );

    let short = design.launch(&stream, &[input.as_input(), output.slice(1..).unwrap().as_output()]);
    assert!(short.unwrap_err().to_string().contains("4092"));
}

#[test]
fn the_self_test_moves_data_through_the_driver_and_leaves_the_registers_alone() {
    use crate::selftest::{Verdict, checks};
    for npu in [Chip::Npu1, Chip::Npu2] {
        let (driver, chip) = (Model::new(npu, Linux::V7), npu.description());
        let device = open_as(&driver, chip).unwrap();
        for report in checks().map(|check| check.run(&device)) {
            match report.name {
                "dma.tiles" => assert_eq!(report.verdict, Verdict::Pass, "{chip}: {report:?}"),
                "tile.locks" | "dma.cancel" => {
                    assert_eq!(report.verdict, Verdict::Skip, "{chip}: {report:?}")
                }
                _ => assert_ne!(report.verdict, Verdict::Fail, "{chip}: {report:?}"),
            }
        }
    }
}

/// The kernel's own partial sync once counted pages from the buffer's start and not the range's.
#[test]
fn a_flush_covers_every_line_of_any_range_and_no_other() {
    let driver = model();
    let kernel: Arc<dyn Kernel> = driver.clone();
    let object = Object::mapped(&kernel, uapi::SHARED, 32 * 4096, 0).unwrap();
    let pages = (0..32).flat_map(|first| (first + 1..=32).map(move |end| first * 4096..end * 4096));
    for range in pages.chain([63..65, 1..2, 64..129, 100..4000]) {
        kernel.flush(object.view().slice(range.start, range.len()).unwrap());
        let base = object.view().address().0;
        let lines = (range.start & !63..range.end).step_by(64).map(|line| base + line as u64);
        assert!(driver.state().lines_flushed.drain(..).eq(lines), "{range:?}");
    }
}

#[test]
fn every_end_but_success_is_an_error_and_the_next_job_works() {
    let driver = model();
    let device = open(&driver).unwrap();
    let design = device.load(&mirror()).unwrap();
    let ends = [
        (5, Status::DEVICE_FAULT),
        (6, Status::ABORTED),
        (8, Status::TIMEOUT),
        (1, Status::UNSUPPORTED),
        (3, Status::DEVICE_FAULT),
        (9, Status::DEVICE_FAULT),
    ];
    for (state, expected) in ends {
        driver.driver.inject(Injected::State(state));
        let error = transpose(&design, 4, LONG).unwrap_err();
        assert!(matches!(error, Error::Failed { status, .. } if status == expected), "{error}");
        transpose(&design, 4, LONG).unwrap();
    }

    driver.driver.inject(Injected::Hang);
    let late = transpose(&design, 4, Duration::from_millis(20)).unwrap_err();
    assert!(late.diagnosis().unwrap().to_string().contains("virtual:npu1"), "{late}");
    transpose(&design, 4, LONG).unwrap();
    drop((design, device));
    assert_eq!(driver.driver.open_handles(), 0);
}

#[test]
fn interrupted_calls_are_repeated_and_refused_ones_named() {
    let driver = model();
    fail::<CreateBo>(&driver, &[Errno::NOMEM]);
    assert!(open(&driver).unwrap_err().to_string().contains("its heap"));
    fail::<GetInfo>(&driver, &[Errno::INTR, Errno::AGAIN]);
    let device = open(&driver).unwrap();
    assert_eq!(device.info().firmware.to_string(), "NPU firmware 1.5.2.380");

    let refusal = || device.load(&mirror()).unwrap_err().to_string();
    fail::<CreateBo>(&driver, &[Errno::AGAIN]);
    assert!(refusal().contains("heap of 64 MiB (CREATE_BO)"));
    fail::<CreateContext>(&driver, &[Errno::BUSY]);
    assert!(refusal().contains("reserve columns (CREATE_HWCTX)"));
    fail::<ConfigureContext>(&driver, &[Errno::INVAL]);
    assert!(refusal().contains("load the design (CONFIG_HWCTX)"));

    let design = device.load(&mirror()).unwrap();
    fail::<Execute>(&driver, &[Errno::IO]);
    assert!(transpose(&design, 2, LONG).unwrap_err().to_string().contains("EXEC_CMD"));
    fail::<Execute>(&driver, &[Errno::INTR]);
    fail::<TimelineWait>(&driver, &[Errno::INTR, Errno::AGAIN]);
    transpose(&design, 2, LONG).unwrap();
    fail::<CreateBo>(&driver, &[Errno::NOMEM; 2]);
    assert!(matches!(device.pool().alloc::<u8>(1 << 20), Err(Error::Pool(_))));
    drop((design, device));
    assert_eq!(driver.driver.open_handles(), 0);
}

#[test]
fn what_the_npu_wrote_reaches_the_host_only_after_a_flush_and_its_fence() {
    let driver = model();
    let kernel: Arc<dyn Kernel> = driver.clone();
    let object = Object::mapped(&kernel, uapi::SHARED, 4096, 0).unwrap();
    driver.machine.dma_write(object.view().address().0, &[7; 4096]).unwrap();
    kernel.flush_lines(object.view().slice(0, 1).unwrap());
    assert_eq!(object.view().load::<u8>(0), Ok(0), "stale until the fence");
    kernel.flush(object.view().slice(64, 1).unwrap());
    assert_eq!([64, 128].map(|at| object.view().load::<u8>(at)), [Ok(7), Ok(0)]);
}

#[test]
fn a_short_loop_is_refused_by_hardware() {
    let device = open(&model()).unwrap();
    let (chip, tile) = (Description::NPU1, TileId::new(Col(1), aie_hal::Row(2)));
    let load = |source| {
        let file = aie_isa::assemble_unchecked(chip.generation(), source).unwrap().to_elf();
        let mut builder = Program::builder(chip);
        builder.module(tile, &aie_program::Module::from_elf("count", file).unwrap()).unwrap();
        device.load(&builder.build().unwrap()).map(drop)
    };
    load("mov lc, r0\n.loop\nnop\n.endloop\ndone").unwrap();
    let short = ".raw\nmovxm ls, #end\nmovxm le, #end\n.align 16\nend: done";
    let error = load(short).unwrap_err().to_string();
    assert!(error.contains("build it again") && error.contains("loop-setup"), "{error}");
}

#[test]
fn a_repeated_job_only_submits_and_waits_and_flushes_only_what_has_changed() {
    let driver = model();
    let device = open(&driver).unwrap();
    let (design, pool) = (device.load(&mirror()).unwrap(), device.pool());
    let all = Pattern::of::<u32>(&[4096], &[1]).unwrap();
    let stream = mirror().instructions(Description::NPU1, &[("in0", all.clone()), ("out0", all)]);
    let (input, output) =
        (pool.copy_from(&[1u32; 4096]).unwrap(), pool.zeroed::<u32>(4096).unwrap());
    let (stream, start) = (stream.unwrap(), input.view().address().0);
    let launch = || {
        driver.state().calls.clear();
        driver.state().lines_flushed.clear();
        design
            .launch(&stream, &[input.as_input(), output.as_output()])
            .unwrap()
            .wait(LONG)
            .unwrap();
        assert_eq!(output.to_vec().unwrap(), input.to_vec().unwrap());
        let state = driver.state();
        let lines = state.lines_flushed.iter().filter(|line| (start..start + 16384).contains(line));
        (state.calls.iter().filter(|&&it| it != TimelineWait::NUMBER).count(), lines.count())
    };
    assert_eq!(launch().1, 256);
    let before = device.counts().flushed_bytes;
    assert_eq!(launch(), (1, 0));
    assert_eq!(device.counts().flushed_bytes - before, 16384, "the output's, once");
    input.write(1000, &[2]).unwrap();
    assert_eq!(launch(), (1, 1));
}

#[test]
fn a_suspend_keeps_a_parameter_and_fails_a_job_that_needs_state() {
    for has_state in [false, true] {
        let (driver, (program, _)) = (model(), prepared::adder(has_state));
        let device = open(&driver).unwrap();
        let (design, pool) = (device.load(&program).unwrap(), device.pool());
        let add_ten = || -> Result<i32> {
            let (x, y) = (pool.copy_from(&[10])?, pool.zeroed(1)?);
            let job = design.submit([x.to(design.port("x")?), y.from(design.port("y")?)])?;
            Ok(job.wait(LONG)?[1].to_vec()?[0])
        };
        match has_state {
            true => assert_eq!(add_ten().unwrap(), 10),
            false => design.global::<i32>("bias").unwrap().set(10).unwrap(),
        }
        assert_eq!(add_ten().unwrap(), 20);
        driver.driver.suspend();
        match add_ten() {
            Ok(sum) => assert_eq!((sum, has_state), (20, false)),
            Err(error) => assert!(has_state && error.to_string().contains("state"), "{error}"),
        }
    }
}
