//! Work advances with no thread waiting, and a wait ends when nothing could help.

use std::sync::mpsc;
use std::time::Duration;

use aie_runtime::graph::Code;
use aie_runtime::hal::tile::{ChannelId, Description, Descriptor, Port};
use aie_runtime::{Bytes, Col, Device, Program, Row, TileId};
use aie_tests::{Loaded, words};

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions};

#[test]
fn jobs_and_what_depends_on_them_run_while_the_host_does_something_else() {
    for name in ["virtual:vck5000", "virtual:vck5000,stock", "virtual:npu1"] {
        let (device, (report, fired)) = (Device::open(name).unwrap(), mpsc::channel());
        let graph = Loaded::new(&device, |graph| {
            let (x, y) = (graph.input::<i32>("x", 16), graph.fifo::<i32>("y", 16));
            let code = Code::rust(move |firing| {
                let values = firing.read::<i32>(0)?;
                report.send(values[0]).unwrap();
                firing.write(1, &values)
            });
            graph.kernel("report", &code).reads(x).writes(y);
            graph.output("y", y);
        });
        let first = graph.start([graph.input("x", 1, 160), graph.output("y", 160)]);
        let later = device.queue().after([first.event()]).unwrap();
        drop(
            graph
                .design
                .submit_on(&later, [graph.input("x", 2, 16), graph.output("y", 16)])
                .unwrap(),
        );
        let seen: Vec<_> = (0..11).map(|_| fired.recv_timeout(LONG).unwrap()).collect();
        assert_eq!(seen, [[1; 10].as_slice(), &[2]].concat(), "{name}");
    }
}

/// A design whose output waits for a lock of its tile, which has no core to release it.
fn locked_output(id: TileId) -> Program {
    let mut builder = Program::builder(Description::XCVC1902);
    let configured = builder.configure(|array| {
        let (tile, channel) = (array.tile(id)?, ChannelId::mm2s(0));
        let to_host = array.shim(id.col)?.link_dma(ChannelId::s2mm(0))?;
        array.tile(TileId::shim(id.col))?.switch().connect(Port::north(0), to_host)?;
        tile.switch().connect(Port::dma(0), Port::south(0))?;
        tile.data_memory()?.write(Bytes(0), &[3; 64])?;
        tile.slot(0)?
            .write(&Descriptor::local(Bytes(0), Bytes(64)).acquiring(0, 1).releasing(0, 0))?;
        tile.channel(channel)?.set_control(true)?;
        tile.channel(channel)?.push_unchecked(0)
    });
    configured.unwrap();
    builder.build().unwrap()
}

/// A second thread lives throughout, whatever the test harness does.
#[test]
fn a_deadlock_that_no_job_could_end_is_told_before_the_deadline_among_threads() {
    let (device, id) = (Device::open("virtual:vck5000").unwrap(), TileId::new(Col(2), Row(1)));
    let (design, (_alive, ended)) =
        (device.load(&locked_output(id)).unwrap(), mpsc::channel::<()>());
    std::thread::spawn(move || ended.recv());
    let output = device.pool().alloc::<u8>(64).unwrap().from(design.port("out0").unwrap());
    let job = design.submit(output).unwrap();
    let error = job.event().wait(Duration::MAX).unwrap_err();
    assert!(error.diagnosis().unwrap().is_deadlock());
    assert_mentions(error, &["can never complete", "nothing will set it"]);

    device.array().tile(id).unwrap().lock(0).unwrap().release(1, device.deadline(LONG)).unwrap();
    assert_eq!(job.wait(LONG).unwrap().to_vec().unwrap(), [3; 64]);
}

#[test]
fn a_job_that_another_thread_could_feed_is_waited_for() {
    let device = Device::open("virtual:vck5000").unwrap();
    let (tiles, data) = (Loop::new(&device, 2, 1), words(1, OBJECT));
    let receiver =
        tiles.design.submit(device.pool().alloc::<u32>(OBJECT).unwrap().from(tiles.out_of));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Longer than any grace that a deadlock gets.
            std::thread::sleep(50 * SHORT);
            drop(
                tiles
                    .design
                    .submit(device.pool().copy_from(&data).unwrap().to(tiles.into))
                    .unwrap(),
            );
        });
        assert!(receiver.unwrap().wait(LONG).unwrap().to_vec().unwrap() == data);
    });
}
