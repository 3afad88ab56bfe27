//! Probes that an AIE1 core runs.

use aie_hal::Bytes;
use aie_hal::tile::{Axis, ChannelId, Descriptor, Port};
use aie_virtual::internal::Guess;

use super::Probe;
use super::experiment::{Experiment, INPUT, start};
use super::shared::{loop_back, receive};

pub(super) const PROBES: &[Probe] = &[
    Probe::core(Guess::ShortConstant, "mov.s8 r1, #-3\nshow r1"),
    Probe::core(
        Guess::ShiftMode,
        "set r1, 5
        add.ilv.64 s0, r1, #2
        mov r3, s0
        mov r4, md0
        show r3, r4",
    ),
    Probe::core(
        Guess::LeadingBits,
        "set r1, 255
        set r2, -16
        clb r3, r1
        clb r4, r2
        clbu r5, r1
        clbu r6, r2
        show r3, r4, r5, r6",
    ),
    Probe::core(
        Guess::SelectOnZero,
        "set r1, 1
        set r2, 2
        set r0, 0
        ite_eqz r3, r1, r2, r0
        set r0, 9
        ite_eqz r4, r1, r2, r0
        show r3, r4",
    ),
    Probe::core(
        Guess::DecrementAndBranch,
        "set r1, 3
        set r3, 0
        point cb1, top
        top: add r3, r3, #1
        jnzd r1, r1, cb1
        show r1, r3",
    ),
    // The branch ends a loop that would otherwise run 2^32 times.
    Probe::core(
        Guess::EmptyLoop,
        "set r1, 5
        set lc, 0
        .loop
        add r1, r1, #-1
        beqz r1, #out
        .endloop
        out:
        show r1",
    ),
    Probe::core(Guess::StorePointerAdd, "padds [p0], #8\nshow p0"),
    Probe::core(
        Guess::NarrowOffset,
        "lda.u8 r1, [p0], #3
        show p0
        point p0, INPUT
        lda.u16 r1, [p0], #2
        show p0",
    ),
    Probe::core(
        Guess::FloatConversion,
        "set r1, 0x1000003
        set s2, 2
        mov r3, r1.fx2flt, s2
        set r2, 0x3FE80000
        set s3, 3
        mov r4, r2.flt2fx, s3
        sqrt r1, r2
        mov r5, r1
        invsqrt r1, r2
        mov r6, r1
        inv r1, r2
        show r3, r4, r5, r6, r1",
    ),
    Probe::core(
        Guess::LaneMoves,
        "set r1, 1
        set r2, 2
        vupd.32 vl0[2], r1
        vshl0.32 wr0, r2
        vext.32 r3, vl0[3]
        vupd.16 vl1[1], r1
        vext.16 r4, vl1[2]
        show wr0, wr1, r3, r4",
    ),
    // The configurations choose a minimum, and then a maximum.
    Probe::core(
        Guess::ComparisonMask,
        "set cl1, 0x76543210
        set ch1, 0xFEDCBA98
        set r0, 0
        set r2, 16
        set ch0, 0x10000
        set cl0, 0x201C000
        vcmp xc, r3, ya.s32, r0, c1, r2, c1, c0
        show wc0, r3
        set cl0, 0x281C000
        vcmp xc, r3, ya.s32, r0, c1, r2, c1, c0
        show wc0, r3",
    ),
    Probe::core(
        Guess::LaneOverflow,
        "set cl1, 0x76543210
        set ch1, 0xFEDCBA98
        set r0, 0
        set r2, 16
        set ch0, 0x10000
        set cl0, 0xC000
        vcmp xc, r3, ya.s32, r0, c1, r2, c1, c0
        show wc0, wc1, r3",
    ),
    Probe::core(
        Guess::LaneIndex,
        "vmov xd, xa
        set cl1, 0x76543210
        set ch1, 0xFEDCBA98
        set r0, 0
        set r1, 12
        set ch0, 0
        set cl0, 0x184000
        set s0, 1
        set cl2, 0
        set ch2, 0
        vlda wc0, [p0]
        vmul.80 bm0, ya.s32, r0, c1, r0, wc0.s32, #0, c1, c2
        vmac.80 bm0, yd.s32, r1, c1, r0, c1, c0
        vmovs.80.srss wc0, bm0, s0
        show wc0",
    ),
    // Bit 8 of md0 chooses stream 1, and bit 9 stream 0.
    Probe::of(
        Guess::StreamChoice,
        Experiment::new(
            "set md0, 0x100
            settle
            mov0 r1, ss.md0[8]
            mov0 r2, ss.md0[9]
            mov0 r3, ss.md0[8].nb
            mov0 r4, ss.md0[9].nb
            show r1, r2, r3, r4",
        )
        .with_setup(|[tile, _]| {
            (0..2).try_for_each(|n| {
                tile.switch().connect(Port::dma(n), Port::core(n))?;
                let words = Descriptor::local(Bytes(INPUT + 16 * u64::from(n)), Bytes(16));
                start(tile, ChannelId::mm2s(n), n, words)
            })
        }),
    ),
    Probe::of(
        Guess::ControlHeader,
        Experiment::new(
            "set m0, 0x400
            set r1, 9
            cpkthd ms.md0[10], m0, #2, #1, r1, #0
            settle",
        )
        .with_setup(|[tile, _]| {
            tile.switch().connect(Port::core(0), Port::dma(1))?;
            receive(tile, 1)
        })
        .with_scratch(1),
    ),
    // The load is still in flight when the lock blocks, and r2 gets r1 just after that.
    Probe::of(
        Guess::StallFreezes,
        Experiment::new(
            "set r1, 1
            signal 50
            .raw
            lda r1, [p0]
            nop
            nop
            nop
            nop
            acq #51, #1, r14
            mov r2, r1
            .endraw
            show r2, r1",
        )
        .with_helper("await 2\nsettle\nsignal 3"),
    ),
    Probe::of(
        Guess::Axes,
        Experiment::new("settle").with_scratch(16).with_setup(|[tile, _]| {
            let x = Axis { offset: 4, wrap: 4, increment: 1 };
            let y = Axis { offset: 1, wrap: 4, increment: 4 };
            let mut matrix = Descriptor::local(Bytes(INPUT), Bytes(64));
            matrix.axes = Some([x, y]);
            loop_back(tile, matrix, 16)
        }),
    ),
    // The core lies in the lowest row, so it has no neighbour to the south.
    Probe::core(Guess::MissingLock, "signal 0\nset r1, 1\nshow r1").hanging(),
];
