//! Diagnosis of packet-switched designs, in both generations.

use aie_runtime::hal::tile::{ChannelId, Descriptor, PacketHeader, PacketMaster, PacketRule, Port};
use aie_runtime::program::Resource;
use aie_runtime::{Bytes, Col, Device, Diagnosis, Program, Row, TileId};

use crate::{LONG, SHORT, assert_mentions};

const SENDER: TileId = TileId::new(Col(2), Row(2));
const STUCK: TileId = TileId::new(Col(2), Row(3));
/// Packets with this id go north to a channel that never gets its lock. Those with the next two go
/// to the host.
const NORTH: u8 = 1;
const HOST: u8 = 2;

/// One channel of [`SENDER`].
#[derive(Clone, Copy)]
struct Sender {
    ids: &'static [u8],
    words: u64,
    arbiter: u8,
    repeats: bool,
    is_locked_out: bool,
}

const fn sends(ids: &'static [u8]) -> Sender {
    Sender { ids, words: 100, arbiter: 0, repeats: true, is_locked_out: false }
}

fn program(device: &Device, senders: &[Sender]) -> Program {
    let chip = device.info().chip;
    // A lock that is as a reset left it gives neither of these.
    let never = if chip.name() == "xcvc1902" { 1 } else { -1 };
    let mut builder = Program::builder(chip);
    let configured = builder.configure(|array| {
        let start = |tile: TileId, channel: ChannelId, slot: u8| {
            let channel = array.tile(tile)?.channel(channel)?;
            if never == 1 {
                channel.set_control(true)?;
            }
            channel.push_unchecked(slot)
        };
        let switch = |row| array.tile(TileId::new(Col(2), Row(row))).map(|tile| tile.switch());
        switch(0)?.connect(Port::north(0), array.shim(Col(2))?.link_dma(ChannelId::s2mm(0))?)?;
        switch(1)?.connect(Port::north(0), Port::south(0))?;
        switch(3)?.connect(Port::south(0), Port::dma(0))?;
        let buffer = |words: u64| Descriptor::local(Bytes(0), Bytes(4 * words));
        array.tile(STUCK)?.slot(0)?.write(&buffer(100).acquiring(0, never))?;
        start(STUCK, ChannelId::s2mm(0), 0)?;

        let (tile, switch) = (array.tile(SENDER)?, switch(2)?);
        tile.data_memory()?.write(Bytes(0), &[7; 400])?;
        for (n, &Sender { ids, words, arbiter, repeats, is_locked_out }) in (0..).zip(senders) {
            switch.enable_packet_slave(Port::dma(n))?;
            switch.set_rule(Port::dma(n), 0, PacketRule::exact(NORTH, arbiter, 0))?;
            switch.set_rule(Port::dma(n), 1, PacketRule::exact(HOST, arbiter, 1).including(3))?;
            for (k, &id) in (0..).zip(ids) {
                let (port, select_mask) = match id {
                    NORTH => (Port::north(0), 1),
                    _ => (Port::south(0), 2),
                };
                let master = PacketMaster { arbiter, select_mask, drop_header: true };
                switch.enable_packet_master(port, master)?;
                let mut descriptor = buffer(words).with_packet(PacketHeader { id, kind: 0 });
                if repeats {
                    descriptor = descriptor.then(4 * n + (k + 1) % ids.len() as u8);
                }
                if is_locked_out {
                    descriptor = descriptor.acquiring(n, never);
                }
                tile.slot(4 * n + k)?.write(&descriptor)?;
            }
            start(SENDER, ChannelId::mm2s(n), 4 * n)?;
        }
        Ok(())
    });
    configured.unwrap().name("stuck", STUCK, Resource::Channel(ChannelId::s2mm(0))).unwrap();
    builder.build().unwrap()
}

