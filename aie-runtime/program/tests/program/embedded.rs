//! The HAL's own loader, as firmware with no allocator uses it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use aie_hal::RegAddr;
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::elf::{CoreElf, Error, Space};
use aie_hal::tile::{Array, Generation, Xcvc1902};
use aie_hal::wait::Wait;

use crate::samples::{self, Section, section};
use crate::tile;

/// What earlier programs left in memory.
const STALE: u32 = 0xAAAA_AAAA;

#[derive(Default)]
struct Words(RefCell<BTreeMap<u32, u32>>);

impl Bus for Words {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.write_masked(address, !0, value)
    }

    fn write_masked(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        let mut words = self.0.borrow_mut();
        let word = words.entry(address.0).or_insert(STALE);
        *word = *word & !mask | value;
        Ok(())
    }

    fn poll(&self, address: RegAddr, _: u32, _: u32, _: &mut dyn Wait) -> Result<(), BusError> {
        Err(BusError::Timeout(address))
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        None
    }
}

/// The outcome of loading `file` on tile (7, 3), and every word written.
fn load(file: &[u8]) -> (Result<(), Error>, Vec<(u32, u32)>) {
    let array = Array::new(Xcvc1902, Words::default());
    let outcome = CoreElf::parse(file).and_then(|elf| elf.load(&array, tile(7, 3)));
    (outcome, array.into_bus().0.into_inner().into_iter().collect())
}

fn data(address: u32, bytes: &[u8], size: u32) -> Section {
    Section { flags: 3, address, memory: Some(size), ..section(".data", 1, bytes) }
}

#[test]
fn a_segment_spans_neighbours_is_zero_filled_and_spares_the_bytes_beside_it() {
    let (outcome, words) = load(&samples::elf(0, 264, 1, &[data(0x37FFD, &[1, 2, 3, 4], 13)]));
    let (own, north) = (7 << 23 | 3 << 18, 7 << 23 | 4 << 18);
    assert_eq!(outcome, Ok(()));
    assert_eq!(
        words,
        [
            (own, 4),
            (own + 4, 0),
            (own + 8, 0xAAAA_0000),
            (own + 0x32000, 2),
            (north + 0x7FFC, 0x0302_01AA)
        ]
    );
}

#[test]
fn nothing_is_written_when_any_check_fails() {
    let importer =
        aie_isa::assemble(Generation::Aie1, ".extern x\nmov.u20 p0, #x").unwrap().to_elf();
    let cases = [
        (
            samples::elf(0, 264, 1, &[samples::code(), data(0x3FFFC, &[], 8)]),
            Error::DoesNotFit { tile: tile(7, 3), space: Space::Data, address: 0x3FFFC, size: 8 },
        ),
        (
            samples::core_elf(Generation::Aie2),
            Error::Generation { file: Generation::Aie2, array: Generation::Aie1 },
        ),
        (importer, Error::Unlinked),
    ];
    for (file, error) in cases {
        assert_eq!(load(&file), (Err(error), Vec::new()));
    }
}

#[test]
fn symbols_are_found_by_name() {
    let file = samples::core_elf(Generation::Aie1);
    let elf = CoreElf::parse(&file).unwrap();
    assert_eq!((elf.symbol("gain"), elf.symbol("loss")), (Some((0x38000, 4)), None));
}
