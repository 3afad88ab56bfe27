use aie_runtime::hal::aql::command::{Attribute, GetInfo};
use aie_runtime::hal::tile::{ChannelId, Description};
use aie_runtime::program::Instructions;
use aie_runtime::{Bytes, Col, Design, Device, Error, Pattern, Program, TileId};
use aie_tests::{aie, corpus, example, succeed, words};

use crate::{LONG, SHORT, assert_mentions};

/// Turns both channels of a shim round in its switch.
fn mirror(col: u8) -> Program {
    mirror_builder(col).build().unwrap()
}

fn mirror_builder(col: u8) -> aie_runtime::program::Builder {
    let mut builder = Program::builder(Description::NPU1);
    let configured = builder.configure(|array| {
        let (shim, switch) = (array.shim(Col(col))?, array.tile(TileId::shim(Col(col)))?.switch());
        (0..2).try_for_each(|n| {
            switch.connect(shim.link_dma(ChannelId::mm2s(n))?, shim.link_dma(ChannelId::s2mm(n))?)
        })
    });
    configured.unwrap();
    builder
}

fn echo(
    design: &Design,
    data: &[u32],
    expected: usize,
) -> aie_runtime::Job<[aie_runtime::Buffer<u32>; 2]> {
    let (pool, port) = (design.device().pool(), design.port("in0").unwrap());
    design
        .submit([pool.copy_from(data).unwrap().to(port), pool.zeroed(expected).unwrap().from(port)])
        .unwrap()
}

#[test]
fn more_transfers_than_descriptors_keep_their_order() {
    let device = Device::open("virtual:npu1").unwrap();
    let (design, data) = (device.load(&mirror(3)).unwrap(), words(1, 990));
    let (input, output) =
        (device.pool().copy_from(&data).unwrap(), device.pool().zeroed::<u32>(990).unwrap());
    let port = design.port("in1").unwrap();
    let sends = (0..30).map(|n| input.slice(33 * n..33 * (n + 1)).unwrap().to(port));
    let receives = (0..9).map(|n| output.slice(110 * n..110 * (n + 1)).unwrap().from(port));
    design.submit(sends.chain(receives).collect::<Vec<_>>()).unwrap().wait(LONG).unwrap();
    assert_eq!(output.to_vec().unwrap(), data);
}

#[test]
fn a_stuck_job_is_diagnosed_and_leaves_its_neighbour_alone() {
    let device = Device::open("virtual:npu1").unwrap();
    let ([stuck, neighbour], data) =
        ([1, 4].map(|col| device.load(&mirror(col)).unwrap()), words(2, 50_000));
    let (starved, behind) = (echo(&stuck, &data[..10], 16), echo(&stuck, &data, data.len()));
    let [first, second] = [(); 2].map(|()| echo(&neighbour, &data, data.len()));
    assert_eq!(first.wait(LONG).unwrap()[1].to_vec().unwrap(), data);
    assert_mentions(
        starved.wait(5 * SHORT).unwrap_err(),
        &["`out0` [S2MM 0 of shim (1, 0)] still owes 6 words", "cause: `in0`"],
    );
    assert!(behind.wait(LONG).is_err());
    assert_eq!(second.wait(LONG).unwrap()[1].to_vec().unwrap(), data);
    assert_eq!(echo(&stuck, &data, data.len()).wait(LONG).unwrap()[1].to_vec().unwrap(), data);
}

#[test]
fn fill_and_copy_order_with_jobs_and_packets_are_refused() {
    let device = Device::open("virtual:npu1").unwrap();
    let (design, queue) = (device.load(&mirror(1)).unwrap(), device.queue());
    let [a, b, c] = [(); 3].map(|()| device.pool().alloc::<u32>(300).unwrap());
    let port = design.port("in0").unwrap();
    queue.fill(&a, 7).unwrap();
    let _job = design.submit([a.to(port), b.slice(..).unwrap().from(port)]).unwrap();
    queue.join([&queue.copy(&b, &c).unwrap()]).unwrap().wait(LONG).unwrap();
    assert_eq!(c.to_vec().unwrap(), [7; 300]);

    assert!(matches!(
        device.query(&GetInfo { attribute: Attribute::REGIONS }),
        Err(Error::Unsupported(_))
    ));
    assert!(matches!(c.device_address(), Err(Error::Unsupported(_))));
    assert_mentions(
        device
            .load(
                &Program::from_bytes(
                    Program::pass_through(Col(2), 1, Bytes(64)).unwrap().to_airbin().unwrap(),
                )
                .unwrap(),
            )
            .unwrap_err(),
        &["AIE1"],
    );
}

