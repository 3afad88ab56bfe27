//! The limits in `docs/runtime.md`, and how the host's memory grows with a job.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::time::Duration;

use aie_hal::aql::command::{Command, Translate};
use aie_runtime::image::{self, Format};
use aie_runtime::program::{ElementType, Port};
use aie_runtime::{Bytes, Col, Device, Pattern, Program, Shape, Snapshot, Tensor};
use aie_tests::{LONG, Loop, OBJECT, SCALED_JOBS, assert_mentions, on_both_firmwares, words};

use crate::size;

thread_local! {
    static ASKED: Cell<usize> = const { Cell::new(0) };
}

/// Adds up what each thread asks for, whether or not it frees it again.
struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ASKED.set(ASKED.get().saturating_add(layout.size()));
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that `work` allocates. Unlike a clock, this also shows work that is done twice.
fn allocated(work: impl FnOnce()) -> usize {
    let before = ASKED.get();
    work();
    ASKED.get() - before
}

#[track_caller]
fn is_refused_cheaply<T, E: Display>(cause: &str, request: impl FnOnce() -> Result<T, E>) {
    let mut refusal = None;
    let bytes = allocated(|| refusal = request().err());
    assert_mentions(refusal.expect("it is refused"), &[cause]);
    assert!(bytes < 1 << 20, "refusing took {bytes} bytes");
}

#[test]
fn a_file_that_is_too_large_is_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let file = |limit: u64| {
        let path = folder.path().join("large");
        File::create(&path).unwrap().set_len(limit + 1).unwrap();
        path
    };
    is_refused_cheaply("larger than 1073741824 bytes", || Program::open(file(1 << 30)));
    is_refused_cheaply("larger than 16777216 bytes", || Snapshot::open(file(16 << 20)));
    is_refused_cheaply("larger than 8589934592 bytes", || Tensor::open(file(8 << 30)));
}

#[cfg(target_os = "linux")]
#[test]
fn under_a_memory_cap_the_command_fails_with_the_cause() {
    for (line, cause) in [
        ("inspect /dev/zero", "out of memory"),
        ("status --from /dev/zero", "larger than 16777216 bytes"),
        ("info", "8 GiB"),
    ] {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("ulimit -v 300000; exec \"$0\" {line}")]);
        let ended =
            shell.arg(aie_tests::aie().get_program()).env_remove("AIE_DEVICE").output().unwrap();
        assert_eq!(ended.status.code(), Some(1), "{line}");
        assert_mentions(String::from_utf8_lossy(&ended.stderr), &[cause]);
    }
}

#[test]
fn absurd_sizes_are_refused_cheaply_and_the_device_goes_on() {
    on_both_firmwares(|device| {
        let (pool, tiles) = (device.pool(), Loop::new(device, 2, 1));
        let buffer = pool.zeroed::<u32>(OBJECT).unwrap();
        is_refused_cheaply("out of device memory", || pool.zeroed::<u8>((8 << 30) + 1));
        is_refused_cheaply("out of device memory", || pool.zeroed::<u8>(usize::MAX));
        is_refused_cheaply("overflow", || pool.zeroed::<u64>(usize::MAX));
        is_refused_cheaply("out of device memory", || pool.alloc_aligned::<u8>(1, Bytes(1 << 63)));
        is_refused_cheaply("empty", || pool.zeroed::<()>(usize::MAX));
        is_refused_cheaply("whole number", || buffer.cast::<()>());
        is_refused_cheaply("do not fit", || buffer.slice(..=usize::MAX));
        is_refused_cheaply("do not fit", || buffer.read(usize::MAX, &mut [0]));
        is_refused_cheaply("at most 64", || Shape::new(ElementType::U8, &[1; 65]));
        is_refused_cheaply("too large", || Shape::new(ElementType::U8, &[usize::MAX, 2]));
        is_refused_cheaply("4 GiB", || {
            let port = Port::input("in", Col(2), 0).carrying::<u32>(usize::MAX);
            Program::builder(device.info().chip).port(port).map(drop)
        });
        is_refused_cheaply("64 bits", || Pattern::of::<u32>(&[usize::MAX, 2], &[1, 1]));

        let picture = image::Shape::D2 { width: 1 << 20, height: 1 << 20 };
        let layout = image::Layout::packed("rgba:unorm8".parse::<Format>().unwrap(), picture);
        is_refused_cheaply("out of device memory", || pool.image(layout.unwrap()));
        let packets = [Translate { address: buffer.host_address() }.packet(); 65];
        let gate = device.queue().trigger().unwrap();
        for queue in [device.queue(), device.queue().after([gate.event()]).unwrap()] {
            is_refused_cheaply("64 slots", || queue.dispatch(&packets, &[]));
        }
        #[cfg(unix)]
        is_refused_cheaply("1 GiB", || {
            aie_runtime::storage::Storage::open(device, tempfile::tempfile(), (1 << 30) + 1)
        });

        // A trillion turns over one object are a legal job, which must not be spelled out.
        let endless = Pattern::of::<u32>(&[1 << 40, OBJECT], &[0, 1]).unwrap();
        let bytes = allocated(|| {
            let job = tiles.design.submit(buffer.to(tiles.into).with_pattern(endless));
            job.unwrap().cancel().unwrap();
        });
        assert!(bytes < 1 << 20, "{bytes} bytes");

        device.set_timeout(Duration::MAX);
        device.start_trace(usize::MAX);
        tiles.start(&words(1, OBJECT), OBJECT).wait(Duration::MAX).unwrap();
        tiles.assert_works(2);
        assert_eq!(device.stop_trace().overrun(), 0);
    });
}

