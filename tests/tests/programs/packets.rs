//! Graphs with more FIFOs than there are wires.

use std::collections::BTreeSet;

use aie_runtime::graph::{Code, Fifo, Graph};
use aie_runtime::hal::tile::{ChannelId, Description, PacketRule, Port, Side, Source, WireBundle};
use aie_runtime::{Design, Device, TileId};

use crate::{LONG, assert_says, board, tile};

const CHIP: &Description = Description::XCVC1902;
/// Kernels on each side, in each half of the array.
const LANES: u8 = 10;

/// Two unrelated halves, `0` and `1`. In each, ten kernels send two copies of the input east, where
/// all twenty are added up. That is 40 FIFOs for 36 wires.
fn two_halves() -> Graph {
    let for_each_word =
        |body: &str| Code::assembly(&format!("mov lc, r0\n.loop\n{body}\n.endloop"));
    let copy = for_each_word("lda r8, [p0], #4\nst r8, [p1], #4\nst r8, [p2], #4");
    let add = |terms: usize| {
        let adds: String =
            (0..terms).map(|n| format!("lda r9, [p{n}], #4\nadd r8, r8, r9\n")).collect();
        for_each_word(&format!("mov.s12 r8, #0\n{adds}st r8, [p{terms}], #4"))
    };
    let (mut graph, first, next) = (Graph::new(), add(2), add(3));
    for half in 0..2 {
        let (x, mut total) = (graph.input::<i32>(&format!("x{half}"), 64), None::<Fifo<i32>>);
        for lane in 0..LANES {
            let [a, b, sum] =
                ["a", "b", "sum"].map(|it| graph.fifo(&format!("{it}{half}.{lane}"), 64));
            let (col, row) = (lane / 4, 1 + 4 * half + lane % 4);
            let sender = graph.kernel(&format!("copy{half}.{lane}"), &copy);
            sender.reads(x).writes(a).writes::<i32>(b).at(tile(2 + col, row));
            let code = if total.is_some() { &next } else { &first };
            let adder = graph.kernel(&format!("add{half}.{lane}"), code).reads(a).reads(b);
            total
                .into_iter()
                .fold(adder, |adder, total| adder.reads(total))
                .writes(sum)
                .at(tile(10 + 2 * col, row));
            total = Some(sum);
        }
        graph.output(&format!("y{half}"), total.unwrap());
    }
    graph
}

/// Sends 12 objects through one half, and gives the first element of each result.
fn sums(design: &Design, half: u8, limit: std::time::Duration) -> aie_runtime::Result<Vec<i32>> {
    let (pool, port) = (design.device().pool(), |name: &str| design.port(&format!("{name}{half}")));
    let x: Vec<i32> = (0..12 * 64).map(|n| n / 64).collect();
    let job = design
        .submit([pool.copy_from(&x)?.to(port("x")?), pool.zeroed(x.len())?.from(port("y")?)])?;
    Ok(job.wait(limit)?[1].to_vec()?.into_iter().step_by(64).collect())
}

