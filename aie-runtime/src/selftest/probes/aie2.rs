//! Probes that an AIE2 core runs. At the start x0 and x1 hold noise, x2 and x3 floats near 1, and x4
//! special floats.

use aie_hal::Bytes;
use aie_hal::tile::{self, ChannelId, Descriptor, Iteration, PacketHeader};
use aie_virtual::internal::Guess;

use super::Probe;
use super::experiment::{Experiment, INPUT, RecordedTile};
use super::shared::loop_back;

/// Gives lock 2 a `count`, and lets the core read that at 0x9F020 through its processor bus.
#[allow(unsafe_code, reason = "the HAL has no driver for the processor bus")]
fn show_lock(tile: RecordedTile<'_>, count: u8) -> Result<(), tile::Error> {
    const PROCESSOR_BUS: u32 = 0x3_2038;
    tile.lock(2)?.set_value(count)?;
    // SAFETY: the register moves no data, and the probes only read through the bus.
    unsafe { tile.write_register(PROCESSOR_BUS, 1) }
}

/// Those that AIE2P runs too.
pub(super) const FROM_AIE2: &[Probe] = &[
    // The branch ends a loop that would otherwise run 2^32 times.
    Probe::core(
        Guess::EmptyLoop,
        "set r1, 5
        set lc, 0
        .loop
        add r1, r1, #-1
        jz r1, #out
        .endloop
        out:
        show r1",
    ),
    Probe::core(
        Guess::Counter,
        "mov r17:r16, cntr
        nop
        nop
        mov r19:r18, cntr
        sub r3, r18, r16
        show r3",
    ),
    Probe::core(
        Guess::Division,
        "set r31, 0xC0000064
        set r2, 7
        set r4, 0
        divs r4, r31, r4, r2
        show r4, r31
        .rept 31
        divs r4, r31, r4, r2
        .endr
        show r4, r31",
    ),
    Probe::core(
        Guess::AddSubtractMask,
        "set r16, 0x5A0F
        vaddsub.32 x6, x0, x1, r16
        show wl6, wh6",
    ),
    Probe::core(Guess::PartialShuffle, "set r1, 39\nvshuffle x6, x0, x1, r1\nshow wl6, wh6"),
    Probe::core(
        Guess::LongVectorShift,
        "set r1, 70
        vshift x6, x0, x1, r1
        show wl6, wh6",
    ),
    Probe::core(
        Guess::TableRead,
        "point p4, indices
        vlda wl5, [p4]
        vldb.4x32.lo wl6, wl5
        vldb.4x64.hi wh6, wl5
        show wl6, wh6
        .data
        indices: .word INPUT, INPUT + 8, INPUT + 24, INPUT + 40
        .word INPUT, INPUT + 16, INPUT + 48, INPUT + 80
        .text",
    ),
    Probe::core(
        Guess::ShortLoads,
        "point p4, indices
        vlda wl5, [p4]
        vldb.4x16.lo wl1, wl5
        vlda.128 wh1, [p0]
        show wl1, wh1
        .data
        indices: .word INPUT, INPUT + 4, INPUT + 28, INPUT + 36, 0, 0, 0, 0
        .text",
    ),
    Probe::core(
        Guess::LoadBeforeStore,
        "set r1, 1
        point p4, INPUT
        .raw
        lda r2, [p0]; st r1, [p4]
        .endraw
        show r2",
    ),
    // The load is still in flight when the lock blocks, and r2 gets r1 just after that.
    Probe::of(
        Guess::StallFreezes,
        Experiment::new(
            "set r1, 1
            signal 50
            set r14, -1
            .raw
            lda r1, [p0]
            nop
            nop
            nop
            acq #51, r14
            mov r2, r1
            .endraw
            show r2, r1",
        )
        .with_helper("await 2\nsettle\nsignal 3"),
    ),
    // The lock counts far enough for every acquire, so none can block.
    Probe::of(
        Guess::LockCondition,
        Experiment::new(
            "point p4, 0x9F020
            set r1, -1
            set r26, 0
            acq.cond #50, r1, r26
            lda.tm r2, [p4]
            set r26, 1
            acq.cond #50, r1, r26
            lda.tm r3, [p4]
            set r26, 2
            acq.cond #50, r1, r26
            lda.tm r4, [p4]
            show r2, r3, r4",
        )
        .with_setup(|[tile, _]| show_lock(tile, 9)),
    ),
    Probe::of(
        Guess::LockEquality,
        Experiment::new("point p4, 0x9F020\nset r1, 3\nacq #50, r1\nlda.tm r2, [p4]\nshow r2")
            .with_setup(|[tile, _]| show_lock(tile, 3)),
    ),
    Probe::of(
        Guess::LockRange,
        Experiment::new("point p4, 0x9F020\nset r1, 5\nrel #50, r1\nlda.tm r2, [p4]\nshow r2")
            .with_setup(|[tile, _]| show_lock(tile, 62)),
    )
    .misuse(),
    // The core lies in the lowest row of cores, so it has no locks to the south.
    Probe::core(Guess::MissingLock, "signal 0\nset r1, 1\nshow r1").hanging(),
    Probe::of(
        Guess::Iteration,
        Experiment::new("settle").with_scratch(2).with_setup(|[tile, _]| {
            let mut word = Descriptor::local(Bytes(INPUT), Bytes(4));
            word.iteration = Some(Iteration { stride: 1, wrap: 4, current: 0 });
            loop_back(tile, word, 2)?;
            tile.channel(ChannelId::mm2s(1))?.push_unchecked(0)
        }),
    ),
    // A circuit delivers the header that the sending channel makes. Its high half depends on the
    // column, which an NPU's driver chooses.
    Probe::of(
        Guess::OutOfOrderHeader,
        Experiment::new("settle\npoint p4, SCRATCH\nlda.u16 r1, [p4]\nshow r1").with_setup(
            |[tile, _]| {
                let mut word = Descriptor::local(Bytes(INPUT), Bytes(4));
                word.out_of_order_id = Some(0x2D);
                loop_back(tile, word.with_packet(PacketHeader { id: 1, kind: 0 }), 2)
            },
        ),
    ),
    Probe::impossible(
        Guess::ShimResetClock,
        "only firmware can reset a shim or read its clock, and it turns the clock on again",
    ),
];

