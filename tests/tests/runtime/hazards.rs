//! Mistakes that give wrong data or a late answer, and not a plain hang.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aie_runtime::hal::tile::{ChannelId, Description, Descriptor, Port};
use aie_runtime::program::{Builder, Module};
use aie_runtime::virtual_board::{Cause, Kernel};
use aie_runtime::{Buffer, Bytes, Col, Design, Device, Error, Job, Program, Row, TileId};
use aie_tests::words;

use crate::{LONG, SHORT, assert_mentions};

const TILE: TileId = TileId::new(Col(2), Row(1));
const CHIP: &Description = Description::XCVC1902;

/// A design whose [`TILE`] sends the host 16 words from offset 0x400 whenever lock 0 holds 1.
fn sender() -> Builder {
    let mut builder = Program::builder(CHIP);
    let configured = builder.configure(|array| {
        let (tile, channel) = (array.tile(TILE)?, ChannelId::mm2s(0));
        let to_host = array.shim(TILE.col)?.link_dma(ChannelId::s2mm(0))?;
        array.tile(TileId::shim(TILE.col))?.switch().connect(Port::north(0), to_host)?;
        tile.switch().connect(Port::dma(0), Port::south(0))?;
        let buffer = Descriptor::local(Bytes(0x400), Bytes(64));
        tile.slot(0)?.write(&buffer.acquiring(0, 1).releasing(0, 0).then(0))?;
        tile.channel(channel)?.set_control(true)?;
        tile.channel(channel)?.push_unchecked(0)
    });
    configured.unwrap();
    builder
}

/// Has a core that writes `len` words once `is_ready`, hands the buffer over and ends.
fn one_pass(len: usize, is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static) -> Program {
    let kernel = Kernel::new(move |core| {
        let is_ready = is_ready.clone();
        async move {
            while !is_ready() {
                core.pause().await?;
            }
            core.write_words(TILE, 0x400, &vec![7; len])?;
            Ok(core.release(TILE, 0, 1)?)
        }
    });
    let mut builder = sender();
    builder.kernel("once", TILE, kernel).unwrap();
    builder.build().unwrap()
}

fn receive(design: &Design) -> Job<Buffer<u32>> {
    let output = design.device().pool().zeroed(16).unwrap();
    design.submit(output.from(design.port("out0").unwrap())).unwrap()
}

fn causes(device: &Device) -> Vec<Cause> {
    device.incidents().into_iter().map(|incident| incident.cause).collect()
}

#[test]
fn a_program_of_one_pass_is_named_on_the_second_job_and_works_once_rearmed() {
    let device = Device::open("virtual:vck5000").unwrap();
    let design = device.load(&one_pass(16, || true)).unwrap();
    assert_eq!(receive(&design).wait(LONG).unwrap().to_vec().unwrap(), [7; 16]);
    design.rearm().unwrap();
    assert_eq!(receive(&design).wait(LONG).unwrap().to_vec().unwrap(), [7; 16]);
    assert_mentions(
        receive(&design).wait(5 * SHORT).unwrap_err(),
        &["lock 0 of tile (2, 1) to hold 1", "has finished its program", "`Design::reload`"],
    );
}

#[test]
fn a_slow_job_outlives_a_missed_deadline_and_then_succeeds() {
    let (device, done) = (Device::open("virtual:vck5000").unwrap(), Arc::<AtomicBool>::default());
    let seen = done.clone();
    let design = device.load(&one_pass(16, move || seen.load(Ordering::Relaxed))).unwrap();
    let job = receive(&design);
    let late = job.event().wait(SHORT).unwrap_err();
    assert!(late.diagnosis().is_some_and(|it| it.is_progressing() && !it.is_deadlock()), "{late}");
    done.store(true, Ordering::Relaxed);
    assert_eq!(job.wait(LONG).unwrap().to_vec().unwrap(), [7; 16]);
}

