//! Benchmarks of the host runtime and of the virtual board's own cost.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::{build_release, output};

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let benchmark = |name: &str, unit, target, measure: fn() -> Result<Figure>| Benchmark {
        name: format!("host/{name}"),
        unit,
        target,
        measure: Box::new(measure),
    };
    vec![
        benchmark("translate-1000", "packets", Target::AtMost(0.001), || in_process("translate")),
        benchmark("configure-400/packets", "packets", Target::AtMost(1.0), || {
            in_process("configure-packets")
        }),
        benchmark("configure-400/doorbells", "doorbells", Target::AtMost(1.0), || {
            in_process("configure-doorbells")
        }),
        benchmark("bar-reads", "reads, packets", Target::AtMost(0.1), bar_reads),
        benchmark("stream", "GB/s", Target::AtLeast(0.25), || in_process("stream")),
        benchmark("object/pass-through", "instructions", Target::AtMost(1000.0 / 1955.0), || {
            Ok(Figure { ours: per_object("small-objects")?, baseline: 1955.0 })
        }),
        benchmark("object/kernel", "instr., words", Target::AtMost(200.0), || {
            Ok(Figure { ours: per_object("kernel")?, baseline: 1024.0 })
        }),
        benchmark("open/time", "ms", Target::AtMost(1.0), open_time),
        benchmark("open/resident", "MiB", Target::AtMost(1.0), || in_process("resident")),
        benchmark("served/idle", "CPU s, s", Target::AtMost(0.02), idle_load),
        benchmark("served/latency", "ms", Target::AtMost(1.0), || {
            workload("latency", &Server::start()?.name())
        }),
    ]
}

fn workloads() -> Result<PathBuf> {
    build_release("--example host_workloads")
}

fn figure(text: &str) -> Result<Figure> {
    let (ours, baseline) = text.trim().split_once(' ').context("the workload gave no figures")?;
    Ok(Figure { ours: ours.parse()?, baseline: baseline.parse()? })
}

fn workload(name: &str, device: &str) -> Result<Figure> {
    figure(&output(Command::new(workloads()?).arg(name).env("AIE_DEVICE", device))?)
}

fn in_process(name: &str) -> Result<Figure> {
    workload(name, "virtual:vck5000")
}

fn per_object(name: &str) -> Result<f64> {
    let mut run = Command::new(workloads()?);
    run.arg(name).env_remove("AIE_DEVICE");
    let (instructions, objects) = count_instructions("host_workloads::measured*", &run)?;
    Ok(instructions / figure(&objects)?.ours)
}

/// The median of several processes, since each can open its first board only once.
fn open_time() -> Result<Figure> {
    let mut runs = (0..5).map(|_| in_process("open")).collect::<Result<Vec<_>>>()?;
    runs.sort_by(|a, b| a.ours.total_cmp(&b.ours));
    Ok(runs.swap_remove(2))
}

/// Counts the loads from both BARs as valgrind sees them. The firmware is in another process.
fn bar_reads() -> Result<Figure> {
    let (program, server) = (workloads()?, Server::start()?);
    let mut tracer = Command::new("valgrind")
        .args(["--tool=lackey", "--trace-mem=yes", "--basic-counts=no"])
        .args([program.as_os_str(), "batches".as_ref()])
        .env("AIE_DEVICE", server.name())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run `valgrind`; is it installed?")?;
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let (mut bars, mut counting, mut reads) = (Vec::<Range<u64>>::new(), false, 0u32);
    for line in BufReader::new(tracer.stderr.take().context("no pipe")?).lines() {
        let line = line?;
        if let Some((start, end)) = line.strip_prefix("bar ").and_then(|it| it.split_once('-')) {
            bars.extend(hex(start).zip(hex(end)).map(|(start, end)| start..end));
        }
        counting = (counting || line == "begin") && line != "end";
        let load = line.strip_prefix(" L ").or(line.strip_prefix(" M "));
        let address = load.and_then(|access| hex(access.split_once(',')?.0));
        reads += u32::from(
            counting && address.is_some_and(|it| bars.iter().any(|bar| bar.contains(&it))),
        );
    }
    let finished = tracer.wait_with_output()?;
    ensure!(finished.status.success(), "the workload failed under valgrind");
    ensure!(bars.len() == 2 && reads > 0, "the trace shows {} BARs and {reads} reads", bars.len());
    Ok(Figure { ours: reads.into(), ..figure(&String::from_utf8(finished.stdout)?)? })
}

fn idle_load() -> Result<Figure> {
    let server = Server::start()?;
    let cpu_seconds = || {
        let statistics =
            std::fs::read_to_string(format!("/proc/{}/schedstat", server.process.id()))?;
        anyhow::Ok(statistics.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
    };
    std::thread::sleep(Duration::from_millis(200));
    let (before, started) = (cpu_seconds()?, Instant::now());
    std::thread::sleep(Duration::from_secs(3));
    let ours = cpu_seconds()? - before;
    ensure!(ours > 0.0, "the kernel keeps no scheduler statistics");
    Ok(Figure { ours, baseline: started.elapsed().as_secs_f64() })
}

/// A release build of `aie serve`.
struct Server {
    process: Child,
    dir: TempDir,
}

impl Server {
    fn start() -> Result<Self> {
        let (aie, dir) = (build_release("--bin aie")?, TempDir::new()?);
        let mut serve = Command::new(aie);
        serve
            .args(["serve", "--dir"])
            .arg(dir.path())
            .env_remove("AIE_DEVICE")
            .stdout(Stdio::piped());
        let mut server = Self { process: serve.spawn()?, dir };
        let first =
            BufReader::new(server.process.stdout.as_mut().context("no pipe")?).lines().next();
        ensure!(first.transpose()?.as_deref() == Some("ready"), "the server did not start");
        Ok(server)
    }

    fn name(&self) -> String {
        format!("pci:{}", self.dir.path().display())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
