//! Saved AIRBINs, read by the rule that the vendor's loader follows.

use std::collections::BTreeMap;

use aie_hal::tile::{ChannelId, Description, Descriptor, Port as SwitchPort};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, TileId};
use aie_program::{Builder, Port, Program, ProgramError, Resource};
use elf::ElfBytes;
use elf::endian::LittleEndian;

use crate::samples::module;
use crate::{assert_says, inspect, tile};

/// Every word that the vendor's loader would store, in order.
fn stores(file: &[u8]) -> Vec<((TileId, u32), u32)> {
    let elf = ElfBytes::<LittleEndian>::minimal_parse(file).unwrap();
    assert_eq!((elf.ehdr.e_machine, elf.ehdr.class), (225, elf::file::Class::ELF64));
    let loaded = elf
        .section_headers()
        .unwrap()
        .iter()
        .filter(|header| header.sh_type == 1 && header.sh_flags & 2 != 0);
    let words = loaded.flat_map(|header| {
        (header.sh_addr as u32..).step_by(4).zip(elf.section_data(&header).unwrap().0.as_chunks().0)
    });
    words
        .map(|(at, word)| {
            (
                (tile((at >> 23) as u8, (at >> 18 & 31) as u8), at & 0x3FFFF),
                u32::from_le_bytes(*word),
            )
        })
        .collect()
}

pub(crate) fn load(file: &[u8]) -> BTreeMap<(TileId, u32), u32> {
    stores(file).into_iter().collect()
}

/// The host's data goes to a buffer in tile (6, 2), whose core has a program.
pub(crate) fn pipeline() -> Builder {
    let mut builder = Program::builder(Description::XCVC1902);
    builder
        .configure(|array| {
            let worker = array.tile(tile(6, 2))?;
            let channel = worker.channel(ChannelId::s2mm(1))?;
            worker.slot(3)?.write(
                &Descriptor::local(Bytes(0x100), Bytes(32)).acquiring(2, 0).releasing(2, 1).then(3),
            )?;
            worker.lock(2)?.release(0, NoWait)?;
            channel.push(3, NoWait)?;
            channel.enable()?;
            let from_host = array.shim(Col(6))?.link_dma(ChannelId::mm2s(0))?;
            array.tile(tile(6, 0))?.switch().connect(from_host, SwitchPort::north(0))?;
            array.tile(tile(6, 1))?.switch().connect(SwitchPort::south(0), SwitchPort::north(0))?;
            worker.switch().connect(SwitchPort::south(0), SwitchPort::dma(1))
        })
        .unwrap();
    builder
        .module(
            tile(6, 2),
            &module("worker", ".global main\nmain: done\n.data 0x28000\ngain: .word 9"),
        )
        .unwrap();
    builder.buffer::<i16>("window", tile(6, 2), Bytes(0x100), 16).unwrap();
    builder.port(Port::input("samples", Col(6), 0).carrying::<i16>(16)).unwrap();
    builder.name("filter", tile(6, 2), Resource::Tile).unwrap();
    builder.name("full", tile(6, 2), Resource::Lock(2)).unwrap();
    builder.name("feed", tile(6, 2), Resource::Channel(ChannelId::s2mm(1))).unwrap();
    builder
}

#[test]
fn a_saved_program_holds_its_registers_and_starts_its_channels_last() {
    let file = pipeline().build().unwrap().to_airbin().unwrap();
    let words = load(&file);
    assert_eq!(words[&(tile(6, 0), 0x1F000)], 0x400);
    assert_eq!(words[&(tile(6, 2), 0x3F00C)], 0x8000_0007);
    assert_eq!(words[&(tile(6, 2), 0)], 9);
    assert!(stores(&file).ends_with(&[((tile(6, 2), 0x1DE08), 1), ((tile(6, 2), 0x1DE0C), 3)]));
    // The firmware will start this core too, so it needs something to run.
    assert_ne!(words[&(tile(6, 1), 0x20000)], 0);
}

#[test]
fn names_survive_saving_and_moving() {
    let built = pipeline().build().unwrap();
    let file = built.to_airbin().unwrap();
    let reopened = Program::from_bytes(file.clone()).unwrap();
    for field in ["ports", "symbols", "routes", "chains"] {
        assert_eq!(inspect(&reopened)["images"][0][field], inspect(&built)["images"][0][field]);
    }
    assert_eq!(reopened.to_airbin().unwrap(), file);

    let moved = Program::from_bytes(reopened.at_column(Col(35)).to_airbin().unwrap()).unwrap();
    assert_says(
        moved.inspect(),
        &["(35, 0) MM2S 0 `samples` -> (35, 2) S2MM 1 `feed`", "i16[16]", "filter", "window: i16"],
    );
}

