//! Storage against the running kernel, in both modes and on both kinds of firmware.

#![cfg(all(target_os = "linux", feature = "virtual"))]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;

use aie_runtime::external::ExternalMemory;
use aie_runtime::hal::aql::Status;
use aie_runtime::storage::{Mode, Request, Storage, StorageOptions};
use aie_runtime::{Bytes, Col, Device, Error, Program};
use rustix::fs::OFlags;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::NamedTempFile;

const LONG: Duration = Duration::from_secs(30);
const RING: u32 = 16;
const PAYLOAD: usize = 1 << 16;

fn small_ring() -> StorageOptions {
    let mut options = StorageOptions::default();
    (options.ring_entries, options.poller_idle) = (RING, Duration::from_millis(1));
    options
}

/// Runs `test` in direct mode, in relay mode, and in relay mode on the vendor's firmware.
fn everywhere<const N: usize>(
    files: impl Fn() -> [File; N],
    test: impl Fn(&Device, &Storage, &[File; N]),
) {
    for options in [",host-window", "", ",stock"] {
        let (device, files) =
            (Device::open(&format!("virtual:vck5000{options}")).unwrap(), files());
        let registered = files.iter().map(|file| file.try_clone().unwrap());
        let storage = Storage::open_with(&device, registered, PAYLOAD, small_ring()).unwrap();
        match (options, storage.why_relay()) {
            (",host-window", Some(reason)) => {
                // Only the machine may be at fault, or a broken direct mode would pass as skipped.
                let is_old = rustix::system::uname().release().to_bytes() < &b"6"[..];
                let refused = ["Operation not permitted", "not implemented", "allocate memory"];
                assert!(is_old || refused.iter().any(|why| reason.contains(why)), "{reason}");
                eprintln!("skipped direct mode: {reason}");
            }
            (",host-window", None) => assert_eq!(storage.mode(), Mode::Direct),
            _ => assert_eq!(storage.mode(), Mode::Relay),
        }
        eprintln!("on {device:?}");
        test(&device, &storage, &files);
        assert_eq!(device.virtual_board().unwrap().incidents(), []);
    }
}

fn noise(len: usize) -> Vec<u8> {
    (0..len as u32).map(|n| (n.wrapping_mul(0x9E37_79B9) >> 23) as u8).collect()
}

fn holding(data: &[u8]) -> File {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(data, 0).unwrap();
    file
}

fn contents(file: &File) -> Vec<u8> {
    let mut data = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut data, 0).unwrap();
    data
}

fn plain(results: Vec<io::Result<usize>>) -> Vec<Result<usize, ErrorKind>> {
    results.into_iter().map(|result| result.map_err(|error| error.kind())).collect()
}

#[test]
fn a_batch_of_ten_rings_is_one_packet() {
    let (count, data) = (10 * u64::from(RING), noise(PAYLOAD));
    // Backwards through the file, and each a different length, so that no result fits another.
    let place = |n: u64| ((count - 1 - n) * 256, n * 256, 1 + n as u32);
    everywhere(
        || [holding(&data), holding(&[])],
        |device, storage, [_, copy]| {
            let reads: Vec<_> =
                (0..count).map(place).map(|(at, to, len)| Request::read(0, at, to, len)).collect();
            let writes: Vec<_> =
                (0..count).map(place).map(|(at, to, len)| Request::write(1, at, to, len)).collect();
            let before = device.counts().packets;
            let results = storage.submit(&device.queue(), &reads).unwrap().wait(LONG).unwrap();
            assert!(device.counts().packets - before <= 1);
            assert_eq!(plain(results), (1..=count as usize).map(Ok).collect::<Vec<_>>());

            drop(storage.submit_exact(&device.new_queue(), &writes).unwrap());
            storage.flush(&device.queue()).unwrap().wait(LONG).unwrap();
            let mut expected = vec![0; (count as usize - 1) * 256 + 1];
            for (at, _, len) in (0..count).map(place) {
                let range = at as usize..at as usize + len as usize;
                expected[range.clone()].copy_from_slice(&data[range]);
            }
            assert!(contents(copy) == expected);
        },
    );
}

