//! Several jobs in the driver at once, and streams that load their own designs.

use aie_hal::txn::{Op, Recorder, Transaction};

use super::*;
use crate::{Buffer, Job};

fn echo(design: &Design, word: u32) -> Job<[Buffer<u32>; 2]> {
    let (pool, port) = (design.device().pool(), |name| design.port(name).unwrap());
    let (x, y) = (pool.copy_from(&[word; 16]).unwrap(), pool.zeroed(16).unwrap());
    design.submit([x.to(port("in0")), y.from(port("out0"))]).unwrap()
}

fn submitted(driver: &Model) -> usize {
    driver.state().calls.iter().filter(|&&call| call == Execute::NUMBER).count()
}

#[test]
fn four_jobs_wait_in_the_driver_and_fail_with_the_first() {
    let driver = model();
    let design = open(&driver).unwrap().load(&mirror()).unwrap();
    driver.driver.inject(Injected::Hang);
    let jobs: Vec<_> = (0..6).map(|word| echo(&design, word)).collect();
    assert_eq!(submitted(&driver), 4);
    jobs[0].event().cancel().unwrap();
    assert!(jobs.into_iter().all(|job| job.wait(LONG).is_err()));

    let jobs: Vec<_> = (0..20).map(|word| echo(&design, word)).collect();
    for (word, job) in jobs.into_iter().enumerate().rev() {
        assert_eq!(job.wait(LONG).unwrap()[1].to_vec().unwrap(), [word as u32; 16]);
    }
    assert_eq!(submitted(&driver), 24);
}

/// The driver goes on after a failure, perhaps with a design that has started afresh.
#[test]
fn a_job_that_the_driver_completes_behind_a_failed_one_fails() {
    let driver = model();
    let design = open(&driver).unwrap().load(&mirror()).unwrap();
    let all = Pattern::of::<u32>(&[16], &[1]).unwrap();
    let stream = mirror().instructions(Description::NPU1, &[("in0", all.clone()), ("out0", all)]);
    let (pool, stream) = (design.device().pool(), stream.unwrap());
    let [x, y, z] = [(); 3].map(|()| pool.zeroed::<u32>(16).unwrap());
    // Neither starts until the fill has, so both are submitted before either is seen to end.
    let trigger = design.device().queue().trigger().unwrap();
    design.device().queue().after([trigger.event()]).unwrap().fill(&x, 1).unwrap();
    let jobs = [y, z].map(|to| design.launch(&stream, &[x.as_input(), to.as_output()]).unwrap());
    driver.driver.inject(Injected::State(8));
    trigger.fire();
    assert!(jobs.into_iter().rev().all(|job| job.wait(LONG).is_err()));
    assert_eq!(submitted(&driver), 2);
}

/// A control ELF with these sections.
fn elf(sections: &[(&str, &[u8])]) -> Vec<u8> {
    let names = sections.iter().flat_map(|(name, _)| name.bytes().chain([0]));
    let names = Vec::from_iter([0].into_iter().chain(names));
    let (mut file, mut headers, mut name) = (vec![0; 52], vec![0u32; 10], 1);
    for &(label, data) in sections.iter().chain(&[("", &names[..])]) {
        let (start, kind) = if label.is_empty() { (0, 3) } else { (name, 1) };
        headers.extend([start, kind, 0, 0, file.len() as u32, data.len() as u32, 0, 0, 1, 0]);
        file.extend(data);
        name += label.len() as u32 + 1;
    }
    file.resize(file.len().next_multiple_of(4), 0);
    let (count, table) = (sections.len() as u32 + 2, file.len() as u32);
    let header = [
        0x464C_457F,
        0x4501_0101,
        0,
        0,
        0x1_0002,
        1,
        0,
        0,
        table,
        0,
        52,
        40 << 16,
        (count - 1) << 16 | count,
    ];
    file[..52].copy_from_slice(zerocopy::IntoBytes::as_bytes(&header));
    file.extend(headers.into_iter().flat_map(u32::to_le_bytes));
    file
}

/// Its stream loads a design that gives back 64 words.
fn full_elf() -> Program {
    let (chip, all) = (Description::NPU2, Pattern::of::<u32>(&[64], &[1]).unwrap());
    let program = Program::pass_through(Col(2), 1, crate::Bytes(64)).unwrap();
    let plain = program.instructions(chip, &[("in", all.clone()), ("out", all)]).unwrap();
    let recorder = Recorder::new(Vec::new(), plain.header().version, plain.header().target);
    recorder.push(Op::<&[u8]>::LoadPdi { id: 3, size: 0, address: 0 }).unwrap();
    let plain = Transaction::open(plain.as_bytes()).unwrap();
    plain.ops().for_each(|op| recorder.push(op.unwrap()).unwrap());
    let (pdi, stream) = (program.to_pdi(chip).unwrap(), recorder.finish().unwrap());
    Program::from_bytes(elf(&[(".pdi.3", &pdi), (".ctrltext", &stream)])).unwrap()
}

#[test]
fn a_full_elf_runs_where_the_driver_can_and_outlives_a_suspend() {
    let program = full_elf();
    let stream = Instructions::of(&program).unwrap();
    let echo = |design: &Design, word: u32| -> Result<()> {
        let pool = design.device().pool();
        let (x, y) = (pool.copy_from(&[word; 64])?, pool.zeroed::<u32>(64)?);
        design.launch(&stream, &[x.as_input(), y.as_output()])?.wait(LONG)?;
        y.to_vec().map(|y| assert_eq!(y, [word; 64]))
    };
    let load = |driver| open_as(driver, Description::NPU2).unwrap().load(&program).unwrap();
    let (driver, old) = (Model::new(Chip::Npu2, Linux::V7), Model::new(Chip::Npu2, Linux::V6_18));
    let design = load(&driver);
    echo(&design, 1).and_then(|()| echo(&design, 2)).unwrap();
    driver.driver.suspend();
    echo(&design, 3).unwrap();
    drop(design);
    assert_eq!(driver.driver.open_handles(), 0);

    let refusal = echo(&load(&old), 4).unwrap_err().to_string();
    assert!(refusal.contains("needs the second NPU, and Linux 7"), "{refusal}");
}