#[test]
fn a_saved_pdi_and_stream_run_in_a_fresh_process_on_the_device_that_fits() {
    let (folder, program, data) = (tempfile::tempdir().unwrap(), mirror(2), words(3, 64));
    let path = |name: &str| folder.path().join(name);
    let transfers = [
        ("in0", Pattern::of::<u32>(&[8, 8], &[1, 8]).unwrap()),
        ("out0", Pattern::contiguous(Bytes(256)).unwrap()),
    ];
    std::fs::write(path("design.pdi"), program.to_pdi(Description::NPU1).unwrap()).unwrap();
    std::fs::write(
        path("insts.bin"),
        program.instructions(Description::NPU1, &transfers).unwrap().as_bytes(),
    )
    .unwrap();
    std::fs::write(path("in"), data.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
        .unwrap();
    let run = |output: &str| {
        let mut command = aie();
        command.current_dir(folder.path()).args([
            "run",
            "design.pdi",
            "--insts",
            "insts.bin",
            "--in",
            "in",
            "--out",
            output,
        ]);
        command
    };
    succeed(&mut run("out:u32[8,8]"));
    let expected: Vec<u8> = (0..64).flat_map(|n| data[n % 8 * 8 + n / 8].to_le_bytes()).collect();
    assert_eq!(std::fs::read(path("out")).unwrap(), expected);

    let short = run("out:u32[63]").output().unwrap();
    assert_mentions(String::from_utf8_lossy(&short.stderr), &["256 bytes", "252 bytes"]);
    assert_eq!((short.status.code(), std::fs::read(path("out")).unwrap()), (Some(1), expected));
}

#[test]
fn a_stream_for_more_columns_than_its_design_is_refused() {
    let mut builder = Program::builder(Description::NPU1);
    let configured = builder.configure(|array| {
        [1, 2].into_iter().try_for_each(|col| {
            let shim = array.shim(Col(col))?;
            array
                .tile(TileId::shim(Col(col)))?
                .switch()
                .connect(shim.link_dma(ChannelId::mm2s(0))?, shim.link_dma(ChannelId::s2mm(0))?)
        })
    });
    configured.unwrap();
    let wide = builder
        .build()
        .unwrap()
        .instructions(Description::NPU1, &[("in1", Pattern::contiguous(Bytes(4)).unwrap())])
        .unwrap();
    let device = Device::open("virtual:npu1").unwrap();
    let buffer = device.pool().zeroed::<u32>(1).unwrap();
    let refusal = device.load(&mirror(1)).unwrap().launch(&wide, &[buffer.as_input()]).unwrap_err();
    assert_mentions(refusal, &["uses its column 1, and the design has 1"]);
}

#[test]
fn our_pdi_headers_are_those_of_amds_tools_and_aie2p_does_not_run_on_npu1() {
    let (Some(theirs), Some(newer)) =
        (corpus("rocr_add_one/design.pdi"), corpus("npu2_reciprocal"))
    else {
        return;
    };
    let (theirs, ours) =
        (std::fs::read(theirs).unwrap(), mirror(1).to_pdi(Description::NPU1).unwrap());
    // All but the partition's three lengths and its checksum, up to the CDO's own length.
    for range in [0..0xD0, 0xDC..0x14C, 0x150..0x15C] {
        assert_eq!(ours[range.clone()], theirs[range]);
    }

    let device = Device::open("virtual:npu1").unwrap();
    let stream = Instructions::open(newer.join("insts.bin")).unwrap();
    assert!(matches!(
        device.load(&mirror(1)).unwrap().launch(&stream, &[]),
        Err(Error::Unsupported(_))
    ));
}

#[test]
fn the_self_test_passes_and_skips_only_what_an_npu_lacks() {
    ["virtual:npu1", "virtual:npu2"].into_iter().for_each(self_test);
}

fn self_test(device: &str) {
    let output = succeed(aie().args(["selftest", "--device", device, "--json"]));
    let results: serde_json::Value = serde_json::from_str(&output).unwrap();
    let checks = results["checks"].as_array().unwrap();
    assert_eq!(checks.len(), aie_runtime::selftest::checks().count());
    for check in checks {
        let [name, status, detail] =
            ["name", "status", "detail"].map(|key| check[key].as_str().unwrap());
        let lacking = [
            "memory.dram.address",
            "memory.bram",
            "translate.",
            "queue.",
            "tile.channels",
            "external.zero_copy",
        ];
        if lacking.iter().any(|start| name.starts_with(start)) {
            assert!(status == "skip" && detail.contains("an NPU"), "{check}");
        } else {
            assert_eq!(status, "pass", "{check}");
        }
    }
}

#[test]
fn the_doctor_knows_npus() {
    use aie_runtime::doctor::{Health, examine};
    let model = examine("virtual:npu1").unwrap();
    assert_eq!((model.len(), model[0].health), (1, Health::Ok));
    assert_mentions(&model[0].detail, &["npu1", "needs no driver"]);
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        let missing = examine("xdna:15").unwrap().remove(0);
        assert_eq!((missing.check, missing.health), ("driver", Health::Problem));
        assert_mentions(missing.detail, &["/dev/accel/accel15"]);
    }
}