#[test]
fn the_part_that_a_stuck_npu_job_wrote_cannot_be_read() {
    let device = Device::open("virtual:npu1").unwrap();
    let design = device.load(&Program::pass_through(Col(2), 1, Bytes(256)).unwrap()).unwrap();
    let [into, out_of] = ["in", "out"].map(|name| design.port(name).unwrap());
    let input = device.pool().copy_from(&words(1, 3 * 64)).unwrap();
    let output = device.pool().zeroed::<u32>(8 * 64).unwrap();
    let job = design.submit([input.to(into), output.slice(..).unwrap().from(out_of)]).unwrap();
    let failure = job.wait(5 * SHORT).unwrap_err();
    assert!(matches!(failure.error(), Error::Timeout { .. }), "{failure}");
    assert_mentions(failure, &["still owes 320 words"]);
    assert!(matches!(output.to_vec(), Err(Error::Incomplete { .. })));
}

#[test]
fn what_an_earlier_design_left_in_memory_counts_as_unwritten_but_survives_rearming() {
    let device = Device::open("virtual:vck5000").unwrap();
    let is_first = Arc::new(AtomicBool::new(true));
    let writes_once = Kernel::new(move |core| {
        let is_first = is_first.swap(false, Ordering::Relaxed);
        async move {
            core.write_words(TILE, 0x400, &vec![7; if is_first { 16 } else { 0 }])?;
            Ok(core.release(TILE, 0, 1)?)
        }
    });
    let mut builder = sender();
    builder.kernel("first", TILE, writes_once).unwrap();
    let design = device.load(&builder.build().unwrap()).unwrap();
    for _ in 0..2 {
        assert_eq!(receive(&design).wait(LONG).unwrap().to_vec().unwrap(), [7; 16]);
        design.rearm().unwrap();
    }
    drop(design);
    assert_eq!(causes(&device), []);

    let design = device.load(&one_pass(8, || true)).unwrap();
    assert_mentions(
        receive(&design).wait(LONG).unwrap_err(),
        &["descriptor 0 of MM2S 0 read offset 0x420 of tile (2, 1), which nothing has written"],
    );
}

/// A core with 1024 bytes of stack below its buffer, which fills a frame of `frame` bytes. No
/// record of its frames lets the linker refuse it.
fn with_frame(frame: u32) -> Program {
    let source = format!(
        "mov.u20 p0, #0x38000\nmov.u20 sp, #{}\nmov.s12 lc, #{}\n.loop\nst r1, [p0], #4\n.endloop\ndone\n\
         .bss 0x38000\n_sp_start_value_DM_stack:\n.bss 0x38400\n_sp_end_value_DM_stack:\nping: .zero 64",
        0x38000 + frame,
        frame / 4
    );
    let mut builder = sender();
    builder.module(TILE, &Module::assemble("filter", CHIP.generation(), &source).unwrap()).unwrap();
    builder.build().unwrap()
}

#[test]
fn a_stack_that_grows_into_its_neighbour_is_named() {
    let lost = "`stack` of tile (2, 1) has outgrown its 1024 bytes";
    let device = Device::open("virtual:vck5000").unwrap();
    let design = device.load(&with_frame(992)).unwrap();
    design.wait_until_done(LONG).and_then(|()| design.unload()).unwrap();
    assert_eq!(causes(&device), []);

    let saved = Program::from_bytes(with_frame(1216).to_airbin().unwrap()).unwrap();
    let design = device.load(&saved).unwrap();
    assert_mentions(design.wait_until_done(LONG).unwrap_err(), &[lost]);
    assert!(matches!(design.check_stacks(), Err(Error::StackOverflow { tile: TILE, .. })));
    assert!(matches!(causes(&device)[..], [Cause::StackOverflow { needed: 1216, size: 1024, .. }]));
    assert_mentions(design.unload().unwrap_err(), &[lost]);

    let design = device.load(&with_frame(1216)).unwrap();
    let (job, folder) = (receive(&design), tempfile::tempdir().unwrap());
    assert_mentions(job.event().wait(5 * SHORT).unwrap_err(), &[&format!("cause: {lost}")]);
    device.snapshot().unwrap().save(folder.path().join("hang.json")).unwrap();
    let snapshot = aie_runtime::Snapshot::open(folder.path().join("hang.json")).unwrap();
    assert_mentions(snapshot.diagnose(), &[&format!("cause: {lost}")]);
}