#[test]
fn a_batch_that_starts_after_the_poller_has_gone_to_sleep_completes() {
    everywhere(
        || [holding(b"awake")],
        |device, storage, _| {
            for _ in 0..2 {
                let trigger = device.queue().trigger().unwrap();
                let held = device.queue().after([trigger.event()]).unwrap();
                let batch = storage.submit(&held, &[Request::read(0, 0, 0, 5)]).unwrap();
                assert!(matches!(
                    batch.wait(Duration::from_millis(100)),
                    Err(Error::Timeout { .. })
                ));
                trigger.fire();
                assert_eq!(plain(batch.wait(LONG).unwrap()), [Ok(5)]);
            }
        },
    );
}

#[test]
fn short_reads_and_errors_are_reported_for_each_request() {
    let named = NamedTempFile::new().unwrap();
    std::fs::write(&named, b"0123456789").unwrap();
    let full = || File::options().write(true).open("/dev/full").unwrap();
    everywhere(
        || [File::open(&named).unwrap(), full()],
        |device, storage, _| {
            storage.payload().write(0, b"................").unwrap();
            let requests = [
                Request::read(0, 6, 0, 8),
                Request::read(0, 10, 8, 4),
                Request::read(0, 0, PAYLOAD as u64, 0),
                Request::read(0, 0, 12, 2),
                Request::write(1, 0, 100, 4),
                Request::write(0, 2, 100, 4),
                Request::read(1, 0, 14, 2),
            ];
            let mut results =
                storage.submit(&device.queue(), &requests).unwrap().wait(LONG).unwrap();
            for wrong_way in results.split_off(5) {
                const EBADF: i32 = 9;
                assert_eq!(wrong_way.unwrap_err().raw_os_error(), Some(EBADF));
            }
            assert_eq!(plain(results), [Ok(4), Ok(0), Ok(0), Ok(2), Err(ErrorKind::StorageFull)]);
            let bytes = |range: std::ops::Range<usize>| storage.payload().slice(range).unwrap();
            assert_eq!(bytes(0..14).to_vec().unwrap(), b"6789........01");
            bytes(16..PAYLOAD).to_vec().unwrap();
            let unread = bytes(15..16).to_vec().unwrap_err().to_string();
            assert!(unread.contains("request 6 of the storage batch failed"), "{unread}");
            let copy = device.queue().copy(&bytes(12..16), &bytes(32..36)).unwrap().wait(LONG);
            assert_eq!(copy.unwrap_err().status(), Some(Status::IO_FAILED));
            assert_eq!(std::fs::read(&named).unwrap(), b"0123456789");

            let error = storage.flush(&device.queue()).unwrap().wait(LONG).unwrap_err();
            assert!(error.to_string().contains("cannot make file 1 durable"), "{error}");
        },
    );
}

#[test]
fn an_exact_batch_that_falls_short_stops_what_depends_on_it() {
    everywhere(
        || [holding(b"abc"), holding(&[])],
        |device, storage, [_, output]| {
            let requests = [Request::read(0, 0, 8, 3), Request::read(0, 1, 0, 8)];
            let read = storage.submit_exact(&device.queue(), &requests).unwrap();
            let write = storage.submit(&device.new_queue(), &[Request::write(1, 0, 0, 8)]).unwrap();
            assert!(matches!(
                write.wait(LONG),
                Err(Error::Failed { status: Status::IO_FAILED, .. })
            ));
            assert_eq!(
                read.wait(LONG).unwrap_err().to_string(),
                "the storage batch failed: request 1, to read 8 bytes at 1 of file 0: only 2 bytes were moved"
            );
            assert_eq!(contents(output), b"");
            assert!(matches!(storage.payload().to_vec(), Err(Error::Incomplete { .. })));

            let again =
                storage.submit_exact(&device.queue(), &[Request::read(0, 0, 0, 3)]).unwrap();
            assert_eq!(plain(again.wait(LONG).unwrap()), [Ok(3)]);
        },
    );
}

#[test]
fn scattered_reads_make_no_bytes_between_them_valid() {
    everywhere(
        || [holding(b"abcd")],
        |device, storage, _| {
            let short = storage.submit_exact(&device.queue(), &[Request::read(0, 0, 0, 400)]);
            short.unwrap().wait(LONG).unwrap_err();
            let requests: Vec<_> = (1..40).map(|n| Request::read(0, 0, 8 * n, 4)).collect();
            storage.submit_exact(&device.queue(), &requests).unwrap().wait(LONG).unwrap();
            for word in 0..100 {
                let bytes = storage.payload().slice(4 * word..4 * word + 4).unwrap().to_vec();
                let was_read = word % 2 == 0 && (2..80).contains(&word);
                assert_eq!(bytes.ok(), was_read.then(|| b"abcd".to_vec()), "word {word}");
            }
        },
    );
}

