use aie_runtime::hal::tile::{ChannelId, Descriptor, Port, Side};
use aie_runtime::virtual_board::Kernel;
use aie_runtime::{Bytes, Col, Device, Diagnosis, Row, Snapshot, TileId};
use aie_tests::words;
use proptest::prelude::*;

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares};

fn tile(row: u8) -> TileId {
    TileId::new(Col(2), Row(row))
}

fn diagnose(tiles: &Loop, objects: usize) -> Diagnosis {
    let job = tiles.start(&words(1, objects * OBJECT), objects * OBJECT);
    // Waiting again until nothing moves keeps a slow machine from changing the answer.
    loop {
        let diagnosis = job.event().wait(SHORT).unwrap_err().diagnosis().unwrap().clone();
        if !diagnosis.is_progressing() {
            return diagnosis;
        }
    }
}

#[test]
fn a_starved_transfer_names_its_channel_its_debt_and_the_chain_to_the_cause() {
    on_both_firmwares(|device| {
        let tiles = Loop::new(device, 2, 1);
        let failure = tiles.start(&words(1, OBJECT), 3 * OBJECT).wait(5 * SHORT).unwrap_err();
        assert_eq!(
            failure.error().diagnosis().unwrap().to_string(),
            "`out` [S2MM 0 of shim (2, 0)] still owes 512 words and waits for data from stream port south 2\
             \nMM2S 0 of tile (2, 1) waits at descriptor 3 for lock 1 of tile (2, 1) to hold 1; it holds 0, held\
             \nS2MM 0 of tile (2, 1) waits for data from stream port dma 0, at 0 of 256 words, and owes lock 1 of tile (2, 1)\
             \ncause: `in` [MM2S 0 of shim (2, 0)] has sent all that the host gave it"
        );
        tiles.assert_works(2);
    });
}

/// 1024 words into objects of 300 leave the fourth one open for ever.
#[test]
fn a_transfer_forced_to_end_inside_an_object_shows_how_far_it_got() {
    let device = Device::open("virtual:vck5000").unwrap();
    let design =
        device.load(&aie_runtime::Program::pass_through(Col(2), 1, Bytes(1200)).unwrap()).unwrap();
    let port = design.port("in").unwrap();
    let transfers = || {
        [
            device.pool().zeroed::<f32>(1024).unwrap().to(port),
            device.pool().zeroed(1024).unwrap().from(port),
        ]
    };
    assert_mentions(
        design.submit(transfers()).unwrap_err(),
        &["multiples of 1200 bytes", "leave 496 over"],
    );
    let forced = device.queue().submit(transfers()).unwrap().wait(5 * SHORT).unwrap_err();
    assert_mentions(
        forced,
        &["still owes 124 words", "at 124 of 300 words, and owes lock 1 of tile (2, 1)"],
    );
}

/// Tile (2, 1) with its core between the two channels: it takes buffers from lock 0 to lock 1.
fn with_kernel(device: &Device, kernel: Kernel) -> Loop {
    let tiles = Loop::new(device, 2, 1);
    device.virtual_board().unwrap().attach(tile(1), kernel).unwrap();
    device.reset().unwrap();
    let configured = device.configure(|array| {
        let (shim, core, size) =
            (array.shim(Col(2))?, array.tile(tile(1))?, Bytes(4 * OBJECT as u64));
        array
            .tile(tile(0))?
            .switch()
            .connect(shim.link_dma(ChannelId::mm2s(0))?, Port::north(0))?;
        array
            .tile(tile(0))?
            .switch()
            .connect(Port::north(0), shim.link_dma(ChannelId::s2mm(0))?)?;
        core.switch().connect(Port::south(0), Port::dma(0))?;
        core.switch().connect(Port::dma(0), Port::south(0))?;
        for (n, channel) in [(0, ChannelId::s2mm(0)), (1, ChannelId::mm2s(0))] {
            core.slot(n)?.write(
                &Descriptor::local(Bytes(0), size)
                    .acquiring(n, n as i8)
                    .releasing(n, 1 - n as i8)
                    .then(n),
            )?;
            core.channel(channel)?.push_unchecked(n)?;
            core.channel(channel)?.set_control(true)?;
        }
        Ok(core.core()?.start()?)
    });
    configured.unwrap();
    tiles
}

fn one_object(device: &Device, tiles: &Loop) -> aie_runtime::Job<[aie_runtime::Buffer<u32>; 2]> {
    let buffer = || device.pool().zeroed(OBJECT).unwrap();
    device.queue().submit([buffer().to(tiles.into), buffer().from(tiles.out_of)]).unwrap()
}