#[test]
fn names_of_a_later_version_are_passed_over() {
    let mut file = pipeline().build().unwrap().to_airbin().unwrap();
    let names = ElfBytes::<LittleEndian>::minimal_parse(&file)
        .unwrap()
        .section_header_by_name(".aie.names")
        .unwrap()
        .unwrap();
    file[names.sh_offset as usize] = 2;
    let program = Program::from_bytes(file).unwrap();
    assert_says(&program.warnings()[0], &["version is 2"]);
    assert_eq!(program.images()[0].ports()[0].name(), "in0");
}

#[test]
fn what_sections_cannot_express_is_refused() {
    for (case, why) in [
        "lock 2",
        "waits for register",
        "leaves its core stopped",
        "after starting a task",
        "more tasks",
    ]
    .into_iter()
    .enumerate()
    {
        let mut builder = pipeline();
        builder
            .configure(|array| {
                let worker = array.tile(tile(6, 2))?;
                match case {
                    0 => worker.lock(2)?.release(1, NoWait),
                    1 => worker.core()?.wait_done(NoWait),
                    2 => worker.core()?.stop(),
                    3 => worker.slot(3)?.clear(),
                    _ => {
                        (0..4).try_for_each(|_| worker.channel(ChannelId::s2mm(1))?.push(3, NoWait))
                    }
                }
            })
            .unwrap();
        let error = builder.build().unwrap().to_airbin().unwrap_err();
        assert!(matches!(error, ProgramError::NotAnAirbin(_)));
        assert_says(error, &["tile (6, 2)", why]);
    }
}

#[test]
fn a_port_must_be_routed_and_have_its_own_name() {
    let mut builder = pipeline();
    assert_says(
        builder.port(Port::output("samples", Col(6), 0)).unwrap_err(),
        &["already has that name"],
    );
    assert_says(builder.port(Port::output("out", Col(4), 0)).unwrap_err(), &["(4, 0)"]);
    builder.port(Port::output("out", Col(6), 0)).unwrap();
    assert_says(builder.build().unwrap_err(), &["`out`: S2MM 0 of column 6 is not linked"]);
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (path, program) = (folder.path().join("design.airbin"), pipeline().build().unwrap());
    program.save(&path).unwrap();
    program.at_column(Col(4)).save(&path).unwrap_err();
    assert_says(program.save(folder.path().join("missing/design")).unwrap_err(), &["cannot write"]);
    assert_eq!(std::fs::read(&path).unwrap(), program.to_airbin().unwrap());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_program_that_writes_nothing_is_saved_as_a_file_that_opens() {
    let mut builder = Program::builder(Description::XCVC1902);
    builder.name("idle", tile(4, 0), Resource::Tile).unwrap();
    let saved = Program::from_bytes(builder.build().unwrap().to_airbin().unwrap()).unwrap();
    assert_says(saved.inspect(), &["2 sections to load", "columns: 4 to 4"]);
}

#[test]
fn an_exported_xclbin_reads_back_with_its_pdi_and_kernel() {
    let chip = Description::NPU1;
    let through = |tiles| Program::pass_through(Col(2), tiles, Bytes(64)).unwrap();
    let file = through(2).to_xclbin(chip, 7).unwrap();
    let read = Program::from_bytes(file.clone()).unwrap();
    assert_eq!(read.to_pdi(chip).unwrap(), through(2).to_pdi(chip).unwrap());

    let entry = read.place(chip).unwrap().entry.unwrap();
    let places: Vec<_> = entry.arguments.iter().map(|it| (it.offset, it.is_buffer)).collect();
    assert_eq!((&*entry.name, places.len()), ("MLIR_AIE", 10));
    assert_eq!(places[..5], [(0, false), (8, true), (0x10, false), (0x14, true), (0x1C, true)]);

    assert_eq!(file, through(2).to_xclbin(chip, 7).unwrap());
    let uuid = 0x1A0..0x1B0;
    assert_ne!(file[uuid.clone()], through(3).to_xclbin(chip, 7).unwrap()[uuid]);
    assert!(through(2).to_xclbin(chip, 256).unwrap_err().to_string().contains("at most 255"));
    assert!(through(2).to_xclbin(Description::XCVC1902, 2).is_err());
}

#[test]
fn a_pdi_holds_no_poll() {
    let chip = aie_hal::tile::Description::NPU1;
    let pdi = |pushes: usize| {
        let mut builder = Program::builder(chip);
        let configured = builder.configure(|array| {
            let tile = array.tile(aie_hal::TileId::new(aie_hal::Col(1), aie_hal::Row(2)))?;
            let channel = tile.channel(aie_hal::tile::ChannelId::s2mm(0))?;
            (0..pushes).try_for_each(|_| channel.push(0, aie_hal::wait::NoWait))
        });
        configured.unwrap();
        builder.build().unwrap().to_pdi(chip)
    };
    let steps = Program::from_bytes(pdi(4).unwrap()).unwrap().place(chip).unwrap().steps;
    let is_write = |step: &aie_program::internal::Step| {
        matches!(step.action, aie_program::internal::Action::Write(_))
    };
    assert!(steps.len() == 4 && steps.iter().all(is_write));
    assert!(pdi(5).unwrap_err().to_string().contains("loader cannot wait"));
}