pub(super) const PROBES: &[Probe] = &[
    Probe::core(Guess::LaneMoves, "set r1, 1\nvpush.hi.32 x6, x0, r1\nshow wl6, wh6"),
    Probe::core(
        Guess::FloatSpecials,
        "vconv.fp32.bf16 bml0, wl4
        vconv.bf16.fp32 wl6, bml0
        vmax_lt.bf16 x7, r16, x4, x2
        show wl6, wl7, r16",
    ),
    Probe::core(
        Guess::ComparisonMask,
        "vmaxdiff_lt.s32 x6, r16, x0, x1
        vneg_gtz32 x7, r17, x0
        show wl6, wl7, r16, r17",
    ),
    Probe::core(Guess::LaneIndex, "set r16, 19\nvextract.s32 r1, x0, r16\nshow r1"),
    Probe::core(Guess::FloatConversion, "set s0, 9\nvfloor.s32.bf16 x6, wl2, s0\nshow wl6, wh6"),
    Probe::core(
        Guess::FloatSum,
        "set r0, 0x1C
        vmul.f bml0, x2, x3, r0
        vmac.f bml1, bml0, x3, x2, r0
        show amll0, amlh0, amll1, amlh1",
    ),
    Probe::core(
        Guess::NibbleOrder,
        "vpack.s4.s8 wl6, x0
        set r0, 0x300
        vmul cm0, x0, x1, r0
        show wl6, amll0",
    ),
    Probe::core(
        Guess::ProductLayout,
        "set r0, 0x328
        vmul cm0, x0, x1, r0
        show amll0
        set r0, 0x348
        vmul cm0, x0, x1, r0
        show amll0
        set r0, 0x368
        vmul cm0, x0, x1, r0
        show amll0
        set r0, 0x35A
        vmul cm0, x0, x1, r0
        show amll0
        set r0, 0x37A
        vmul cm0, x0, x1, r0
        show amll0
        set r0, 0x39A
        vmul cm0, x0, x1, r0
        show amll0
        set r0, 0x322
        vmul cm0, x0, x1, r0
        show amll0",
    ),
    Probe::core(
        Guess::UpshiftOverflow,
        "set s0, 20
        vups.s32.s16 bml0, wl0, s0
        set crsat, 1
        vups.s32.s16 bml1, wl0, s0
        show amll0, amll1",
    ),
    Probe::core(
        Guess::StatusFlags,
        "set s0, 12
        set crsat, 1
        vups.s32.s16 cm0, x0, s0
        set s0, 0
        vsrs.s8.s32 wl6, cm0, s0
        mov r1, srsrs_of
        set r0, 0x3C
        vmul.f bml1, x4, x4, r0
        mov r2, srfpflags
        show r1, r2",
    ),
    Probe::core(
        Guess::AccumulatorWrap,
        "set s0, 16
        vups.s32.s16 cm0, x0, s0
        set r0, 0
        vadd cm1, cm0, cm0, r0
        show amll1",
    ),
    Probe::of(
        Guess::CascadePart,
        Experiment::new(
            "set s0, 0
            vups.s32.s16 cm1, x0, s0
            set crscden, 1
            vmov.hi cm1, scd
            show amll1, amhl1",
        )
        .with_helper("set r1, 7\nvbcst.32 x0, r1\nset crmcden, 1\nvmov mcd, x0"),
    ),
];