/// A program that makes one pass works once, and the second run then waits on its locks.
#[test]
fn a_core_that_has_finished_is_told_from_one_that_is_stuck() {
    let device = Device::open("virtual:vck5000").unwrap();
    let once = Kernel::new(async |core| {
        core.acquire(core.tile(), 0, 1).await?;
        core.acquire(core.tile(), 1, 0).await?;
        core.release(core.tile(), 1, 1)?;
        Ok(core.release(core.tile(), 0, 0)?)
    });
    let tiles = with_kernel(&device, once);
    one_object(&device, &tiles).wait(LONG).unwrap();
    let second = one_object(&device, &tiles).wait(5 * SHORT).unwrap_err();
    assert_mentions(
        second,
        &["lock 1 of tile (2, 1) to hold 1", "cause: the core of tile (2, 1) has finished"],
    );
}

/// A watchdog once killed a correct kernel for being slow.
#[test]
fn a_slow_core_is_still_progressing_and_has_no_cause() {
    let device = Device::open("virtual:vck5000").unwrap();
    let slow = Kernel::new(async |core| {
        loop {
            core.pause().await?;
        }
    });
    let tiles = with_kernel(&device, slow);
    let failure = one_object(&device, &tiles).wait(5 * SHORT).unwrap_err();
    let diagnosis = failure.error().diagnosis().unwrap();
    assert!(diagnosis.is_progressing() && diagnosis.causes().count() == 0, "{diagnosis}");
    assert_mentions(diagnosis, &["the core of tile (2, 1) is computing"]);
}

#[test]
fn a_damaged_snapshot_file_is_refused_with_the_cause() {
    let (device, folder) = (Device::open("virtual:vck5000").unwrap(), tempfile::tempdir().unwrap());
    let (_tiles, file) = (Loop::new(&device, 2, 2), folder.path().join("array.json"));
    let snapshot = device.snapshot().unwrap();
    snapshot.save(&file).unwrap();
    assert_eq!(Snapshot::open(&file).unwrap(), snapshot);
    let text = std::fs::read_to_string(&file).unwrap();
    for (damaged, cause) in [
        (text[..text.len() / 2].to_owned(), "EOF"),
        (text.replace("\"version\":1", "\"version\":2"), "version 2"),
        (text.replace("xcvc1902", "xcvc0"), "`chip`"),
        (text.replace("\"tile\":[2,1],\"words\":[", "\"tile\":[2,1],\"words\":[0,"), "(2, 1)"),
        (text.replace("\"tile\":[2,1]", "\"tile\":[2,2]"), "tile (2, 1) is missing"),
    ] {
        std::fs::write(&file, damaged).unwrap();
        assert_mentions(Snapshot::open(&file).unwrap_err(), &[cause]);
    }
}

#[derive(Clone, Copy, Debug)]
enum Breakage {
    Route(Port),
    ReleaseValue(u8),
    Length(u8),
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, max_shrink_iters: 8, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn breaking_one_thing_in_a_working_design_gets_that_tile_named(
        row in 1..=4u8,
        breakage in prop_oneof![
            prop_oneof![Just(Port::dma(0)), Just(Port::south(0))].prop_map(Breakage::Route),
            (0..4u8).prop_map(Breakage::ReleaseValue),
            (0..4u8).prop_map(Breakage::Length),
        ],
    ) {
        let device = Device::open("virtual:vck5000").unwrap();
        let (tiles, array) = (Loop::new(&device, 2, 4), device.array());
        tiles.assert_works(3);
        let victim = array.tile(tile(row)).unwrap();
        let rewrite = |slot: u8, change: &dyn Fn(&mut Descriptor)| {
            let mut descriptor = victim.slot(slot).unwrap().read().unwrap();
            change(&mut descriptor);
            victim.slot(slot).unwrap().write(&descriptor).unwrap();
        };
        match breakage {
            Breakage::Route(master) => victim.switch().disable(Side::Master, master).unwrap(),
            Breakage::ReleaseValue(slot) => rewrite(slot, &|it| it.release = it.acquire),
            // The receiver wants more or the sender gives less. The reverse gives wrong data, not a hang.
            Breakage::Length(slot @ 0..2) => rewrite(slot, &|it| it.length.0 += 52),
            Breakage::Length(slot) => rewrite(slot, &|it| it.length.0 -= 52),
        }
        let diagnosis = diagnose(&tiles, 24);
        let names_it = |finding: &aie_runtime::Finding| finding.tile == Some(tile(row));
        prop_assert!(diagnosis.causes().any(names_it), "{breakage:?} in row {row}:{diagnosis}");
    }
}
