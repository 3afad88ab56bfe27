//! Probes that an AIE2P core runs. Its registers start as those of an AIE2 probe do.

use aie_virtual::internal::Guess;

use super::Probe;
use super::experiment::Experiment;

pub(super) const PROBES: &[Probe] = &[
    Probe::core(
        Guess::FloatSpecials,
        "vconv.fp32.bf16 bmll0, wl4
        vconv.bf16.fp32 wl6, bmll0
        vmax_lt.bf16 x7, r16, x4, x2
        show wl6, wl7, r16",
    ),
    Probe::core(
        Guess::ComparisonMask,
        "vmaxdiff_lt.32 x6, r16, x0, x1, vaddsign1
        show wl6, r16",
    ),
    Probe::core(Guess::LaneIndex, "set r16, 19\nvextract.32 r1, x0, r16, vaddsign1\nshow r1"),
    Probe::core(
        Guess::FloatConversion,
        "set s0, 9
        vfloor.s32.bf16 x6, wl2, s0
        set r1, 0x1000003
        set s2, 2
        mov r3, r1.fx2flt, s2
        set r2, 0x3FE80000
        set s3, 3
        mov r4, r2.flt2fx, s3
        inv r5, r2
        invsqrt r6, r2
        show wl6, r3, r4, r5, r6",
    ),
    Probe::core(
        Guess::FloatSum,
        "set r0, 0x3C
        vmul.f dm0, x2, x3, r0
        vmul.f dm1, x3, x3, r0
        vaddmac.f dm0, dm0, dm1, x2, x2, r0
        show bmll0",
    ),
    Probe::core(
        Guess::Approximation,
        "vmov bmll0, x2
        vexp2 wl6, bmll0
        vtanh wh6, bmll0
        show wl6, wh6",
    ),
    Probe::core(
        Guess::BlockFloat,
        "vconv.fp32.bf16 cml0, x2
        vconv.fp32.bf16 cmh0, x3
        vconv.bfp16ebs8.fp32 ex6, dm0
        mov r1, el6
        mov r2, eh6
        show wl6, wh6, r1, r2",
    ),
    Probe::core(
        Guess::WideBlocks,
        "vconv.fp32.bf16 cml0, x2
        vconv.fp32.bf16 cmh0, x0
        vconv.bfp16ebs16.fp32 ex6, dm0
        mov r1, el6
        mov r2, eh6
        show wl6, wh6, r1, r2",
    ),
    Probe::core(
        Guess::BroadcastShuffle,
        "set r1, 0x12345678
        set r29, 2
        vbcstshfl.32 x6, r1, r29
        show wl6, wh6",
    ),
    Probe::of(
        Guess::Fifo,
        Experiment::new(
            "point p0, INPUT + 4
            point p2, SCRATCH + 8
            set r24, 0
            set r26, 0
            vlda.fill.512 [p0, lf0, r24]
            show p0, r24
            vlda.pop.512 x6, [p0, lf0, r24]
            show p0, r24, wl6
            vst.push.512 x6, [p2, sf, r26]
            show p2, r26
            vst.flush.512 [p2, sf, r26]
            show p2, r26",
        )
        .with_scratch(20),
    ),
    Probe::core(
        Guess::NibbleOrder,
        "set crpacksize, 0
        vpack wl6, x0, packsign1
        show wl6",
    ),
    Probe::core(
        Guess::SizeRegisters,
        "set s0, 0
        set crupsmode, 0
        vups.2x cml0, x0, s0, upssign1
        set crsrsmode, 0
        vsrs.2x x6, cml0, s0, srssign1
        set crunpacksize, 0
        vunpack x7, wl0, unpacksign1
        set crpacksize, 1
        vpack wh7, x0, packsign1
        show bmll0, wl6, wl7, wh7",
    ),
    Probe::core(
        Guess::ProductLayout,
        "set r0, 0x328
        vmul dm0, y0, y1, r0
        show bmll0
        set r0, 0x35A
        vmul dm0, y0, y1, r0
        show bmll0
        set r0, 0x330
        vmul dm0, x0, x1, r0
        show bmll0",
    ),
    // This mode takes 64 lanes of each factor, and gets 32.
    Probe::core(Guess::ShortFactor, "set r0, 0x3C\nvmul.f dm0, x2, x2, r0\nshow bmll0, bmhl0"),
    Probe::core(
        Guess::UpshiftOverflow,
        "set s0, 20
        set crupsmode, 0
        vups.2x bmll0, wl0, s0, upssign1
        set crsat, 1
        vups.2x bmll1, wl0, s0, upssign1
        show bmll0, bmll1",
    ),
    Probe::core(
        Guess::StatusFlags,
        "set s0, 12
        set crsat, 1
        set crupsmode, 0
        set crsrsmode, 0
        vups.2x cml0, x0, s0, upssign1
        set s0, 0
        vsrs.2x x6, cml0, s0, srssign1
        mov r1, srsrs_of
        set r0, 0x3C
        vmul.f dm1, x4, x4, r0
        mov r2, srfpflags
        show r1, r2",
    ),
    Probe::core(
        Guess::AccumulatorWrap,
        "vmov bmll0, x0
        set r0, 0
        vadd dm1, dm0, dm0, r0
        show bmll1",
    ),
    Probe::of(
        Guess::CascadePart,
        Experiment::new(
            "vmov bmll1, x0
            set crscden, 1
            vmov.1 dm1, scd
            show bmll1, bmlh1",
        )
        .with_helper("set r1, 7\nvbcst.32 x0, r1\nset crmcden, 1\nvmov mcd, x0"),
    ),
];
