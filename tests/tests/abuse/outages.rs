//! Either end of a served board goes away at a random moment of a stream of jobs.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use aie_runtime::{Col, Device, Error, Result, TileId};
use aie_tests::{LONG, Loop, OBJECT, Server, ServingThread, example, words};

use crate::{Random, size};

const BOARDS: [&str; 2] = ["virtual:vck5000", "virtual:vck5000,stock"];
const DEADLINE: Duration = Duration::from_millis(200);

fn pause(random: &mut Random) {
    std::thread::sleep(Duration::from_micros(random.below(30_000) as u64));
}

/// The buffers are used again and again, so a job that did not run leaves the last one's result.
fn stream_until_it_fails(tiles: &Loop) -> Result<()> {
    let pool = tiles.design.device().pool();
    let [mut input, mut output] = [pool.zeroed(16 * OBJECT)?, pool.zeroed(16 * OBJECT)?];
    for seed in 0.. {
        let data = words(seed, input.len());
        input.write(0, &data)?;
        let job = tiles.design.submit([input.to(tiles.into), output.from(tiles.out_of)])?;
        [input, output] = job.wait(DEADLINE)?;
        assert!(output.to_vec()? == data, "stale data passed for job {seed}");
    }
    Ok(())
}

/// Returns the error that `outage` causes a client, which has closed the device by then.
fn interrupt(name: &str, random: &mut Random, outage: impl FnOnce()) -> Error {
    let device = Device::open(name).unwrap();
    let tiles = Loop::new(&device, 2, 2);
    tiles.assert_works(random.word());
    device.set_timeout(DEADLINE);
    let (report, reports) = mpsc::channel();
    std::thread::spawn(move || {
        let ending = stream_until_it_fails(&tiles);
        drop((tiles, device));
        report.send(ending)
    });
    pause(random);
    outage();
    reports.recv_timeout(LONG).expect("the client ends, and saw no wrong data").unwrap_err()
}

#[test]
fn a_server_is_killed_stopped_frozen_or_replaced() {
    for board in BOARDS {
        let (mut server, mut random) = (Server::start(board), Random::new(0));
        let name = server.name();
        for _ in 0..size(1, 15) {
            for signal in ["KILL", "TERM"] {
                interrupt(&name, &mut random, || _ = server.end(signal));
                server.restart();
            }
            interrupt(&name, &mut random, || {
                server.end("KILL");
                server.restart();
            });
            interrupt(&name, &mut random, || server.signal("STOP"));
            server.signal("CONT");
        }
        Loop::new(&Device::open(&name).unwrap(), 2, 2).assert_works(0);
    }
}

#[test]
fn the_bars_turn_to_all_ones() {
    let mut random = Random::new(1);
    for options in ["", "stock"].repeat(size(1, 30)) {
        let server = ServingThread::start(options);
        interrupt(&server.name(), &mut random, || server.board().kill_link());
        aie_tests::assert_mentions(Device::open(&server.name()).unwrap_err(), &["all ones"]);
    }
}

#[test]
fn a_client_is_killed_and_the_next_one_starts_clean() {
    for board in BOARDS {
        let (server, mut random) = (Server::start(board), Random::new(2));
        for _ in 0..size(3, 40) {
            let mut client = example("quickstart");
            client.env("AIE_DEVICE", server.name()).arg("/dev/zero").stdout(Stdio::piped());
            let mut client = client.spawn().unwrap();
            let mut lines = BufReader::new(client.stdout.take().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap().starts_with("tiles")));
            pause(&mut random);
            client.kill().unwrap();
            client.wait().unwrap();

            let device = Device::open(&server.name()).unwrap();
            let shim = device.array().tile(TileId::shim(Col(2))).unwrap().snapshot().unwrap();
            assert!(shim.channels().all(|channel| channel.status.is_idle()));
            assert_eq!(shim.routes().count(), 0);
            Loop::new(&device, 2, 1).assert_works(random.word());
        }
    }
}
