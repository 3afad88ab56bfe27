//! The driver's rules that XRT never puts to the test. `cargo xtask rig xrt` covers the rest.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod client;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aie_accel::{Chip, Driver, Injected, Linux, Options, Report};
use aie_hal::Bytes;
use aie_hal::pattern::Pattern;
use aie_hal::tile::Description;
use aie_program::graph::{Code, Graph};
use client::*;
use libc::{EAGAIN, EBUSY, EFAULT, EINVAL, ENOENT, ENOSPC, ETIME};
use zerocopy::IntoBytes;

type Log = Arc<Mutex<String>>;

fn driver(chip: Chip, linux: Linux) -> (Driver, Log) {
    let (mut options, log) = (Options::new(chip), Log::default());
    let sink = log.clone();
    options.linux = linux;
    options.report = Arc::new(move |report: Report<'_>| *sink.lock().unwrap() += &report.text);
    (Driver::new(options), log)
}

#[track_caller]
fn assert_said(log: &Log, words: &str) {
    let text = std::mem::take(&mut *log.lock().unwrap());
    assert!(text.contains(words), "{text:?} lacks {words:?}");
}

/// A design whose output is `gain` times the sum of the first words of all its inputs so far.
struct Total {
    pdi: Vec<u8>,
    stream: Vec<u8>,
}

impl Total {
    fn new(gain: i32) -> Self {
        let code = Code::assembly(
            "lda r8, [p0, #0]\nlda r9, [p2, #0]\nlda r10, [p3, #0]\nmul r8, r8, r9\nadd r8, r8, r10\n\
             st r8, [p1, #0]\nst r8, [p4, #0]",
        );
        let mut graph = Graph::new();
        let x = graph.input::<i32>("x", 1);
        let (y, sum) = (graph.fifo::<i32>("y", 1), graph.fifo::<i32>("sum", 1));
        let gain = graph.parameter("gain", &[gain]);
        graph.kernel("k", &code).reads(x).writes(y).takes(gain).reads_delayed(sum, 1).writes(sum);
        graph.output("y", y);
        let (chip, word) = (Description::NPU1, Pattern::contiguous(Bytes(4)).unwrap());
        let program = graph.build(chip).unwrap();
        let stream = program.instructions(chip, &[("x", word.clone()), ("y", word)]).unwrap();
        Self { pdi: program.to_pdi(chip).unwrap(), stream: stream.as_bytes().into() }
    }

    fn add_one(&self, client: &Client, context: Context, unit: u32) -> u32 {
        let [x, y] = [1u32, 0].map(|word| client.filled(1, word.as_bytes()));
        assert_eq!(client.run(context, client.launch(unit, &self.stream, &[x.host, y.host])), 4);
        client.words(y.host, 1)[0]
    }
}

#[test]
fn a_design_keeps_its_state_until_sleep_or_another_user_of_its_columns() {
    let ((driver, _), total) = (driver(Chip::Npu1, Linux::V7), Total::new(1));
    let (client, other) = (Client::new(&driver), Client::new(&driver));
    let context = client.context(1, &[&total.pdi, &Total::new(10).pdi]).unwrap();
    let next = || total.add_one(&client, context, 0);
    assert_eq!([next(), next()], [1, 2]);
    total.add_one(&other, other.context(1, &[&total.pdi]).unwrap(), 0);
    assert_eq!(next(), 3, "a narrow context finds a column of its own");
    total.add_one(&other, other.context(4, &[&total.pdi]).unwrap(), 0);
    assert_eq!([next(), next()], [1, 2]);
    driver.suspend();
    assert_eq!([next(), next(), total.add_one(&client, context, 1), next()], [1, 2, 10, 1]);
}

#[test]
fn only_the_newer_driver_unloads_an_idle_design() {
    let total = Total::new(1);
    let both = [Linux::V6_18, Linux::V7].map(|linux| {
        let client = Client::new(&driver(Chip::Npu1, linux).0);
        let context = client.context(1, &[&total.pdi]).unwrap();
        total.add_one(&client, context, 0);
        (client, context)
    });
    std::thread::sleep(Duration::from_secs(5));
    assert_eq!(both.map(|(client, context)| total.add_one(&client, context, 0)), [2, 1]);
}

#[test]
fn the_drivers_differ_in_addresses_and_limits() {
    for (linux, has_address, heap_error, context_error) in
        [(Linux::V6_18, false, EBUSY, EINVAL), (Linux::V7, true, ENOSPC, ENOSPC)]
    {
        let (driver, log) = driver(Chip::Npu1, linux);
        let (client, other) = (Client::new(&driver), Client::new(&driver));
        let shared = client.buffer(1, 100).unwrap();
        assert_eq!(shared.device, if has_address { shared.host } else { u64::MAX });
        assert_eq!(client.buffer(2, HEAP_BYTES).unwrap_err(), heap_error);
        assert_eq!(
            [0, 6].map(|columns| client.context(columns, &[b"."]).unwrap_err()),
            [EINVAL; 2]
        );
        assert_said(&log, "asks for 6 columns; npu1 has 5");

        (0..6).for_each(|_| assert!(other.context(1, &[b"."]).is_ok()));
        assert_eq!(client.context(1, &[b"."]).unwrap_err(), context_error);
        drop(other);
        client.context(5, &[b"."]).unwrap();
    }
}

#[test]
fn the_heap_fills_frees_and_grows() {
    let client = Client::new(&driver(Chip::Npu2, Linux::V7).0);
    let [first, second] = [1, 40 << 20].map(|len| client.buffer(3, len).unwrap());
    assert_eq!([first.device, second.device], [0x400_0000, 0x400_8000]);
    assert_eq!(client.buffer(3, 40 << 20).unwrap_err(), EAGAIN);
    client.call(CLOSE, [second.handle]).unwrap();
    assert_eq!(client.buffer(3, 40 << 20).unwrap().device, second.device);
    assert_eq!(client.buffer(2, 4096).unwrap_err(), EINVAL);
    assert_eq!(client.buffer(2, HEAP_BYTES).unwrap().device, 0x800_0000);
    assert_eq!(client.buffer(3, 40 << 20).unwrap().host - second.host, 40 << 20);
}

#[test]
fn a_bad_packet_ends_as_the_driver_would_end_it_and_the_next_one_runs() {
    let ((driver, log), total) = (driver(Chip::Npu1, Linux::V7), Total::new(1));
    let client = Client::new(&driver);
    let context = client.context(1, &[&total.pdi]).unwrap();
    let data = client.buffer(1, 4).unwrap().host;
    let good = client.launch(0, &total.stream, &[data; 2]).handle as u32;
    let elf = client.packet(20, &[1, 0, 0, 0, 0, 3, 0]).handle as u32;
    let chain = |members: &[u32]| {
        let handles = members.iter().flat_map(|&handle| [handle, 0]);
        client.packet(
            19,
            &Vec::from_iter([members.len() as u32, 0, 0, 0, 0, 0].into_iter().chain(handles)),
        )
    };
    for (packet, state, why) in [
        (client.packet(18, &[1, 0]), 1, "no command 18"),
        (client.packet(22, &[1; 13]), 1, "needs the second NPU"),
        (client.packet(0, &[0, 3, 0, 0, 0, 0]), 1, "names no compute unit"),
        (chain(&[]), 1, "chain of 0 commands"),
        (chain(&[good, 9999]), 1, "names 9999"),
        (chain(&[good, elf]), 1, "mixes kinds"),
        (chain(&[good; 47]), 1, "over 4 KiB"),
        (client.launch(1, &total.stream, &[data; 2]), 5, "no compute unit 1"),
        (client.packet(0, &[1, 1, 0, 0, 0, 0]), 5, "opcode is 1"),
        (client.packet(0, &[1, 3, 0, 64, 0, 4]), 5, "0x40, which is in no buffer of the heap"),
        (client.launch(0, &[7; 64], &[data; 2]), 5, "bad instruction stream"),
        (
            client.launch(0, &total.stream[..total.stream.len() - 4], &[data; 2]),
            5,
            "bad instruction stream",
        ),
        (client.launch(0, &total.stream, &[data, 4096]), 8, "0x1000, which is in no mapped buffer"),
    ] {
        assert_eq!(client.run(context, packet), state, "{why}");
        assert_said(&log, why);
        assert_eq!(client.words(packet.host + 4, 1) == [u32::MAX], state != 1, "{why}");
        driver.suspend();
        assert_eq!(total.add_one(&client, context, 0), 1);
    }
    let unloadable = client.context(1, &[b"no PDI"]).unwrap();
    assert_eq!(client.run(unloadable, client.launch(0, &total.stream, &[data; 2])), 5);
    assert_said(&log, "its PDI does not load");
}

#[test]
fn a_fifth_job_blocks_until_the_context_ends_the_others() {
    let (driver, _) = driver(Chip::Npu1, Linux::V7);
    let client = Client::new(&driver);
    let (context, packet) = (client.context(1, &[b"."]).unwrap(), client.packet(0, &[1]));
    driver.inject(Injected::Hang);
    assert_eq!([(); 4].map(|()| client.submit(context, packet).unwrap()), [0, 1, 2, 3]);
    assert_eq!(client.wait(context, 1, 0), Err(ETIME));
    std::thread::scope(|scope| {
        let fifth = scope.spawn(|| client.submit(context, packet));
        client.call(DESTROY_CONTEXT, [context.handle]).unwrap();
        assert_eq!(fifth.join().unwrap(), Err(EINVAL));
    });
    assert_eq!((client.wait(context, 3, 0), client.words(packet.host, 1)[0] & 0xF), (Ok(()), 6));
}

#[test]
fn no_argument_makes_the_driver_panic() {
    let (driver, _) = driver(Chip::Npu1, Linux::V7);
    let client = Client::new(&driver);
    let context = client.context(1, &[b"."]).unwrap();
    assert_eq!(client.call(CREATE_CONTEXT, [0; 7]), Err(EFAULT));
    assert_eq!(client.call(BO_INFO, [0, 0, 77, 0, 0, 0]), Err(ENOENT));
    assert_eq!(
        client.call(CONFIGURE, [context.handle, client.lend([1u64, 2].as_bytes()), 16]),
        Err(EINVAL)
    );
    assert!(client.file.check_mapping(1 << 32, HEAP_BYTES + 1).is_err());

    let mut seed = 1u64;
    let mut random = move |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % below
    };
    let mut accepted = 0;
    for _ in 0..20_000 {
        let argument = [(); 7].map(|()| match random(10) {
            0..5 => 0,
            5 | 6 => random(6),
            7 => random(6) << 32 | random(6),
            8 => 4096 + 8 * random(512),
            _ => u64::MAX - random(2) * 4095,
        });
        // Not the wait, which may rightly last for ever.
        let code = [0, 9, 0x40, 0x41, 0x42, 0x43, 0x44, 0x45, 0x46, 0x47, 0x4A, 0xBF, 0xC0, 0xCD];
        let number = 0xC038_6400 | code[random(code.len() as u64) as usize];
        accepted += usize::from(client.call(number, argument).is_ok());
    }
    assert!(accepted > 1000, "only {accepted} calls got past the first checks");
}