#[test]
fn reads_transfers_and_writes_order_themselves_with_no_wait_between() {
    const BLOCK: usize = 4096;
    let data = noise(12 * BLOCK);
    everywhere(
        || [holding(&data), holding(&[])],
        |device, storage, [_, output]| {
            let design =
                device.load(&Program::pass_through(Col(2), 2, Bytes(1024)).unwrap()).unwrap();
            let (queue, ports) =
                (device.new_queue(), ["in", "out"].map(|name| design.port(name).unwrap()));
            let block = |at: usize| storage.payload().slice(at..at + BLOCK).unwrap();
            for at in (0..data.len()).step_by(BLOCK) {
                let (input, result) = (at % (2 * BLOCK), 2 * BLOCK + at % (2 * BLOCK));
                storage
                    .submit_exact(
                        &queue,
                        &[Request::read(0, at as u64, input as u64, BLOCK as u32)],
                    )
                    .unwrap();
                drop(
                    design
                        .submit([block(input).to(ports[0]), block(result).from(ports[1])])
                        .unwrap(),
                );
                storage
                    .submit_exact(
                        &queue,
                        &[Request::write(1, at as u64, result as u64, BLOCK as u32)],
                    )
                    .unwrap();
            }
            storage.flush(&queue).unwrap().wait(LONG).unwrap();
            assert!(contents(output) == data);
        },
    );
}

#[test]
fn the_relay_moves_a_request_of_several_mebibytes_and_counts_a_short_one() {
    let (device, data) = (Device::open("virtual:vck5000").unwrap(), noise((2 << 20) + 5));
    let copy = holding(&[]);
    let storage =
        Storage::open(&device, [holding(&data), copy.try_clone().unwrap()], 3 << 20).unwrap();
    for request in [Request::read(0, 0, 0, 3 << 20), Request::write(1, 0, 0, data.len() as u32)] {
        let results = storage.submit(&device.queue(), &[request]).unwrap().wait(LONG).unwrap();
        assert_eq!(plain(results), [Ok(data.len())]);
    }
    assert!(contents(&copy) == data);
    let used = device.pool().stats().used;
    drop(storage);
    assert!(used.0 - device.pool().stats().used.0 > 3 << 20);
}

#[test]
fn a_file_that_bypasses_the_page_cache_works_in_every_mode() {
    let (named, data) = (NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), noise(8192));
    let uncached = || rustix::fs::open(named.path(), OFlags::RDWR | OFlags::DIRECT, 0.into());
    if let Err(error) = uncached() {
        return eprintln!("skipped: this file system has no O_DIRECT ({error})");
    }
    everywhere(
        || {
            std::fs::write(&named, &data).unwrap();
            [uncached().unwrap().into()]
        },
        |device, storage, _| {
            for request in [Request::read(0, 4096, 0, 8192), Request::write(0, 0, 0, 4096)] {
                let batch = storage.submit(&device.queue(), &[request]).unwrap();
                assert_eq!(plain(batch.wait(LONG).unwrap()), [Ok(4096)]);
            }
            assert!(std::fs::read(&named).unwrap() == data[4096..].repeat(2));
        },
    );
}

