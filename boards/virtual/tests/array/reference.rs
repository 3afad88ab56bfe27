//! The model against AMD's register tables, and against a design that AMD compiled.

use std::path::{Path, PathBuf};

use aie_hal::tile::{ChannelId, Description, Port, TileKind};
use aie_hal::{Col, RegAddr};
use elf::ElfBytes;
use elf::endian::LittleEndian;
use serde_json::Value;

use crate::rig::{Rig, at, data, external, to_words};

fn reference(name: &str) -> Option<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference").join(name);
    let text = std::fs::read(&path).ok();
    if text.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
    }
    Some(serde_json::from_slice(&text?).unwrap())
}

fn number(value: &Value) -> u32 {
    value.as_u64().unwrap() as u32
}

#[test]
fn registers_read_as_their_reset_values() {
    // Reading a request makes it, the NPU's firmware turns the clocks on, timers count, and not every
    // event is modelled.
    let exempt = [
        "ACQ",
        "REL",
        "LOCK_REQUEST",
        "COLUMN_CLOCK",
        "EVT",
        "EVENT",
        "TIMLOW",
        "TIMER_LOW",
        "TIMTRI",
        "TIMER_TRIG",
        "ECC",
    ];
    let powered_up = Rig::new(Description::XCVC1902, aie_virtual::internal::Platform::vck5000());
    for (file, rig) in [("aie1", powered_up), ("aie2", Rig::npu1())] {
        let Some(table) = reference(&format!("array/registers/{file}.json")) else { return };
        let mut wrong = Vec::new();
        for (module, registers) in table["modules"].as_object().unwrap() {
            let row = match module.as_str() {
                "core" | "memory" => 2,
                "memtile" => 1,
                _ => 0,
            };
            for (name, register) in registers.as_object().unwrap() {
                if !exempt.iter().any(|part| name.contains(part))
                    && rig.peek(at(2, row), number(&register["offset"]))
                        != number(&register["reset"])
                {
                    wrong.push(format!("{file} {module} {name}"));
                }
            }
        }
        assert_eq!(wrong, [""; 0]);
    }
}

/// The HAL's port numbers are held to recordings of AMD's driver, and the model has its own.
#[test]
fn every_link_between_switches_carries_data() {
    use aie_hal::tile::{Compass, Side};
    for (new, tiles) in [
        (Rig::vck5000 as fn() -> Rig, vec![at(2, 0), at(2, 1), at(2, 3)]),
        (Rig::npu1, vec![at(2, 0), at(2, 1), at(2, 2), at(2, 4)]),
    ] {
        let chip = new().array.description();
        for (from, side) in tiles.into_iter().flat_map(|tile| Compass::ALL.map(|side| (tile, side)))
        {
            let Some(to) =
                chip.neighbour(from, side).filter(|&to| chip.channels(chip.kind(to).unwrap()) > 0)
            else {
                continue;
            };
            for index in 0..chip.ports(chip.kind(from).unwrap(), Side::Master, side.into()) {
                let (rig, master) = (new(), Port { bundle: side.into(), index });
                let ends =
                    [(from, ChannelId::mm2s(1)), (to, ChannelId::s2mm(1))].map(|(tile, id)| {
                        let kind = chip.kind(tile).unwrap();
                        if kind.is_shim() {
                            rig.start(tile, id, 1, external(0, 100));
                            return rig.array.shim(tile.col).unwrap().link_dma(id).unwrap();
                        }
                        let (slot, own) =
                            if kind == TileKind::Core { (1, 0) } else { (24, 0x8_0000) };
                        rig.start(tile, id, slot, crate::rig::local(own, 100));
                        Port::dma(1)
                    });
                rig.connect(from, ends[0], master);
                rig.connect(to, master.across().unwrap().1, ends[1]);
                rig.settle();
                assert!(
                    rig.status(to, ChannelId::s2mm(1)).is_idle(),
                    "{master} of {from} on {chip}"
                );
            }
        }
    }
}

#[test]
fn sparta_delivers_its_input_rows_to_every_listed_buffer() {
    let Some(corpus) = std::env::var_os("AIE_CORPUS").map(PathBuf::from) else {
        return eprintln!("skipped: AIE_CORPUS is not set");
    };
    let Some(flows) = reference("isa/sparta-dataflow.json") else { return };
    let file = std::fs::read(corpus.join("aie1_sparta/design.elf")).unwrap();
    let design = ElfBytes::<LittleEndian>::minimal_parse(&file).unwrap();
    for shift in [0, 8] {
        let rig = Rig::vck5000();
        let loaded = |section: &elf::section::SectionHeader| {
            section.sh_flags & u64::from(elf::abi::SHF_ALLOC) != 0
        };
        for section in design.section_headers().unwrap().iter().filter(loaded) {
            let words = to_words(design.section_data(&section).unwrap().0);
            let address = RegAddr(section.sh_addr as u32 + (u32::from(shift) << 23));
            rig.platform().array_write_block(address, &words).unwrap();
        }
        let mut buffers = 0;
        for (seed, input) in (0..).zip(flows["shim_mm2s"].as_array().unwrap()) {
            let (rows, col) = (data(seed, 9 * 256), Col(number(&input["shim_col"]) as u8 + shift));
            rig.write_dram(0, &rows);
            rig.start(
                at(col.0, 0),
                ChannelId::mm2s(number(&input["mm2s"]) as u8),
                1,
                external(0, rows.len()),
            );
            rig.settle();
            for place in input["destinations"].as_array().unwrap() {
                let tile = at(number(&place["col"]) as u8 + shift, number(&place["row"]) as u8);
                for (buffer, row) in place["bds"].as_array().unwrap().iter().zip(rows.chunks(256)) {
                    assert_eq!(
                        rig.read_memory(tile, number(&buffer["address"]).into(), 256),
                        row,
                        "tile {tile}"
                    );
                    buffers += 1;
                }
            }
        }
        assert_eq!((buffers, rig.causes()), (4 * 8 * 9, vec![]));
    }
}
