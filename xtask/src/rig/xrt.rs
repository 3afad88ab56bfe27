//! `cargo xtask rig xrt`: Debian's XRT judges `aie exec`, and the xclbins that we write.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use aie_hal::tile::Description;
use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Bytes, Pattern};
use anyhow::{Result, ensure};

use super::host::Programs;
use crate::cargo::{self, root};
use crate::cross::tools_dir;

const NOBODY: u32 = 65534;
/// Of each of the hosts' buffers.
const BYTES: u64 = 8192;

const SCALE: &str = "lda r8, [p2, #0]\nmov lc, r0\n.loop\nlda r9, [p0], #4\nmul r9, r9, r8\nst r9, [p1], #4\n.endloop";
/// Each design's name, kernel and gain.
const DESIGNS: [(&str, &str, i32); 4] = [
    ("triple", SCALE, 3),
    ("quintuple", SCALE, 5),
    ("endless", "again: add r0, r0, #1\nj #again", 0),
    ("stray", "movxm p3, #0x100\nst r0, [p3, #0]", 0),
];

/// The C++ host's cases, each with what `aie exec` must say. With no text it must report nothing.
const CASES: [(&str, &[&str]); 14] = [
    ("in_place", &[]),
    ("sub_buffers", &[]),
    ("own_memory", &[]),
    ("queued", &[]),
    ("run_list", &[]),
    ("elf", &[]),
    ("threads", &[]),
    ("children", &[]),
    ("signals", &[]),
    ("contexts", &["CREATE_HWCTX failed", "6 contexts"]),
    ("hang", &["job 0 of context 1", "timed out", "cause: ", "has sent all"]),
    ("short_buffer", &["reaches 8192 bytes into the buffer", "hold 4096"]),
    ("failing_list", &["in command 1 of its 2"]),
    ("stray", &["failed", "0x100"]),
];

/// A folder that any user can read, which the checkout and the tools need not be.
pub(crate) struct Stage(tempfile::TempDir);

pub(super) fn run(aie: Option<PathBuf>) -> Result<()> {
    let stage = Stage::new(&aie.map_or_else(|| Programs::build().map(|it| it.aie), Ok)?)?;
    stage.export(Description::NPU1)?;

    let sections = ["AIE_PARTITION", "EMBEDDED_METADATA", "IP_LAYOUT", "CONNECTIVITY"];
    stage.expect("xrt/run xclbinutil --info --input triple.xclbin", &sections, &[])?;
    let dump = "--dump-section AIE_PARTITION:JSON:dump/partition.json";
    stage.expect(
        &format!("xrt/run xclbinutil --input triple.xclbin {dump}"),
        &["successfully written"],
        &[],
    )?;
    let pdi = aie_runtime::Program::open(stage.path("triple.xclbin"))?.to_pdi(Description::NPU1)?;
    let mut dumped = fs::read_dir(stage.path("dump"))?.flatten().flat_map(|it| fs::read(it.path()));
    ensure!(dumped.any(|file| file == pdi), "xclbinutil did not find the design's PDI");

    for linux in ["7", "6.18"] {
        let exec = format!("./aie exec --linux {linux}");
        stage.expect(&format!("{exec} -- xrt/run xrt-smi examine"), &["RyzenAI-npu1"], &[])?;
        stage.expect(
            &format!("{exec} -- xrt/run python3 host.py RyzenAI-npu1"),
            &["passed"],
            &[],
        )?;
        for (case, said) in CASES {
            stage.expect(&format!("{exec} -- xrt/run ./host {case}"), &["passed"], said)?;
        }
    }
    stage.expect(
        "./aie exec --linux 7 -- xrt/run ./host shared_with_children",
        &["passed"],
        &[],
    )?;
    let said = ["closed the descriptor that it inherited", "there is no context 1"];
    stage.expect(
        "./aie exec --linux 6.18 -- xrt/run ./host lost_to_a_child",
        &["passed"],
        &said,
    )?;
    let said = ["timed out", "no new part of its buffers"];
    stage.expect("./aie exec --timeout 0.5 -- xrt/run ./host endless", &["passed"], &said)?;
    stage.expect(
        "./aie exec --device virtual:npu2 -- xrt/run xrt-smi examine",
        &["NPU Strix"],
        &[],
    )?;
    match std::env::var_os("AIE_CORPUS") {
        Some(corpus) => {
            let designs =
                ["npu2_gemm_i8_32core", "npu2_reconfigure"].map(|it| Path::new(&corpus).join(it));
            cargo::run(Command::new("cp").arg("-rL").args(designs).arg(stage.0.path()))?;
            stage.expect(
                "./aie exec --device virtual:npu2 -- xrt/run python3 corpus.py .",
                &["passed"],
                &[],
            )?;
        }
        None => println!("skipped: AIE_CORPUS names no folder of compiled designs"),
    }
    // A tracer takes the place of a debugger.
    stage.expect("./aie exec -- strace -fo /dev/null xrt/run ./host in_place", &["passed"], &[])
}

