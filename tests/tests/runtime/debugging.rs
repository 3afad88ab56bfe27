//! Profiles, seeds and the debugger, on graphs.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Buffer, Bytes, Design, Device, Halt, Job, Program};
use aie_tests::{LONG, aie, succeed};
use serde_json::{Value, json};

/// Should double each word. It doubles the wrong register.
const FAULTY: &str = ".global twice\ntwice: mov lc, r0\n.loop\nlda r8, [p0], #4\nadd r9, r10, r10\nst r9, [p1], #4\n.endloop";

fn chain(device: &Device, source: &str, kernels: usize) -> Program {
    let mut graph = Graph::new();
    let mut fifo = graph.input::<i32>("x", 64);
    for n in 0..kernels {
        let next = graph.fifo::<i32>(&format!("f{n}"), 64);
        graph.kernel(&format!("k{n}"), &Code::assembly(source)).reads(fifo).writes(next);
        fifo = next;
    }
    graph.output("y", fifo);
    graph.build(device.info().chip).unwrap()
}

fn submit(design: &Design, input: &[i32]) -> Job<[Buffer<i32>; 2]> {
    let (pool, [x, y]) = (design.device().pool(), ["x", "y"].map(|it| design.port(it).unwrap()));
    let (input, output) = (pool.copy_from(input).unwrap(), pool.zeroed(input.len()).unwrap());
    design.submit([input.to(x), output.from(y)]).unwrap()
}

fn doubles(device: &Device, kernels: usize) {
    let design = device.load(&chain(device, &FAULTY.replace("r10", "r8"), kernels)).unwrap();
    let input: Vec<i32> = (0..64 * 12).collect();
    let output = submit(&design, &input).wait(LONG).unwrap()[1].to_vec().unwrap();
    assert!(output.iter().zip(input).all(|(y, x)| *y == x << kernels), "{device:?}");
}

#[test]
fn a_graph_gives_one_answer_for_every_seed() {
    for seed in 0..8 {
        for board in ["vck5000", "npu1"] {
            doubles(&Device::open(&format!("virtual:{board},seed={seed}")).unwrap(), 3);
        }
    }
}

#[test]
fn a_profile_names_the_kernel_and_leaves_the_answer() {
    for name in ["virtual:vck5000", "virtual:vek280", "virtual:npu1"] {
        let device = Device::open(name).unwrap();
        device.start_profile().unwrap();
        doubles(&device, 1);
        let profile = device.stop_profile().unwrap();
        assert!(profile.to_string().contains("`k0` sets the pace"), "{profile}");
        assert!((3 * 64 * 12..profile.cycles).contains(&profile.cores[0].bundles), "{profile:?}");
    }
}

#[test]
fn a_breakpoint_and_a_watchpoint_find_a_planted_bug() {
    for name in ["virtual:vck5000", "virtual:vek280", "virtual:npu1"] {
        let device = Device::open(name).unwrap();
        let design = device.load(&chain(&device, FAULTY, 1)).unwrap();
        let kernel = design.symbol("k0.twice").unwrap();
        let mut core = design.debugger(kernel.tile).unwrap();
        core.break_at(kernel.offset).unwrap();
        let job = submit(&design, &[21; 64]);
        assert_eq!(core.wait(LONG).unwrap(), Halt::Breakpoint);
        assert_eq!(core.register("pc").unwrap(), [kernel.offset.0 as u32]);

        // The first word of the result comes from r10, and not from the input in r8.
        core.clear().unwrap();
        core.set_register("r10", &[500]).unwrap();
        let result = design.symbol("f0[0]").unwrap();
        core.watch_stores(result.tile, result.offset).unwrap();
        let log = core.log(400, LONG).unwrap();
        assert_eq!(core.wait(LONG).unwrap(), Halt::Watchpoint, "{log}");
        // The load is still in flight.
        let log = log + &core.log(8, LONG).unwrap();
        for part in ["(line 5): add r9, r10, r10", "r8=0x15", "r9=0x3e8", "<k0.twice+"] {
            assert!(log.contains(part), "{part}: {log}");
        }
        assert!(core.break_at(Bytes(3)).is_err() && core.register("r99").is_err());
        drop(core);
        assert_eq!(job.wait(LONG).unwrap()[1].to_vec().unwrap(), [1000; 64]);
    }
}

#[test]
fn the_command_profiles_a_run_and_decodes_a_trace() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    let command = |line: &str| {
        let mut command = aie();
        command.current_dir(folder.path()).args(line.split(' '));
        command
    };
    let program = chain(&Device::open("virtual:vck5000").unwrap(), &FAULTY.replace("r10", "r8"), 1);
    write("twice.airbin", &program.to_airbin().unwrap());
    write("x.raw", &[1; 256]);
    succeed(&mut command("run twice.airbin --in x.raw --out y.raw:i32[64] --profile p.json"));
    let profile: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("p.json")).unwrap()).unwrap();
    assert_eq!(profile["cores"][0]["kernel"], "k0");
    assert!(profile["cycles"].as_u64() > profile["cores"][0]["bundles"].as_u64());

    // Tile (1, 2) starts, has slot 3 after a delay of 5, and then for four more cycles.
    write("trace.txt", "\u{feff}00220001\r\nf0000000\r\n00000010\r\n3530e3fe\r\n".as_bytes());
    let trace: Value = serde_json::from_str(&succeed(&mut command("trace trace.txt"))).unwrap();
    let span = json!({"name": "slot 3", "ph": "X", "ts": 6, "dur": 5, "pid": 0, "tid": 3});
    assert_eq!(trace["traceEvents"].as_array().unwrap()[9..], [span]);
    let refusal = command("trace y.raw").output().unwrap();
    crate::assert_mentions(String::from_utf8_lossy(&refusal.stderr), &["y.raw holds no trace"]);
}