/// Tables that double may take twice what they need.
#[track_caller]
fn grows_in_step(usual: usize, work: impl Fn(&Device, usize)) {
    for name in ["virtual:vck5000", "virtual:vck5000,stock"] {
        let [small, large] = [usual, 10 * usual].map(|count| {
            let device = Device::open(name).unwrap();
            allocated(|| work(&device, count))
        });
        assert!(
            large <= 20 * small,
            "{name}: {small} bytes for {usual}, {large} for ten times that"
        );
    }
}

#[test]
fn ten_times_the_buffer() {
    grows_in_step(size(20, 4000), |device, objects| {
        let data = words(3, objects * OBJECT);
        let [_, output] = Loop::new(device, 2, 2).start(&data, data.len()).wait(LONG).unwrap();
        assert!(output.to_vec().unwrap() == data);
    });
}

#[test]
fn ten_times_the_allocations() {
    grows_in_step(size(1000, 100_000), |device, count| {
        let mut buffers: Vec<_> =
            (1..=count).map(|n| device.pool().alloc::<u8>(1 + n % 300)).collect();
        for n in (0..count).step_by(2) {
            buffers[n] = device.pool().alloc(200);
        }
        assert!(buffers.iter().all(Result::is_ok));
    });
}

#[test]
fn ten_times_the_jobs_in_flight() {
    grows_in_step(size(100, 1000), |device, count| {
        let (tiles, data) = (Loop::new(device, 2, 1), words(4, OBJECT));
        let jobs: Vec<_> = (0..count).map(|_| tiles.start(&data, OBJECT)).collect();
        jobs.into_iter().for_each(|job| drop(job.wait(LONG).unwrap()));
    });
}

/// Nor may dropping the chain take a stack frame for each link.
#[test]
fn ten_times_the_chain_of_dependencies() {
    grows_in_step(size(200, 10_000), |device, count| {
        let (mut queue, buffer) = (device.queue(), device.pool().alloc::<u32>(1).unwrap());
        for n in 0..count {
            queue = queue.after([&queue.fill(&buffer, n as u32).unwrap()]).unwrap();
        }
        assert_eq!(buffer.to_vec().unwrap(), [count as u32 - 1]);
    });
}

#[test]
fn ten_times_the_graph_or_the_file() {
    for (name, prepare) in SCALED_JOBS {
        // The first turn builds the tables that are built only once.
        let [_, small, large] = [1, 1, 10].map(|times| allocated(prepare(times)));
        assert!(large <= 20 * small, "{name}: {small} bytes, and {large} for ten times the size");
    }
}
