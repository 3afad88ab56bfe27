//! Linux's own `amdxdna` driver in a guest, over a PCI function with the virtual NPU behind it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use aie_hal::tile::Description;
use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Bytes, Pattern};
use anyhow::{Context, Result, anyhow, ensure};

use super::guest::{Guest, Kernel};
use super::host::Programs;
use super::process::Process;
use crate::corpus;
use crate::cross::tools_dir;

const RAM: u64 = 1 << 30;
/// The function plays the IOMMU too, so QEMU has none.
const MACHINE: &str = r#"-M q35,memory-backend=ram -cpu max,-la57 -m 1G
    -object memory-backend-file,id=ram,size=1G,mem-path=ram,share=on
    -acpitable sig=DMAR,rev=1,data=dmar
    -device {"driver":"vfio-user-pci","addr":"4","socket":{"type":"unix","path":"socket"}}
    -virtfs local,path=work,mount_tag=work,security_model=none
    -virtfs local,path=xrt,mount_tag=xrt,security_model=none,readonly=on"#;

#[derive(Clone, Copy)]
struct Npu {
    chip: &'static Description,
    /// The folder in which the driver looks for its firmware.
    firmware: &'static str,
    xrt_name: &'static str,
    /// The corpus designs that it runs.
    designs: &'static [&'static str],
    /// Those that also need Linux 7.
    full_elfs: &'static [&'static str],
}

const NPUS: [Npu; 2] = [
    Npu {
        chip: Description::NPU1,
        firmware: "1502_00",
        xrt_name: "RyzenAI-npu1",
        designs: &["rocr_add_one", "bf16_add", "gemm_i16_256"],
        full_elfs: &[],
    },
    Npu {
        chip: Description::NPU2,
        firmware: "17f0_10",
        xrt_name: "RyzenAI-npu4",
        designs: &["npu2_add_two", "npu2_passthrough", "npu2_gemm_i8_32core"],
        full_elfs: &["npu2_reconfigure"],
    },
];

/// Boots each kernel on each NPU. The guests run side by side, as much of their time is waiting.
pub(super) fn run(filter: &str) -> Result<()> {
    let (programs, kernels) = (Programs::build()?, Kernel::all(&tools_dir().join("amdxdna"))?);
    let mut guests = Vec::new();
    for (kernel, npu) in kernels.iter().flat_map(|kernel| NPUS.map(|npu| (kernel, npu))) {
        let name = format!("{} on {}", kernel.version, npu.chip.name());
        if name.contains(filter) {
            guests.push((name, kernel, npu));
        }
    }
    ensure!(!guests.is_empty(), "no guest has `{filter}` in its name");
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let programs = &programs;
        let threads = guests.iter().map(|(name, kernel, npu)| {
            scope.spawn(move || boot(name, kernel, *npu, programs).with_context(|| name.clone()))
        });
        let threads: Vec<_> = threads.collect();
        threads.into_iter().map(|it| it.join().unwrap_or(Err(anyhow!("it panicked")))).collect()
    });
    outcomes.into_iter().collect()
}

fn boot(name: &str, kernel: &Kernel, npu: Npu, programs: &Programs) -> Result<()> {
    let Npu { chip, firmware, xrt_name, designs, full_elfs } = npu;
    let mut guest = Guest::with_kernel(kernel.clone())?;
    for module in ["9pnet_virtio", "9p", "amdxdna"] {
        guest.insert(module)?;
    }
    guest.install("/bin/aie", &programs.aie)?;
    guest.install("/bin/client", &programs.client)?;
    guest.install("/bin/matmul", &programs.matmul)?;
    guest.write(&format!("/lib/firmware/amdnpu/{firmware}/npu.sbin"), b"the PSP takes any bytes");
    guest.write("/etc/os-release", b"NAME=rig\n");
    let facts = format!("chip={} xrt_name={xrt_name}", chip.name());
    guest.write("/etc/npu", facts.as_bytes());

    let folder = tempfile::tempdir()?;
    let work = folder.path().join("work");
    fs::create_dir(&work)?;
    fs::File::create(folder.path().join("ram"))?.set_len(RAM)?;
    std::os::unix::fs::symlink(tools_dir().join("xrt"), folder.path().join("xrt"))?;
    stage_pyxrt_host(chip, &work)?;
    let full_elfs = if kernel.version.starts_with("6.") { &[] } else { full_elfs };
    let jobs = stage_corpus(name, &[designs, full_elfs].concat(), &work)?;

    let mut function = Command::new(&programs.npu_function);
    let function = Process::start(function.arg(chip.name()).arg(folder.path()))?;
    function.read_until(Duration::from_secs(60), |line| (line == "ready").then_some(()))?;
    let mut qemu = qemu();
    qemu.current_dir(&folder).args(MACHINE.split_whitespace());
    guest.boot(qemu, "intremap=off", "amdxdna")?.finish(&format!("{name}: "))?;

    for (design, job) in jobs {
        job.check_output().with_context(|| design)?;
        println!("{name}: {design} gave its known answer");
    }
    Ok(())
}

/// The host's script, and the designs that it runs.
fn stage_pyxrt_host(chip: &'static Description, work: &Path) -> Result<()> {
    let code = "mov lc, r0\n.loop\nlda r4, [p0], #4\nadd r5, r4, r4\nadd r4, r4, r5\nst r4, [p1], #4\n.endloop";
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 256), graph.fifo::<i32>("y", 256));
    graph.kernel("triple", &Code::assembly(code)).reads(x).writes(y);
    graph.output("y", y);
    let (program, all) = (graph.build(chip)?, Pattern::contiguous(Bytes(8192))?);
    let stream = program.instructions(chip, &[("x", all.clone()), ("y", all)])?;
    fs::write(work.join("triple.xclbin"), program.to_xclbin(chip, 2)?)?;
    fs::write(work.join("triple.bin"), stream.as_bytes())?;
    super::pyxrt::stage(chip, work)
}

/// Gives each design a folder below `work/corpus`, with its inputs and its `arguments`.
fn stage_corpus<'a>(
    name: &str,
    designs: &[&'a str],
    work: &Path,
) -> Result<Vec<(&'a str, corpus::Staged)>> {
    let root = std::env::var_os("AIE_CORPUS");
    let mut jobs = Vec::new();
    for &design in designs {
        let source = root.as_ref().map(|root| Path::new(root).join(design));
        let Some(source) = source.filter(|source| source.is_dir()) else {
            println!("{name}: skipped {design}: AIE_CORPUS names no folder with it");
            continue;
        };
        let folder = work.join("corpus").join(design);
        fs::create_dir_all(&folder)?;
        let job = corpus::stage(&source, &folder)?;
        fs::write(folder.join("arguments"), job.arguments.join("\n"))?;
        jobs.push((design, job));
    }
    Ok(jobs)
}

/// Debian 12's QEMU has no vfio-user. This one needs its own tree's C library.
fn qemu() -> Command {
    let usr = tools_dir().join("qemu/usr");
    let libraries = usr.join("lib/x86_64-linux-gnu");
    let mut qemu = Command::new(libraries.join("ld-linux-x86-64.so.2"));
    qemu.arg("--library-path").arg(&libraries).arg(usr.join("bin/qemu-system-x86_64"));
    qemu.env("QEMU_MODULE_DIR", libraries.join("qemu"));
    qemu.arg("-L").arg(usr.join("share/qemu")).arg("-L").arg(usr.join("share/seabios"));
    qemu
}
