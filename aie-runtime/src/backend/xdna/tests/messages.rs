//! Each refusal of the driver is told with its true cause.

use std::time::SystemTime;

use super::*;
use crate::backend::xdna::explain;

#[track_caller]
fn assert_says(error: impl ToString, part: &str) {
    let text = error.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

#[test]
fn a_node_that_does_not_open_names_the_iommu_or_the_group() {
    let text = |errno: Errno| explain("/dev/accel/accel0", &errno.into());
    for errno in [Errno::INVAL, Errno::NOSPC, Errno::NODEV, Errno::OPNOTSUPP] {
        assert_says(text(errno), "accel0: the driver needs the IOMMU, with PASID");
    }
    assert_says(text(Errno::ACCESS), "join the group");
    assert_says(text(Errno::MFILE), "Too many open files");
}

#[test]
fn an_array_of_another_shape_is_refused() {
    assert_says(open_as(&model(), Description::XCVC1902).unwrap_err(), "it has 4 rows of cores");
}

#[test]
fn the_limit_on_contexts_is_named_on_both_drivers() {
    for linux in [Linux::V6_18, Linux::V7] {
        let first = Model::new(Chip::Npu1, linux);
        let load = || open(&first.another_file())?.load(&mirror());
        let mut designs: Vec<_> = (0..6).map(|_| load().unwrap()).collect();
        assert_says(load().unwrap_err(), "all programs together can have 6");
        designs.pop();
        transpose(&load().unwrap(), 2, LONG).unwrap();
    }
}

#[test]
fn the_watchdog_is_blamed_unless_a_tile_has_raised_an_error_since() {
    let driver = model();
    let design = open(&driver).unwrap().load(&mirror()).unwrap();
    let failure = |state, raised: SystemTime| {
        let microseconds =
            raised.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_micros() as u64;
        driver.state().array_error = Some(uapi::ArrayError { code: 1, microseconds, place: 0x302 });
        driver.driver.inject(Injected::State(state));
        transpose(&design, 2, LONG).unwrap_err()
    };
    let (before, after) = (SystemTime::now() - LONG, SystemTime::now() + LONG);
    assert_says(failure(8, before), "watchdog ended it");
    assert_says(failure(8, after), "tile (2, 3) of the NPU raised an error");
    assert_says(failure(1, before), "did not pass it to the firmware");
    assert_says(failure(5, before), "firmware reported an error");
    assert_says(failure(6, before), "the driver aborted it");
    assert_says(failure(9, before), "ended in state 9");
}

#[test]
fn a_job_with_more_buffers_than_the_driver_takes_is_refused() {
    let design = open(&model()).unwrap().load(&mirror()).unwrap();
    let (pool, port) = (design.device().pool(), design.port("in0").unwrap());
    // Smaller ones would share an object.
    let sends: Vec<_> = (0..4095).map(|_| pool.alloc::<u32>(1025).unwrap().to(port)).collect();
    assert_says(design.submit(sends).unwrap_err(), "4094 separate buffers in a job, not 4095");
}
