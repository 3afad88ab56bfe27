//! Tests against the running kernel that need what users cannot do: registering a pipe, whose reads
//! complete when the test says, and writing the ring in the device's place.

use std::fs::File;
use std::io::{ErrorKind, PipeWriter, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use aie_hal::aql::Status;
use aie_hal::storage::Submission;
use aie_hal::{Bytes, HostAddr};
use rustix::io::Errno;
use rustix::io_uring::IoringOp;
use zerocopy::{FromZeros, IntoBytes};

use super::*;

const LONG: Duration = Duration::from_secs(30);
const SHORT: Duration = Duration::from_millis(20);

/// `None`, having said why, where the kernel has no direct mode.
fn open(files: Vec<File>, mode: Mode) -> Option<Storage> {
    let device = Device::open("virtual:vck5000,host-window").unwrap();
    let options = StorageOptions { mode: Some(mode), ring_entries: 8, poller_idle: Duration::ZERO };
    match Storage::start(&device, files.into(), 4096, options) {
        Err(Error::Unsupported(reason)) => {
            eprintln!("skipped: {reason}");
            None
        }
        storage => Some(storage.unwrap()),
    }
}

fn over_pipes(count: usize) -> Option<(Storage, Queue, Vec<PipeWriter>)> {
    let pipes = (0..count).map(|_| std::io::pipe().unwrap());
    let (readers, writers) =
        pipes.map(|(reader, writer)| (OwnedFd::from(reader).into(), writer)).unzip();
    let storage = open(readers, Mode::Direct)?;
    let queue = storage.payload().device().new_queue();
    Some((storage, queue, writers))
}

fn until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < LONG, "it never happened");
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn counts(results: Vec<std::io::Result<usize>>) -> Vec<usize> {
    results.into_iter().map(Result::unwrap).collect()
}

#[test]
fn completions_in_any_order_find_their_requests_while_other_queues_run() {
    let Some((storage, queue, mut writers)) = over_pipes(5) else { return };
    let requests: Vec<_> = (0..5).map(|n| Request::read(n, 0, 8 * u64::from(n), 8)).collect();
    let batch = storage.submit(&queue, &requests).unwrap();
    until(|| {
        batch.wait(SHORT).unwrap_err().to_string().contains("5 are with the operating system")
    });

    for (done, n) in [3, 0, 4, 2, 1].into_iter().enumerate() {
        queue.device().queue().join([]).unwrap().wait(LONG).unwrap();
        writers[n].write_all(&[n as u8 + 1; 8][..=n]).unwrap();
        until(|| {
            batch.event().poll();
            batch.results().unwrap()[n].is_ok()
        });
        assert_eq!(batch.results().unwrap().iter().flatten().count(), done + 1);
    }
    assert_eq!(counts(batch.wait(LONG).unwrap()), [1, 2, 3, 4, 5]);
    assert_eq!(
        storage.payload().slice(16..26).unwrap().to_vec().unwrap(),
        [3, 3, 3, 0, 0, 0, 0, 0, 4, 4]
    );
}

#[test]
fn after_a_cancel_the_kernel_no_longer_touches_the_payload_and_the_ring_works() {
    let Some((storage, queue, mut writers)) = over_pipes(1) else { return };
    let stuck = storage.submit(&queue, &[Request::read(0, 0, 0, 4)]).unwrap();
    let behind = storage.submit(&queue.device().new_queue(), &[Request::read(0, 0, 4, 4)]).unwrap();
    assert!(matches!(stuck.wait(SHORT), Err(Error::Timeout { .. })));
    stuck.event().cancel().unwrap();
    for batch in [stuck, behind] {
        assert!(matches!(batch.wait(LONG), Err(Error::Failed { status: Status::CANCELLED, .. })));
        assert_eq!(
            batch.results().unwrap()[0].as_ref().unwrap_err().kind(),
            ErrorKind::Interrupted
        );
    }

    storage.payload().write(0, b"my bytes").unwrap();
    writers[0].write_all(b"late").unwrap();
    let next = storage.submit(&queue, &[Request::read(0, 0, 8, 4)]).unwrap();
    assert_eq!(counts(next.wait(LONG).unwrap()), [4]);
    assert_eq!(storage.payload().slice(..12).unwrap().to_vec().unwrap(), b"my byteslate");
}

#[test]
fn a_cancel_is_over_for_one_thread_while_another_is_the_first_to_see_it() {
    let Some((storage, queue, _writers)) = over_pipes(1) else { return };
    let owner = || storage.session.server.ring().unwrap().layout().owner;
    for _ in 0..40 {
        let stuck = storage.submit(&queue, &[Request::read(0, 0, 0, 4)]).unwrap();
        until(|| stuck.event().poll().is_none() && owner() != 0);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                while stuck.event().poll().is_none() {}
                assert_eq!(owner(), 0);
            });
            stuck.event().cancel().unwrap();
            assert_eq!(owner(), 0);
        });
    }
}

