//! Jobs that are prepared once, and designs that wait long between jobs.

use std::time::Duration;

use aie_accel::Injected;
use aie_hal::tile::Description;
use aie_program::Instructions;

use super::super::uapi::{Execute, GetInfo, Request, TimelineWait};
use super::{LONG, model, open};
use crate::graph::{Code, Graph};
use crate::{Buffer, Bytes, Design, Error, Pattern, PreparedJob, Program};

/// Adds to each input word its last result or, without `has_state`, the parameter `bias`.
pub(super) fn adder(has_state: bool) -> (Program, Instructions) {
    const ADD: &str = "lda r5, [p1, #0]\nlda r4, [p0, #0]\nadd r4, r4, r5\nst r4, [p2, #0]";
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 1));
    let bias = (!has_state).then(|| graph.parameter("bias", &[0]));
    let kernel = graph.kernel("add", &Code::assembly(ADD)).reads(x);
    match bias {
        Some(bias) => kernel.takes(bias).writes(y),
        None => kernel.reads_delayed(y, 1).writes(y),
    };
    graph.output("y", y);
    let (program, word) =
        (graph.build(Description::NPU1).unwrap(), Pattern::contiguous(Bytes(4)).unwrap());
    let stream = program.instructions(Description::NPU1, &[("x", word.clone()), ("y", word)]);
    (program, stream.unwrap())
}

fn prepare(design: &Design, stream: &Instructions) -> (PreparedJob, [Buffer<i32>; 2]) {
    let [x, y] = [10, 0].map(|word| design.device().pool().copy_from(&[word]).unwrap());
    (design.prepare_launch(stream, &[x.as_input(), y.as_output()]).unwrap(), [x, y])
}

fn run(job: &PreparedJob, output: &Buffer<i32>) -> Result<i32, Error> {
    job.start()?.wait(LONG)?;
    Ok(output.to_vec()?[0])
}

#[test]
fn each_start_sees_the_inputs_and_parameters_of_its_time() {
    let (driver, (program, stream)) = (model(), adder(false));
    let device = open(&driver).unwrap();
    let design = device.load(&program).unwrap();
    let (mut job, [mut x, mut y]) = prepare(&design, &stream);
    assert_eq!(run(&job, &y).unwrap(), 10);

    x.write(0, &[20]).unwrap();
    driver.state().calls.clear();
    assert_eq!(run(&job, &y).unwrap(), 20);
    let calls = driver.state().calls.clone();
    assert!(calls.into_iter().filter(|&it| it != TimelineWait::NUMBER).eq([Execute::NUMBER]));

    job.map(&mut x).unwrap()[0] = 30;
    design.global::<i32>("bias").unwrap().set(5).unwrap();
    driver.driver.suspend();
    assert_eq!(run(&job, &y).unwrap(), 35);
    driver.driver.suspend();
    drop(job.start().unwrap());
    assert_eq!(job.map(&mut y).unwrap(), [35], "the parameter outlives the driver's reload");

    driver.driver.inject(Injected::State(5));
    assert!(matches!(run(&job, &y), Err(Error::Failed { .. })));
    assert!(matches!(y.to_vec(), Err(Error::Incomplete { .. })));
    assert_eq!(run(&job, &y).unwrap(), 35);
    design.reload().unwrap();
    assert_eq!(run(&job, &y).unwrap(), 30);

    drop(design);
    assert!(run(&job, &y).unwrap_err().to_string().contains("unloaded"));
    drop((job, x, y, device));
    assert_eq!(driver.driver.open_handles(), 0);
}

#[test]
fn jobs_that_are_not_running_keep_no_room_in_the_heap() {
    let (driver, (program, stream)) = (model(), adder(false));
    let design = open(&driver).unwrap().load(&program).unwrap();
    let jobs =
        [(); 24].map(|()| prepare(&design, &Instructions::from_bytes(stream.as_bytes()).unwrap()));
    let handles_after = |(job, [_, y]): &(PreparedJob, [Buffer<i32>; 2])| {
        assert_eq!(run(job, y).unwrap(), 10);
        driver.driver.open_handles()
    };
    let handles: Vec<_> = jobs.iter().chain(&jobs).map(handles_after).collect();
    assert_eq!(handles[12], handles[47]);
}

#[test]
fn starts_queue_up_and_never_restart_a_state_silently() {
    let (driver, (program, stream)) = (model(), adder(true));
    let design = open(&driver).unwrap().load(&program).unwrap();
    let [(first, [_, a]), (second, [_, b])] = [(); 2].map(|()| prepare(&design, &stream));
    let trigger = design.queue().trigger().unwrap();
    let held = first.start_on(&design.queue().after([trigger.event()]).unwrap()).unwrap();
    let jobs = [&second, &first].repeat(5).into_iter().map(|job| job.start().unwrap());
    let jobs: Vec<_> = jobs.collect();
    assert!(!driver.state().calls.contains(&Execute::NUMBER));
    trigger.fire();
    jobs.into_iter().chain([held]).for_each(|job| job.wait(LONG).unwrap());
    assert_eq!([a.to_vec().unwrap(), b.to_vec().unwrap()], [[110], [100]]);

    driver.driver.suspend();
    assert!(run(&first, &a).unwrap_err().to_string().contains("state"));
    assert!(matches!(run(&second, &b), Err(Error::StateLost { .. })));
    design.reload().unwrap();
    assert_eq!([run(&second, &b).unwrap(), run(&first, &a).unwrap()], [10, 20]);
}

#[test]
fn only_a_design_that_may_hold_state_keeps_the_npu_awake() {
    let (program, stream) = adder(true);
    let file = Program::from_bytes(program.to_pdi(Description::NPU1).unwrap()).unwrap();
    let all = [program, file.clone(), file.stateless()].map(|program| {
        let driver = model();
        let design = open(&driver).unwrap().load(&program).unwrap();
        let (job, [_, y]) = prepare(&design, &stream);
        assert_eq!(run(&job, &y).unwrap(), 10);
        driver.state().calls.clear();
        (driver, design, job, y)
    });
    std::thread::sleep(Duration::from_millis(5200));
    let outcomes = all.map(|(driver, _design, job, y)| {
        let was_queried = driver.state().calls.contains(&GetInfo::NUMBER);
        (was_queried, run(&job, &y).unwrap())
    });
    assert_eq!(outcomes, [(true, 20), (true, 20), (false, 10)]);
}
