//! Probes that a core runs in the same way on every generation.

use aie_hal::Bytes;
use aie_hal::tile::{self, ChannelId, Descriptor, PacketHeader, PacketMaster, PacketRule, Port};
use aie_virtual::internal::Guess;

use super::Probe;
use super::experiment::{Experiment, INPUT, RecordedTile, SCRATCH, signalled, start};

/// Counts the words that the core's output stream takes, of 200.
const COUNT_PUTS: &str = "
    set r2, 0
    set lc, 200
    .loop
    put r2
    sent r3
    add r2, r2, r3
    .endloop
    show r2";

pub(super) const PROBES: &[Probe] = &[
    Probe::core(
        Guess::LongShift,
        "set r1, 0x80000003
        set r2, 32
        lshl r3, r1, r2
        set r2, 65
        lshl r4, r1, r2
        set r2, -33
        lshl r5, r1, r2
        ashl r6, r1, r2
        show r3, r4, r5, r6",
    ),
    Probe::core(
        Guess::CarryPolarity,
        "set r0, 0
        set r1, 1
        set r2, 2
        sub r5, r1, r2
        sbc r3, r0, r0
        sub r5, r2, r1
        sbc r4, r0, r0
        show r3, r4",
    ),
    Probe::of(
        Guess::DoneFinishes,
        Experiment::new("await 50\nsettle").with_scratch(1).with_helper(
            "point p0, SCRATCH
            set r1, 7
            signal 2
            .raw
            st r1, [p0]
            done
            .endraw",
        ),
    ),
    Probe::of(
        Guess::SwitchDepth,
        Experiment::new(COUNT_PUTS).with_setup(|[tile, north]| {
            tile.switch().connect(Port::core(0), Port::north(0))?;
            north.switch().connect(Port::south(0), Port::dma(1))
        }),
    ),
    Probe::of(
        Guess::UnfinishedRoute,
        Experiment::new(COUNT_PUTS)
            .with_setup(|[tile, _]| tile.switch().connect(Port::core(0), Port::north(0))),
    ),
    // The second packet arrives only if the first, which has no rule, is dropped.
    Probe::of(
        Guess::UnmatchedPacket,
        Experiment::new(
            "set r1, 2
            header r1
            put_last r1
            set r1, 1
            header r1
            put_last r1
            settle",
        )
        .with_setup(|[tile, _]| merge(tile, &[Port::core(0)]))
        .with_scratch(2),
    )
    .misuse(),
    // Twice, the core holds the arbiter while two channels ask for it, in either order.
    Probe::of(
        Guess::ArbiterOrder,
        Experiment::new(
            "set r1, 1
            header r1
            settle
            signal 50
            settle
            signal 34
            settle
            put_last r1
            settle
            header r1
            settle
            signal 34
            settle
            signal 50
            settle
            put_last r1
            settle",
        )
        .with_setup(two_more_senders)
        .with_scratch(6),
    ),
    Probe::impossible(
        Guess::OtherEvents,
        "silicon does raise these events, so this is a gap in the model and no open question",
    ),
    Probe::impossible(
        Guess::MemoryAtPowerUp,
        "a host cannot tell what has written a tile's memory since the power came on",
    ),
];

/// Sends the bodies of packets with the id 1 from `sources` to the scratch area, through one arbiter.
fn merge(tile: RecordedTile<'_>, sources: &[Port]) -> Result<(), tile::Error> {
    for &source in sources {
        tile.switch().enable_packet_slave(source)?;
        tile.switch().set_rule(source, 0, PacketRule::exact(1, 0, 0))?;
    }
    let master = PacketMaster { arbiter: 0, select_mask: 1, drop_header: true };
    tile.switch().enable_packet_master(Port::dma(1), master)?;
    receive(tile, 6)
}

/// Has S2MM 1 put `words` words in the scratch area.
pub(super) fn receive(tile: RecordedTile<'_>, words: u64) -> Result<(), tile::Error> {
    start(tile, ChannelId::s2mm(1), 1, Descriptor::local(Bytes(SCRATCH), Bytes(4 * words)))
}

/// Has MM2S 1 run `descriptor` from slot 0, and `words` words of that end in the scratch area.
pub(super) fn loop_back(
    tile: RecordedTile<'_>,
    descriptor: Descriptor,
    words: u64,
) -> Result<(), tile::Error> {
    tile.switch().connect(Port::dma(1), Port::dma(1))?;
    receive(tile, words)?;
    start(tile, ChannelId::mm2s(1), 0, descriptor)
}

/// Each tile sends a packet of one word, 2 or 3, whenever its lock 2 is signalled.
fn two_more_senders([tile, north]: [RecordedTile<'_>; 2]) -> Result<(), tile::Error> {
    merge(tile, &[Port::core(0), Port::dma(1), Port::north(0)])?;
    north.switch().connect(Port::dma(1), Port::south(0))?;
    let packet = Descriptor::local(Bytes(INPUT), Bytes(4));
    let packet = packet.with_packet(PacketHeader { id: 1, kind: 0 }).then(0);
    for (sender, word) in [(tile, 2), (north, 3)] {
        sender.data_memory()?.write_word(Bytes(INPUT), word)?;
        start(sender, ChannelId::mm2s(1), 0, signalled(sender.description(), packet, 2))?;
    }
    Ok(())
}