#[test]
fn a_lease_outlives_the_storage_and_the_batch_and_then_lets_go() {
    let Some((storage, queue, mut writers)) = over_pipes(1) else { return };
    let (payload, session) =
        (storage.payload().slice(..4).unwrap(), Arc::downgrade(&storage.session));
    let batch = storage.submit(&queue, &[Request::read(0, 0, 0, 4)]).unwrap();
    assert!(matches!(batch.wait(SHORT), Err(Error::Timeout { .. })));
    std::mem::forget(batch);
    drop(storage);
    assert_eq!(session.strong_count(), 1);

    writers[0].write_all(b"kept").unwrap();
    assert_eq!(payload.to_vec().unwrap(), b"kept");
    assert_eq!(session.strong_count(), 0);
    // The pipe breaks once the kernel too has let go of its other end.
    until(|| writers[0].write(b"?").is_err());
}

#[test]
fn closing_the_device_ends_a_stuck_batch() {
    let Some((storage, queue, _writers)) = over_pipes(1) else { return };
    let session = Arc::downgrade(&storage.session);
    assert!(storage.submit(&queue, &[Request::read(0, 0, 0, 4)]).unwrap().wait(SHORT).is_err());
    drop((storage, queue));
    assert_eq!(session.strong_count(), 0);
}

#[test]
fn relay_tickets_wrap() {
    let storage = open(vec![tempfile::tempfile().unwrap()], Mode::Relay).unwrap();
    let tail = || storage.session.server.ring().unwrap().submission_tail();
    let (before, queue) = (tail(), storage.payload().device().queue());
    let requests: Vec<_> = (0..80).map(|n| Request::write(0, 0, 0, n)).collect();
    let results = storage.submit(&queue, &requests).unwrap().wait(LONG).unwrap();
    assert_eq!(counts(results), (0..80).collect::<Vec<_>>());
    assert_eq!(before.overflowing_add(80), (tail(), true));
}

/// Publishes `entry` as a device would, and returns its result.
fn run_raw(storage: &Storage, entry: Submission) -> i32 {
    let server = &storage.session.server;
    let (ring, at) =
        (server.ring().unwrap(), |address| server.find(HostAddr(address), Bytes(4)).unwrap());
    let (layout, ticket) = (ring.layout(), ring.submission_tail());
    let slot = layout.submissions + 64 * u64::from(ticket % layout.submission_entries);
    server.find(HostAddr(slot), Bytes(64)).unwrap().write(0, entry.as_bytes()).unwrap();
    aie_hal::mem::fence();
    at(layout.submission_tail).store(0, ticket.wrapping_add(1)).unwrap();
    until(|| {
        server.attend();
        ring.release()
    });
    let completion = layout.completions + 16 * u64::from(ticket % layout.completion_entries);
    at(completion + 8).load::<u32>(0).unwrap() as i32
}

#[test]
fn a_hostile_ring_reaches_no_other_operation_file_or_address() {
    for mode in [Mode::Direct, Mode::Relay] {
        let [registered, private] = [b"open", b"mine"].map(|text| {
            let file = tempfile::tempfile().unwrap();
            file.write_all_at(text, 0).map(|()| file).unwrap()
        });
        let Some(storage) = open(vec![registered.try_clone().unwrap()], mode) else { continue };
        let mut bystander = *b"safe";
        let (payload, elsewhere) =
            (storage.payload().host_address().0, bystander.as_mut_ptr() as u64);
        let attempt = |opcode: IoringOp, flags, file, address| {
            let mut entry = Submission::new_zeroed();
            (entry.opcode, entry.flags, entry.file) = (opcode as u8, flags, file);
            (entry.address, entry.length) = (address, 4);
            run_raw(&storage, entry)
        };
        let (fixed, descriptor) = (Submission::FIXED_FILE, private.as_raw_fd() as u32);
        for (opcode, flags, file, address, refusal) in [
            (IoringOp::Read, fixed, 0, elsewhere, Errno::ACCESS),
            (IoringOp::Write, fixed, 0, elsewhere, Errno::ACCESS),
            (IoringOp::Nop, fixed, 0, 0, Errno::ACCESS),
            (IoringOp::ReadFixed, 0, descriptor, payload, Errno::ACCESS),
            (IoringOp::WriteFixed, 0, descriptor, payload, Errno::ACCESS),
            (IoringOp::ReadFixed, fixed, 1, payload, Errno::BADF),
            (IoringOp::ReadFixed, fixed, 0, elsewhere, Errno::FAULT),
            (IoringOp::WriteFixed, fixed, 0, elsewhere, Errno::FAULT),
            (IoringOp::ReadFixed, fixed, 0, payload + 4093, Errno::FAULT),
            (IoringOp::ReadFixed, fixed, 0, payload - 1, Errno::FAULT),
        ] {
            let result = attempt(opcode, flags, file, address);
            assert_eq!(
                result,
                -refusal.raw_os_error(),
                "{mode}: {opcode:?} of {file} at {address:#x}"
            );
        }
        assert_eq!(std::hint::black_box(&bystander), b"safe");
        assert_eq!(std::io::read_to_string(&private).unwrap(), "mine");
        assert_eq!(std::io::read_to_string(&registered).unwrap(), "open");
        assert!(storage.payload().to_vec().unwrap().iter().all(|&byte| byte == 0));

        assert_eq!(attempt(IoringOp::ReadFixed, fixed, 0, payload), 4);
        assert_eq!(storage.payload().slice(..4).unwrap().to_vec().unwrap(), b"open");
    }
}