#[test]
fn packets_of_different_senders_never_meet_at_an_arbiter() {
    let device = board();
    let design = device.load(&two_halves().build(CHIP).unwrap()).unwrap();
    let expected: Vec<i32> = (0..12).map(|n| 20 * n).collect();
    assert_eq!(sums(&design, 0, LONG).unwrap(), expected);

    let (array, mut sorters) = (device.array(), 0);
    for id in (2..15).flat_map(|col| (0..9).map(move |row| tile(col, row))) {
        let (switch, kind) = (array.tile(id).unwrap().switch(), CHIP.kind(id).unwrap());
        let ports = |side| {
            let bundle = move |bundle| {
                (0..CHIP.ports(kind, side, bundle)).map(move |index| Port { bundle, index })
            };
            WireBundle::ALL.into_iter().flat_map(bundle)
        };
        let is_packets = |master| matches!(switch.source(master), Ok(Some(Source::Packets(_))));
        if !ports(Side::Master).any(is_packets) {
            continue;
        }
        let mut taken = BTreeSet::new();
        for slave in ports(Side::Slave) {
            let rules: Vec<PacketRule> =
                (0..4).filter_map(|slot| switch.rule(slave, slot).unwrap()).collect();
            for arbiter in BTreeSet::from_iter(rules.iter().map(|rule| rule.arbiter)) {
                assert!(taken.insert(arbiter), "two ports of {id} use arbiter {arbiter}");
                sorters += 1;
            }
        }
    }
    assert!(sorters >= 4, "only {sorters} ports sort packets");

    // With every receiver of half 0 stalled, its packets stop on the wires, and half 1 goes on.
    let board = device.virtual_board().unwrap();
    let receivers: Vec<TileId> =
        (10..15).flat_map(|col| (1..4).map(move |row| tile(col, row))).collect();
    for (&tile, channel) in receivers.iter().flat_map(|tile| [(tile, 0), (tile, 1)]) {
        board.stall(tile, ChannelId::s2mm(channel), true).unwrap();
    }
    let pool = device.pool();
    let stuck =
        design.submit(pool.zeroed::<i32>(12 * 64).unwrap().to(design.port("x0").unwrap())).unwrap();
    assert_eq!(sums(&design, 1, LONG).unwrap(), expected);
    let failure = stuck.wait(std::time::Duration::from_millis(200)).unwrap_err();
    assert_says(&failure, &["cause: nothing moves from `a0.", "for packet "]);
    assert!(!failure.to_string().contains("words into a buffer"), "{failure}");
}

#[test]
fn fifos_that_can_share_no_sender_are_refused_with_the_congested_port() {
    let (mut graph, idle) = (Graph::new(), Code::assembly(""));
    for n in 0..40 {
        let fifo = graph.fifo::<i32>(&format!("f{n}"), 1);
        graph.kernel(&format!("from{n}"), &idle).writes(fifo).at(tile(2 + n / 8, 1 + n % 8));
        graph.kernel(&format!("to{n}"), &idle).reads(fifo).at(tile(9 + n / 8, 1 + n % 8));
    }
    assert_says(
        graph.build(CHIP).unwrap_err(),
        &["out of stream ports at tile (", "4 to the east, wanted by `f"],
    );
}

#[test]
fn twenty_fifos_come_down_an_npu_on_sixteen_wires() {
    let tag = Code::assembly(
        ".extern n\nlda r8, [p0, #0]\nmovxm r9, #n\nadd r8, r8, r9\nst r8, [p1, #0]\nadd r8, r8, #1\nst r8, [p2, #0]",
    );
    let mut graph = Graph::new();
    let x = graph.input::<i32>("x", 1);
    let fifos: Vec<Fifo<i32>> = (0..20).map(|n| graph.fifo(&format!("f{n}"), 1)).collect();
    for (n, pair) in (0..).step_by(2).zip(fifos.chunks(2)) {
        graph
            .kernel(&format!("k{n}"), &tag)
            .reads(x)
            .writes(pair[0])
            .writes(pair[1])
            .constant("n", n);
    }
    let groups: Vec<&[Fifo<i32>]> = fifos[..16].chunks(4).chain(fifos[16..].chunks(1)).collect();
    for (n, group) in groups.iter().enumerate() {
        let whole = if let [one] = group { *one } else { graph.join(&format!("j{n}"), group) };
        graph.output(&format!("y{n}"), whole);
    }
    let program = graph.build(Description::NPU1).unwrap();
    assert_says(program.inspect(), &["packets [1]"]);

    let design = Device::open("virtual:npu1,reload").unwrap().load(&program).unwrap();
    let (pool, x) = (design.device().pool(), [0, 100, 200, 300, 400]);
    let receive = |(n, group): (usize, &&[Fifo<i32>])| {
        pool.zeroed(x.len() * group.len()).unwrap().from(design.port(&format!("y{n}")).unwrap())
    };
    let send = pool.copy_from(&x).unwrap().to(design.port("x").unwrap());
    let transfers: Vec<_> = groups.iter().enumerate().map(receive).chain([send]).collect();
    let mut first = 0;
    for (group, buffer) in groups.iter().zip(design.submit(transfers).unwrap().wait(LONG).unwrap())
    {
        let tags = first..first + group.len() as i32;
        let expected: Vec<i32> =
            x.iter().flat_map(|x| tags.clone().map(move |tag| x + tag)).collect();
        assert_eq!(buffer.to_vec().unwrap(), expected);
        first = tags.end;
    }
}
