//! What the host spends on a repeated NPU job, on `xdna` and on XRT.
//!
//! Both run under `aie exec`, so the model is in another process and is not counted.

use std::cell::OnceCell;
use std::process::Command;
use std::rc::Rc;

use aie_hal::tile::Description;
use aie_runtime::{Bytes, Col, Pattern, Program};
use anyhow::{Context, Result};

use super::{Benchmark, Figure, Target};
use crate::cargo::output;
use crate::rig::{Programs, XrtStage};

const INSTRUCTIONS: f64 = 10_000.0;
/// Of each buffer, as in both hosts.
const BYTES: Bytes = Bytes(8192);
const CALLGRIND: &str = "valgrind --quiet --tool=callgrind --callgrind-out-file=counts";
/// What `xrt/run` does. Valgrind would not follow that script.
const XRT_LOADER: &str =
    "xrt/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 --library-path xrt/usr/lib/x86_64-linux-gnu";

struct Hosts {
    stage: XrtStage,
}

impl Hosts {
    fn new() -> Result<Self> {
        let Programs { aie, client, .. } = Programs::build()?;
        let (stage, chip) = (XrtStage::new(&aie)?, Description::NPU1);
        let (program, all) =
            (Program::pass_through(Col(2), 1, BYTES)?, Pattern::contiguous(BYTES)?);
        let stream = program.instructions(chip, &[("in", all.clone()), ("out", all)])?;
        std::fs::write(stage.path("echo.xclbin"), program.to_xclbin(chip, 2)?)?;
        std::fs::write(stage.path("echo.bin"), stream.as_bytes())?;
        std::os::unix::fs::symlink(&client, stage.path("client"))?;
        Ok(Self { stage })
    }

    /// How much each further job adds to the number that `find` takes from the output of `line`
    /// and from the file `counts`.
    fn per_job(&self, line: &str, find: impl Fn(&str) -> Option<&str>) -> Result<f64> {
        let total = |jobs: u32| -> Result<f64> {
            std::fs::write(self.stage.path("counts"), "")?;
            let mut exec = Command::new(self.stage.path("aie"));
            exec.current_dir(self.stage.path("")).env("AIE_DEVICE", "xdna");
            exec.args("exec --device virtual:npu1 --".split(' ')).args(line.split(' '));
            let text = output(exec.arg(jobs.to_string()))?
                + &std::fs::read_to_string(self.stage.path("counts"))?;
            Ok(find(&text).with_context(|| format!("`{line}` gave no count"))?.trim().parse()?)
        };
        Ok((total(1200)? - total(200)?) / 1000.0)
    }

    fn instructions(&self, host: &str) -> Result<f64> {
        self.per_job(&format!("{CALLGRIND} {host}"), |text| {
            text.lines().find_map(|line| line.strip_prefix("totals: "))
        })
    }

    fn ours(&self, kind: &str) -> Result<Figure> {
        Ok(Figure {
            ours: self.instructions(&format!("./client repeat {kind}"))?,
            baseline: INSTRUCTIONS,
        })
    }

    fn beside_xrt(&self, kind: &str, case: &str) -> Result<Figure> {
        let baseline = self.instructions(&format!("{XRT_LOADER} ./host {case}"))?;
        Ok(Figure { baseline, ..self.ours(kind)? })
    }

    fn system_calls(&self) -> Result<Figure> {
        let line =
            "strace --summary-only --summary-columns=calls --output counts ./client repeat launch";
        let ours =
            self.per_job(line, |text| text.lines().find_map(|line| line.strip_suffix("total")))?;
        Ok(Figure { ours, baseline: 2.0 })
    }

    fn flushed(&self) -> Result<Figure> {
        let ours = self.per_job("./client repeat launch", |text| text.lines().next())?;
        Ok(Figure { ours, baseline: BYTES.0 as f64 })
    }
}

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let hosts = Rc::new(OnceCell::new());
    let benchmark = |name: &str, unit, bound, measure: fn(&Hosts) -> Result<Figure>| {
        let hosts = hosts.clone();
        let measure = Box::new(move || {
            measure(
                hosts
                    .get_or_init(Hosts::new)
                    .as_ref()
                    .map_err(|error| anyhow::anyhow!("{error:#}"))?,
            )
        });
        Benchmark { name: format!("launch/{name}"), unit, target: Target::AtMost(bound), measure }
    };
    vec![
        benchmark("short-stream", "instructions", 1.0, |hosts| hosts.ours("launch")),
        benchmark("long-stream", "instructions", 1.0, |hosts| hosts.ours("long-stream")),
        benchmark("submit", "instructions", 1.0, |hosts| hosts.ours("submit")),
        benchmark("system-calls", "calls", 1.0, Hosts::system_calls),
        benchmark("input-flushed", "bytes", 0.0, Hosts::flushed),
        benchmark("xrt/call", "instructions", 1.0, |hosts| {
            hosts.beside_xrt("launch", "repeat_call")
        }),
        benchmark("xrt/restart", "instructions", 1.0, |hosts| {
            hosts.beside_xrt("restart", "repeat_run")
        }),
    ]
}