/// The least of the rig, to try an installed `aie`.
pub(crate) fn run_python_host(aie: &Path) -> Result<()> {
    let stage = Stage::new(aie)?;
    stage.export(Description::NPU1)?;
    stage.expect("./aie exec -- xrt/run python3 host.py RyzenAI-npu1", &["passed"], &[])
}

impl Stage {
    pub(crate) fn new(aie: &Path) -> Result<Self> {
        let (xrt, sources) = (tools_dir().join("xrt"), root().join("tests/rigs/xrt"));
        ensure!(xrt.join("run").exists(), "{} is missing; `.ci/install` gets it", xrt.display());
        let stage = Self(tempfile::tempdir()?);
        fs::create_dir(stage.path("dump"))?;
        for (folder, mode) in [("", 0o755), ("dump", 0o777)] {
            fs::set_permissions(stage.path(folder), fs::Permissions::from_mode(mode))?;
        }
        fs::copy(aie, stage.path("aie"))?;
        fs::copy(sources.join("corpus.py"), stage.path("corpus.py"))?;
        cargo::run(Command::new("cp").arg("-a").arg(xrt).arg(stage.0.path()))?;
        let build = "-std=c++17 -Wall -pthread -o host -isystem xrt/usr/include \
            xrt/usr/lib/x86_64-linux-gnu/libxrt_coreutil.so -Wl,--allow-shlib-undefined";
        let mut compiler = Command::new("c++");
        compiler.current_dir(stage.0.path()).arg(sources.join("host.cpp"));
        cargo::run(compiler.args(build.split_whitespace()))?;
        Ok(stage)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn export(&self, chip: &'static Description) -> Result<()> {
        for (name, kernel, gain) in DESIGNS {
            let mut graph = Graph::new();
            let (x, y) = (graph.input::<i32>("x", 256), graph.fifo::<i32>("y", 256));
            let gain = graph.parameter("gain", &[gain]);
            graph.kernel("k", &Code::assembly(kernel)).reads(x).writes(y).takes(gain);
            graph.output("y", y);
            let program = graph.build(chip)?;
            fs::write(self.path(&format!("{name}.xclbin")), program.to_xclbin(chip, 2)?)?;
            for (name, input) in [(name, BYTES), ("starved", BYTES / 2)] {
                let transfers = [
                    ("x", Pattern::contiguous(Bytes(input))?),
                    ("y", Pattern::contiguous(Bytes(BYTES))?),
                ];
                let stream = program.instructions(chip, &transfers)?;
                fs::write(self.path(&format!("{name}.bin")), stream.as_bytes())?;
            }
        }
        super::pyxrt::stage(chip, self.0.path())?;
        // AMD's assembler makes the ELF, in which XRT patches the buffers' addresses itself.
        let assemble = "aiebu-asm -t aie2txn -c triple.bin -o triple.elf".split(' ');
        cargo::run(Command::new(self.path("xrt/run")).current_dir(self.0.path()).args(assemble))
    }

    /// Runs `line` with no privilege and hardly any memory to lock. It must succeed, and print
    /// `output` and `errors`.
    fn expect(&self, line: &str, output: &[&str], errors: &[&str]) -> Result<()> {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("ulimit -l 64 && exec timeout 120 {line}"));
        command.current_dir(self.0.path()).env_remove("AIE_DEVICE").env("HOME", self.path("dump"));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let ended = command.output()?;
        let [stdout, stderr] = [&ended.stdout, &ended.stderr].map(|it| String::from_utf8_lossy(it));
        let is_report = |line: &str| line.starts_with("aie exec: ") && !line.contains(" note: ");
        let is_right = output.iter().all(|it| stdout.contains(it))
            && errors.iter().all(|it| stderr.contains(it))
            && errors.is_empty() != stderr.lines().any(is_report);
        let status = ended.status;
        ensure!(
            status.success() && is_right,
            "`{line}` should succeed, print {output:?} and report {errors:?}; {status}\n{stdout}{stderr}"
        );
        println!("ok: {line}");
        Ok(())
    }
}