#[test]
fn the_quickstart_runs_on_it() {
    let output = succeed(example("quickstart").env("AIE_DEVICE", "virtual:npu1"));
    assert_mentions(output, &["virtual:npu1", "(2, 2)", "came back inverted"]);
}

/// A core that never gives up keeps its own job "moving" for as long as anybody waits.
#[test]
fn a_job_that_is_only_slow_does_not_hold_up_a_neighbours() {
    let device = Device::open("virtual:npu1").unwrap();
    let (mut slow, tile) = (mirror_builder(1), TileId::new(Col(1), aie_runtime::Row(2)));
    let spin = aie_runtime::virtual_board::Kernel::new(async |core| {
        loop {
            core.pause().await?;
        }
    });
    slow.kernel("spin", tile, spin).unwrap();
    let [slow, quick] = [slow.build().unwrap(), mirror(2)].map(|it| device.load(&it).unwrap());
    let (waiting, data) = (echo(&slow, &[1; 10], 16), words(3, 500_000));
    let [_, output] = echo(&quick, &data, data.len()).wait(LONG).unwrap();
    assert!(output.to_vec().unwrap() == data);
    assert!(waiting.wait(SHORT).is_err());
}

#[test]
fn buffers_in_the_wrong_order_or_of_the_wrong_size_are_refused() {
    let (device, program) = (Device::open("virtual:npu1").unwrap(), mirror(1));
    let all = Pattern::contiguous(Bytes(64)).unwrap();
    let ports = [("in0", all.clone()), ("out0", all)];
    let stream = program.instructions(Description::NPU1, &ports).unwrap();
    let design = device.load(&program).unwrap();
    let [x, y] = [7, 0].map(|word| device.pool().copy_from(&[word; 16]).unwrap());
    let refusal = design.launch(&stream, &[y.as_output(), x.as_input()]).unwrap_err();
    assert_mentions(refusal, &["buffer 0", "writes none of it", "right order"]);
    let long = device.pool().copy_from(&[9u32; 20]).unwrap();
    let refusal = design.launch(&stream, &[x.as_input(), long.as_output()]).unwrap_err();
    assert_mentions(refusal, &["buffer 1", "80 bytes", "64 bytes", "partial"]);
    let job = design.launch(&stream, &[x.as_input(), long.as_output().partial()]);
    job.unwrap().wait(LONG).unwrap();
    assert_eq!(long.to_vec().unwrap(), [&[7; 16][..], &[9; 4]].concat());
    design.launch(&stream, &[x.as_input(), y.as_output()]).unwrap().wait(LONG).unwrap();
    assert_eq!(y.to_vec().unwrap(), [7u32; 16]);
}

/// Unloading clears the columns before `aie run` looks.
#[test]
fn a_run_warns_of_what_its_design_read_unwritten() {
    use aie_runtime::hal::tile::{Address, Descriptor, Port};
    let (mut builder, channel) = (Program::builder(Description::NPU1), ChannelId::mm2s(0));
    let configured = builder.configure(|array| {
        let [shim, tile] = [0, 1].map(|row| array.tile(TileId::new(Col(1), aie_runtime::Row(row))));
        let (to_host, tile) = (array.shim(Col(1))?.link_dma(ChannelId::s2mm(0))?, tile?);
        shim?.switch().connect(Port::north(0), to_host)?;
        tile.switch().connect(Port::dma(0), Port::south(0))?;
        tile.slot(0)?.write(&Descriptor::local(Address::MEMORY_TILE_OWN, Bytes(64)))?;
        tile.channel(channel)?.push_unchecked(0)
    });
    configured.unwrap();
    let (pdi, folder) =
        (builder.build().unwrap().to_pdi(Description::NPU1), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("design.pdi"), pdi.unwrap()).unwrap();
    let run =
        aie().args(["run", "design.pdi", "--out", "y.bin:u32[16]"]).current_dir(&folder).output();
    assert_mentions(
        String::from_utf8_lossy(&run.unwrap().stderr),
        &["warning: tile (1, 1): descriptor 0 of MM2S 0 read offset 0x0"],
    );
}
