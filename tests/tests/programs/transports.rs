//! FIFOs on direct streams and on the cascade.

use aie_runtime::graph::{Code, Fifo, Graph, Transport};
use aie_runtime::hal::tile::Description;

use crate::{assert_says, generations, run, scale};

/// `stages` kernels that each double, linked by `transport`. Every third is a closure.
fn chain(stages: usize, len: usize, transport: Transport) -> (Graph, Fifo<i32>) {
    let in_rust = Code::rust(|firing| {
        firing.write(1, &Vec::from_iter(firing.read::<i32>(0)?.iter().map(|it| it * 2)))
    });
    let mut graph = Graph::new();
    let (mut fifos, gain) = (vec![graph.input::<i32>("x", len)], graph.parameter("gain", &[2]));
    for stage in 0..stages {
        fifos.push(graph.fifo(&format!("after{stage}"), len));
        let code = if stage % 3 == 1 { in_rust.clone() } else { scale() };
        graph
            .kernel(&format!("k{stage}"), &code)
            .reads(fifos[stage])
            .writes(fifos[stage + 1])
            .takes(gain);
    }
    fifos[1..stages].iter().for_each(|&fifo| graph.set_transport(fifo, transport));
    graph.output("y", fifos[stages]);
    (graph, fifos[1])
}

#[test]
fn a_kernel_is_the_same_on_every_transport() {
    for device in generations() {
        let chip = device.info().chip;
        for (transport, len) in
            [(Transport::Stream, 6), (Transport::Stream, 64), (Transport::Cascade, 96)]
        {
            // Seven are more than a column, so the cascade turns east.
            let program = chain(7, len, transport).0.build(chip).unwrap();
            let has_locks = program.inspect().to_json().contains("after3[");
            assert_eq!(has_locks, chip == Description::XCVC1902);
            let (design, x) = (device.load(&program).unwrap(), Vec::from_iter(0..5 * len as i32));
            for _ in 0..2 {
                assert_eq!(
                    run(&design, &x, x.len()).unwrap(),
                    Vec::from_iter(x.iter().map(|it| it << 7))
                );
            }
            assert_eq!(device.incidents(), []);
        }
    }
}

#[test]
fn what_a_port_of_a_core_cannot_carry_is_refused_by_name() {
    let says =
        |(mut graph, fifo): (Graph, _), change: fn(&mut Graph, Fifo<i32>), parts: &[&str]| {
            change(&mut graph, fifo);
            assert_says(graph.build(Description::NPU1).unwrap_err(), parts);
        };
    let stream = || chain(3, 4, Transport::Stream);
    says(chain(2, 4, Transport::Cascade), |_, _| (), &["`after0`", "multiple of 64 bytes"]);
    says(chain(8, 16, Transport::Cascade), |_, _| (), &["the cascade from `k0`"]);
    says(stream(), |graph, fifo| graph.output("tap", fifo), &["`after0`", "to no port"]);
    says(stream(), |graph, fifo| graph.set_depth(fifo, 3), &["`after0`", "depth is 1, not 3"]);
    says(stream(), |graph, _| graph.fuse(&["k0", "k2"]), &["`k2`", "a core to itself"]);
    let late = |graph: &mut Graph, fifo| {
        let y = graph.fifo::<i32>("late", 4);
        graph.kernel("late", &Code::assembly("")).reads_delayed(fifo, 1).writes(y);
        graph.output("late", y);
    };
    says(stream(), late, &["`after0`", "one kernel to one other"]);

    // A simulation of this would see only a cycle.
    let mut graph = Graph::new();
    let (x, sum) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("sum", 1));
    let (y, code) = (graph.fifo::<i32>("y", 1), Code::assembly(""));
    graph.kernel("add", &code).reads(x).reads_delayed(sum, 1).writes(sum);
    graph.kernel("copy", &code).reads(sum).writes(y);
    graph.set_transport(sum, Transport::Stream);
    graph.output("y", y);
    says((graph, sum), |_, _| (), &["`sum`", "one kernel to one other"]);
}