/// The limit is the whole process's, so the test runs itself again in one of its own.
#[test]
fn the_file_size_limit_gives_errors_and_no_signal() {
    if std::env::var_os("AIE_TEST_ALONE").is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let alone = alone.arg("the_file_size_limit").env("AIE_TEST_ALONE", "").output().unwrap();
        return assert!(alone.status.success(), "{alone:?}");
    }
    let limit = |current| {
        setrlimit(Resource::Fsize, Rlimit { current, ..getrlimit(Resource::Fsize) }).unwrap()
    };
    everywhere(
        || [holding(&[0; 200])],
        |device, storage, [file]| {
            let shared = file.try_clone().unwrap().into();
            let memory = ExternalMemory::import(device, shared, Bytes(200)).unwrap();
            let mapped = memory.map::<u8>(Bytes(0), 200).unwrap();
            let before = getrlimit(Resource::Fsize).current;
            limit(Some(100));
            let requests = [Request::write(0, 90, 0, 20), Request::write(0, 100, 10, 1)];
            let results = storage.submit(&device.queue(), &requests).unwrap().wait(LONG).unwrap();
            assert_eq!(plain(results), [Ok(10), Err(ErrorKind::FileTooLarge)]);
            let published = device.queue().publish(&mapped).unwrap().wait(LONG);
            let created = ExternalMemory::create(device, Bytes(101)).map(drop);
            for error in [published.unwrap_err(), created.unwrap_err()] {
                assert!(error.to_string().contains("File too large"), "{error}");
            }
            limit(before);
        },
    );
}

#[test]
fn bad_input_is_refused_before_anything_is_sent() {
    let device = Device::open("virtual:vck5000").unwrap();
    let refusal = |error: Error, words: &str| assert!(error.to_string().contains(words), "{error}");
    let named = NamedTempFile::new().unwrap();
    let pipe = std::os::fd::OwnedFd::from(io::pipe().unwrap().0);
    refusal(Storage::open(&device, [], 1).unwrap_err(), "at least one file");
    refusal(
        Storage::open(&device, [holding(&[]), pipe.into()], 1).unwrap_err(),
        "file 1 cannot seek",
    );
    let appending = File::options().append(true).open(&named).unwrap();
    refusal(Storage::open(&device, [appending], 1).unwrap_err(), "appending");
    for payload in [0, (1 << 30) + 1] {
        refusal(Storage::open(&device, [holding(&[])], payload).unwrap_err(), "1 byte to 1 GiB");
    }
    let mut options = small_ring();
    options.mode = Some(Mode::Direct);
    refusal(Storage::open_with(&device, [holding(&[])], 1, options).unwrap_err(), "host memory");
    options.ring_entries = 24;
    refusal(Storage::open_with(&device, [holding(&[])], 1, options).unwrap_err(), "power of two");

    let (storage, sent) = (Storage::open(&device, [holding(&[])], 64).unwrap(), device.counts());
    let (good, mut unknown) = (Request::read(0, 0, 0, 64), Request::read(0, 0, 0, 1));
    unknown.operation = 22;
    for (request, words) in [
        (unknown, "request 1 has operation 22"),
        (Request::read(1, 0, 0, 1), "names file 1"),
        (Request::write(0, 0, 1, 64), "payload of 64 bytes"),
        (Request::read(0, 0, u64::MAX, 2), "payload of 64 bytes"),
        (Request::read(0, u64::MAX, 0, 0), "any file"),
    ] {
        refusal(storage.submit(&device.queue(), &[good, request]).unwrap_err(), words);
    }
    refusal(storage.submit(&device.queue(), &[]).unwrap_err(), "not 0");
    let other = Device::open("virtual:vck5000").unwrap();
    refusal(storage.submit(&other.queue(), &[good]).unwrap_err(), "another device");
    assert_eq!(device.counts(), sent);
}

#[test]
fn requests_whose_order_would_matter_are_refused() {
    let (device, file) = (Device::open("virtual:vck5000").unwrap(), holding(b"0123456789"));
    let storage = Storage::open(&device, [file.try_clone().unwrap(), file], 64).unwrap();
    let submit = |requests: &[Request]| storage.submit_exact(&device.queue(), requests);
    let (long, within) = (Request::read(0, 0, 0, 8), Request::read(0, 1, 1, 2));
    for (third, place) in [
        (Request::read(0, 0, 7, 2), "byte 7 of the payload"),
        (Request::write(0, 20, 4, 2), "byte 4 of the payload"),
        (Request::write(1, 6, 32, 2), "byte 6 of file 0"),
    ] {
        let error = submit(&[long, within, third]).unwrap_err().to_string();
        assert!(error.contains(&format!("requests 0 and 2 both use {place}")), "{error}");
    }
    submit(&[long, within, Request::read(1, 0, 8, 2)]).unwrap().wait(LONG).unwrap();
    assert_eq!(storage.payload().slice(..10).unwrap().to_vec().unwrap(), b"0123456701");
}