/// Gives `check` the diagnosis of a job that wants four packets, or `None` if they arrive.
fn receive(senders: &[Sender], check: impl Fn(Option<Diagnosis>)) {
    for name in ["virtual:vck5000", "virtual:npu1"] {
        let device = Device::open(name).unwrap();
        let design = device.load(&program(&device, senders)).unwrap();
        let output = device.pool().zeroed::<u32>(400).unwrap();
        let job = design.submit([output.from(design.port("out0").unwrap())]).unwrap();
        let diagnosis = loop {
            match job.event().wait(SHORT).map_err(|error| error.diagnosis().unwrap().clone()) {
                Err(diagnosis) if diagnosis.is_progressing() => {}
                outcome => break outcome.err(),
            }
        };
        match &diagnosis {
            Some(live) => {
                let saved = device.snapshot().unwrap().diagnose();
                assert!(saved.causes().eq(live.causes()), "{live}\n{saved}");
            }
            None => assert_eq!(job.wait(LONG).unwrap()[0].to_vec().unwrap(), [0x0707_0707; 400]),
        }
        check(diagnosis);
    }
}

#[track_caller]
fn assert_causes(diagnosis: &Diagnosis, starts: &[&str]) {
    let causes: Vec<_> = diagnosis.causes().collect();
    let agree = causes.iter().zip(starts).all(|(cause, start)| cause.text.starts_with(start));
    assert!(agree && causes.len() == starts.len(), "{diagnosis}");
}

#[test]
fn a_flow_that_waits_for_an_arbiter_is_traced_to_the_other_flows_receiver() {
    receive(&[sends(&[NORTH]), sends(&[HOST])], |diagnosis| {
        let diagnosis = diagnosis.unwrap();
        assert_mentions(
            &diagnosis,
            &[
                "packet 2 from MM2S 1 of tile (2, 2) waits behind packet 1 from MM2S 0 of tile (2, 2), \
               with which it shares arbiter 0 of the switch in tile (2, 2)",
            ],
        );
        assert_causes(&diagnosis, &["`stuck`"]);
    });
}

#[test]
fn a_flow_with_an_arbiter_of_its_own_passes_a_stuck_one() {
    let apart = Sender { arbiter: 1, ..sends(&[HOST]) };
    receive(&[sends(&[NORTH]), apart], |diagnosis| assert_eq!(diagnosis, None));
}

#[test]
fn a_flow_waits_behind_its_own_channels_packet_for_another_receiver() {
    receive(&[sends(&[HOST, NORTH])], |diagnosis| {
        let diagnosis = diagnosis.unwrap();
        let text = "packet 2 from MM2S 0 of tile (2, 2) waits behind packet 1 from MM2S 0";
        assert_mentions(&diagnosis, &["still owes 300 words", text]);
        assert_causes(&diagnosis, &["`stuck`"]);
    });
}

#[test]
fn a_short_packet_whose_sender_has_finished_is_suspected() {
    let short = Sender { words: 12, repeats: false, ..sends(&[NORTH]) };
    receive(&[short, sends(&[HOST])], |diagnosis| {
        let diagnosis = diagnosis.unwrap();
        assert_mentions(&diagnosis, &["may wait behind packet 1 from MM2S 0 of tile (2, 2)"]);
        assert_causes(&diagnosis, &["`stuck`"]);
    });
}

#[test]
fn each_sender_of_a_merge_is_followed_and_no_other() {
    let locked = |ids| Sender { is_locked_out: true, ..sends(ids) };
    receive(&[locked(&[HOST]), locked(&[3])], |diagnosis| {
        assert_causes(&diagnosis.unwrap(), &["MM2S 0 of tile (2, 2)", "MM2S 1 of tile (2, 2)"]);
    });
    receive(&[locked(&[NORTH]), locked(&[HOST])], |diagnosis| {
        assert_causes(&diagnosis.unwrap(), &["MM2S 1 of tile (2, 2)"]);
    });
}

#[test]
fn an_id_that_no_rule_matches_is_named() {
    receive(&[sends(&[9])], |diagnosis| {
        let causes = [
            "packet 9 from MM2S 0 of tile (2, 2) does not lead to port south 2 of tile (2, 0)",
            "packet 9 has no route from input dma 0 of the switch in tile (2, 2)",
        ];
        assert_causes(&diagnosis.unwrap(), &causes);
    });
}
