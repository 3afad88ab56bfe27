//! AIE2P's bf16 and bfp16 products, and the FIFOs that move block floats.

use std::array::from_fn;

use aie_isa::Generation::Aie2p;

use super::aie2p::bfloat;
use super::*;

const MEMORY: u32 = 0x7_0000;

#[test]
fn bfloat_lanes_multiply_one_by_one() {
    let (a, b) = (|lane: usize| lane as f32 - 20.0, |lane: usize| 0.25 * (lane % 7) as f32);
    let mut rig = Rig::new(Aie2p, "vmac.f dm1, dm0, y0, y1, r0\nvmsc.f dm2, dm0, x0, x2, r0");
    rig.set("x0", [a, b].map(|value| from_fn::<u16, 64, _>(|lane| bfloat(value(lane)))));
    rig.set("dm0", [1000f32; 64]).set("r0", 0x3C).finish();
    assert_eq!(rig.get::<[f32; 64]>("dm1"), from_fn(|lane| 1000.0 + a(lane) * b(lane)));
    let low_half = |lane| if lane < 32 { a(lane) * b(lane) } else { 0.0 };
    assert_eq!(rig.get::<[f32; 64]>("dm2"), from_fn(|lane| 1000.0 - low_half(lane)));
}

#[test]
fn a_block_takes_its_largest_exponent_and_rounds_as_told() {
    let block = [1.0, -1.5, 0.5, 0.023_437_5, -0.007_812_5, 1.999, 0.0, -1e-30f32];
    for (mode, expected) in
        [(0, [64, -96, 32, 1, -1, 127, 0, -1]), (12, [64, -96, 32, 2, 0, 127, 0, 0i8])]
    {
        let mut rig =
            Rig::new(Aie2p, &format!("movx crrnd, #{mode}\nvconv.bfp16ebs8.fp32 ex0, dm0"));
        rig.set("dm0", from_fn::<f32, 64, _>(|lane| block[lane % 8] * (1 << (lane / 8)) as f32));
        assert_eq!(rig.finish().get::<[[i8; 8]; 8]>("x0"), [expected; 8]);
        assert_eq!(rig.get::<[u8; 8]>("e0"), from_fn(|block| 127 + block as u8));
    }
}

#[test]
fn block_floats_multiply_as_matrices() {
    let mut noise = Noise(4);
    // Seven bits and a scale for each row, so that the conversion is exact.
    let matrices: [[f32; 64]; 3] =
        from_fn(|_| from_fn(|lane| ((noise.word() as i32 >> 25) << (lane / 8)) as f32 / 64.0));
    let mut rig = Rig::new(
        Aie2p,
        "vconv.bfp16ebs8.fp32 ex0, dm0
         vconv.bfp16ebs8.fp32 ex2, dm1
         vconv.bfp16ebs8.fp32 ex3, dm2
         vmul.f dm3, ex0, ex2, r0
         vmul.f dm4, ex0, ey1, r0",
    );
    rig.set("dm0", matrices).set("r0", 0x30C).finish();
    let (a, b) = (matrices[0], matrices[1..].as_flattened());
    for (register, columns) in [("dm3", 8), ("dm4", 16)] {
        let dot = |lane: usize| {
            (0..8).map(|k| a[lane / columns * 8 + k] * b[lane % columns * 8 + k]).sum::<f32>()
        };
        assert_eq!(rig.get::<[f32; 64]>(register), from_fn(dot), "{columns} columns");
    }
}

#[test]
fn a_fifo_copies_between_any_two_addresses() {
    let (mut rig, data) = (Rig::empty(Aie2p), Noise(5).value::<[u8; 1024]>());
    for (from, to) in [(0, 0), (1, 63), (62, 4), (16, 16)] {
        rig.prepare(
            "vlda.fill.512 [p0, lf0, r24]
             mova lc, #5
             .loop
             vldb.pop.512 x0, [p0, lf0, r24]
             vst.push.512 x0, [p2, sf, r26]
             .endloop
             vst.flush.512 [p2, sf, r26]",
        );
        rig.write_bytes(0, &data).write_bytes(0x400, &[0xEE; 512]);
        rig.set("p0", MEMORY + from as u32).set("p2", MEMORY + 0x400 + to as u32).finish();
        let mut expected = [0xEE; 512];
        expected[to..to + 320].copy_from_slice(&data[from..from + 320]);
        assert_eq!(rig.read_value::<[u8; 512]>(0x400), expected, "from {from} to {to}");
    }
}

#[test]
fn pops_follow_each_other_at_once_and_take_steps() {
    let data = Noise(6).value::<[u8; 1024]>();
    let mut rig = Rig::new(
        Aie2p,
        ".raw
         vlda.fill.512 [p1, lf1, r25]
         vlda.pop.576 ex0, [p1, lf1, r25]
         vldb.pop.576 ex1, [p1, lf1, r25, m0]
         vldb.fill.512 [p1, lf1, r25]
         vlda.pop.576 ex2, [p1, lf1, r25]
         .endraw",
    );
    rig.write_bytes(0, &data).set("p1", MEMORY).set("m0", 3 * 72).finish();
    for (register, item) in [0, 1, 5].into_iter().enumerate() {
        let blocks = &data[72 * item..][..72];
        assert_eq!(rig.get::<[u8; 8]>(&format!("e{register}")), from_fn(|at| blocks[9 * at]));
        let mantissas: [u8; 64] = rig.get(&format!("x{register}"));
        assert_eq!(mantissas, from_fn(|lane| blocks[lane + lane / 8 + 1]));
    }
}

#[test]
fn converted_blocks_are_stored_without_gaps() {
    for (bits, format, lanes) in [(576, "bfp16ebs8", 8), (544, "bfp16ebs16", 16)] {
        let push = format!("vst.push.{bits}.conv.{format}.fp32 dm0, [p2, sf, r26]\n");
        let mut rig = Rig::new(Aie2p, &(push.repeat(3) + "vst.flush.512.conv [p2, sf, r26]"));
        rig.write_bytes(0, &[0; 256]).set("dm0", [-1.5f32; 64]).set("p2", MEMORY).finish();
        let block = [vec![127], vec![-96i8; lanes]].concat();
        let mut expected = block.repeat(3 * 64 / lanes);
        expected.resize(256, 0);
        assert_eq!(rig.read_value::<[i8; 256]>(0).to_vec(), expected, "{format}");
    }
}

#[test]
fn a_pop_of_more_than_the_fifo_holds_stops_the_core() {
    let mut rig = Rig::new(Aie2p, "vlda.pop.576 ex0, [p0, lf0, r24]");
    assert_ne!(rig.set("p0", MEMORY).run().read(STATUS) & ERROR_HALT, 0);
    assert!(rig.incidents().contains("a FIFO load with the byte count 0x0"));
}
