//! Input that starts with `{` is the file itself. Any other is a list of registers to set in an idle
//! array, since changing text at random seldom gets as far as the diagnosis.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use aie_hal::TileId;
use aie_hal::tile::{self, Description};
use aie_runtime::Snapshot;

type Tiles = BTreeMap<TileId, Vec<u32>>;

static IDLE: LazyLock<[(&Description, Tiles); 2]> = LazyLock::new(|| {
    let words = |chip, id| {
        let mut zeros = (0..).map(|len| vec![0; len]);
        zeros.find(|zeros| tile::Snapshot::from_words(chip, id, zeros).is_ok()).map(|it| (id, it))
    };
    [Description::NPU1, Description::XCVC1902]
        .map(|chip| (chip, chip.tiles().filter_map(|id| words(chip, id)).collect()))
});

/// Each change is a tile's number, a word's number and a value, of 16, 16 and 32 bits.
fn file(chip: u8, changes: &[u8]) -> String {
    // The large array takes far longer, so it gets few turns.
    let (chip, idle) = &IDLE[usize::from(chip == 1)];
    let mut tiles: Vec<(TileId, Vec<u32>)> = idle.clone().into_iter().collect();
    for &[a, b, c, d, ref value @ ..] in changes.as_chunks::<8>().0 {
        let (_, words) = &mut tiles[usize::from(u16::from_le_bytes([a, b])) % idle.len()];
        let word = usize::from(u16::from_le_bytes([c, d])) % words.len();
        words[word] = u32::from_le_bytes(*value);
    }
    let entry = |(id, words): &(TileId, Vec<u32>)| {
        format!(r#"{{"tile": [{}, {}], "words": {words:?}}}"#, id.col, id.row)
    };
    let (name, tiles) = (chip.name(), tiles.iter().map(entry).collect::<Vec<_>>().join(","));
    format!(r#"{{"format": "aie-snapshot", "version": 1, "chip": "{name}", "tiles": [{tiles}]}}"#)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let snapshot = match input {
        [] | [b'{', ..] => Snapshot::open(aie_fuzz::scratch_file("snapshot", input)),
        [chip, changes @ ..] => {
            let path = aie_fuzz::scratch_file("snapshot", file(*chip, changes).as_bytes());
            Ok(Snapshot::open(path).expect("any register values make a snapshot"))
        }
    };
    match snapshot {
        Ok(snapshot) => aie_fuzz::assert_printable(format!("{snapshot}{}", snapshot.diagnose())),
        Err(error) => aie_fuzz::assert_printable(error),
    }
});
