//! Damaged files give an error with the place and cause, and never a panic.

use std::path::Path;

use aie_hal::tile::Description;
use aie_program::{Instructions, Program, ProgramError};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::samples::{self, Section, section, words};
use crate::{assert_says, refusal};

/// Everything that can be done with a file without a device.
fn exercise(bytes: &[u8]) {
    let _ = Instructions::from_bytes(bytes);
    match Program::from_bytes(bytes) {
        Err(error) => assert!(matches!(error, ProgramError::InvalidBinary { .. }), "{error}"),
        Ok(program) => {
            let inspection = program.inspect();
            assert!(
                !inspection
                    .to_string()
                    .contains(|letter: char| letter.is_control() && letter != '\n')
            );
            let _ =
                (inspection.to_json(), inspection.to_svg(), program.image_for(Description::NPU1));
            if let Ok(saved) = program.to_airbin() {
                Program::from_bytes(saved).unwrap();
            }
        }
    }
}

fn patched(mut file: Vec<u8>, at: usize, value: u32) -> Vec<u8> {
    file[at..at + 4].copy_from_slice(&value.to_le_bytes());
    file
}

#[test]
fn every_sample_opens() {
    // `AIE_FUZZ_SEEDS=tests/fuzz/corpus` also gives the fuzz targets their first inputs.
    let seeds = std::env::var_os("AIE_FUZZ_SEEDS");
    for (number, (target, file)) in samples::all().into_iter().enumerate() {
        Program::from_bytes(&file[..]).unwrap_or_else(|error| panic!("{target}: {error}"));
        exercise(&file);
        if let Some(folder) = seeds.as_ref().map(|seeds| Path::new(seeds).join(target)) {
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(format!("sample-{number}")), file).unwrap();
        }
    }
}

#[test]
fn a_file_cut_short_is_refused_wherever_its_format_gives_a_length() {
    for (target, file) in samples::all() {
        // These, archives and rows of OffloadBinaries have none, and may end between two items.
        let lists = [words(&samples::LEGACY), words(&crate::npu_files::DPU_SEQUENCE)];
        let has_length = !lists.contains(&file) && !["offload_binary", "archive"].contains(&target);
        for len in 0..file.trim_ascii_end().len() {
            match Program::from_bytes(&file[..len]) {
                Ok(_) => {
                    assert!(!has_length, "{target} opened with {len} of its {} bytes", file.len())
                }
                Err(error) => {
                    assert!(matches!(error, ProgramError::InvalidBinary { .. }), "{error}")
                }
            }
        }
    }
}

#[test]
fn wrong_checksums_name_their_header() {
    for (at, place) in [
        (0x28, "PDI header table at byte 0x8c"),
        (0xA0, "PDI image header"),
        (0xF4, "PDI partition header"),
        (0x158, "CDO header"),
    ] {
        assert_says(refusal(patched(samples::pdi(), at, 0x1234)), &[place, "checksum"]);
    }
}

#[test]
fn half_a_transformed_pdis_mark_is_refused() {
    assert_says(refusal(patched(samples::pdi(), 0xD0 + 4 * 28, 1)), &["transformed"]);
}

#[test]
fn huge_counts_and_offsets_are_refused() {
    let xclbin = || samples::xclbin(samples::KERNEL_XML);
    assert_says(refusal(patched(xclbin(), 0x1C0, u32::MAX)), &["xclbin section table"]);
    assert_says(refusal(patched(xclbin(), 0x1C8 + 28, u32::MAX)), &["AIE_PARTITION at byte"]);
    assert_says(refusal(patched(xclbin(), 0x218 + 120, u32::MAX)), &["PDI record"]);
    assert_says(
        refusal(patched(samples::offload(2, 1, &[], &[]), 28, u32::MAX)),
        &["OffloadBinary entry"],
    );
    assert_says(refusal(patched(samples::offload(1, 1, &[], &[]), 8, 0)), &["total size"]);
    assert_says(
        refusal(patched(words(&samples::TRANSACTION), 8, u32::MAX)),
        &["operations missing"],
    );
}

#[test]
fn sections_must_lie_in_the_array_and_fit_its_memories() {
    let airbin = |address, len| {
        samples::elf(3, 225, 0, &[Section { flags: 2, address, ..section(".s", 1, vec![1; len]) }])
    };
    assert_says(refusal(airbin(50 << 23, 4)), &["outside an AIE1 array"]);
    assert_says(refusal(airbin(9 << 18, 4)), &["outside an AIE1 array"]);
    assert_says(refusal(airbin(1 << 18, 0x8004)), &["overrun the data memory of tile (0, 1)"]);
    assert_says(refusal(airbin(1 << 18 | 0x23FFC, 8)), &["overrun the program memory"]);
    assert_says(refusal(airbin(1 << 18, 6)), &["whole words"]);
}

#[test]
fn nesting_has_a_limit() {
    let nested =
        |depth| (0..depth).fold(samples::airbin(), |inner, _| samples::offload(1, 1, &[], &inner));
    Program::from_bytes(nested(8)).unwrap().image_for(Description::XCVC1902).unwrap();
    assert_says(refusal(nested(9)), &["nested more than 8 deep"]);
    Program::from_bytes(samples::xclbin(&"<a>".repeat(200_000))).unwrap();
}

#[test]
fn entries_that_share_their_bytes_cannot_multiply_the_work() {
    let fan_out = |inner: Vec<u8>| {
        let image_at = 32 + 40 * 100;
        let entry = words(&[1, 0, 0, 0, 0, 0, image_at, 0, inner.len() as u32, 0]);
        [
            words(&[0xAD10_FF10, 2, image_at + inner.len() as u32, 0, 32, 0, 100, 0]),
            entry.repeat(100),
            inner,
        ]
        .concat()
    };
    assert_says(
        refusal((0..6).fold(samples::spirv(), |inner, _| fan_out(inner))),
        &["far more data than it holds"],
    );
}

#[test]
fn a_bundle_of_countless_tiny_images_is_refused() {
    let one = samples::offload(1, 1, &[], &samples::spirv());
    assert_eq!(Program::from_bytes(one.repeat(200)).unwrap().images().len(), 200);
    assert_says(refusal(one.repeat(5000)), &["far more data than it holds"]);
}

#[test]
fn switches_that_send_every_packet_everywhere_are_followed_only_so_far() {
    // The tile's own ports, and one to each neighbour.
    let master = |n| if [0, 1, 2, 3, 4, 7, 11, 15, 21].contains(&n) { 0xC000_0078 } else { 0 };
    let flood = |(col, row): (u32, u32)| {
        let tables = [
            (0x3_F000, (0..23).map(master).collect()),
            (0x3_F100, vec![0xC000_0000; 23]),
            (0x3_F200, [0x100, 0, 0, 0].repeat(23)),
        ];
        tables.map(|(offset, table)| Section {
            flags: 2,
            address: col << 23 | row << 18 | offset,
            ..section(".any", 1, words(&table))
        })
    };
    let tiles = (0..50).flat_map(|col| (1..9).map(move |row| (col, row)));
    let file = samples::elf(3, 225, 0, &tiles.flat_map(flood).collect::<Vec<_>>());
    assert_says(Program::from_bytes(file).unwrap().inspect(), &["too many to follow"]);
}

#[test]
fn a_bad_line_of_text_is_quoted() {
    assert_says(refusal("06030100\n\n0000010g\n"), &["line 3, `0000010g`"]);
    assert_says(refusal("06030100\n0000"), &["line 2, `0000`"]);
}

fn telling_word() -> impl Strategy<Value = u32> {
    prop_oneof![
        any::<u32>(),
        0..300u32,
        select(vec![u32::MAX, u32::MAX - 3, 1 << 31, 0x7FFF_FFFF, 0xFFFF, 0x8000, 0x3_FFFC])
    ]
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn changed_words_and_bytes_never_panic(
        (_, mut file) in select(samples::all()),
        changes in prop::collection::vec((any::<Index>(), telling_word(), any::<bool>()), 1..5),
    ) {
        for (place, value, whole_word) in changes {
            let at = place.index(file.len() - 3);
            match whole_word {
                true => file = patched(file, at & !3, value),
                false => file[at] = value as u8,
            }
        }
        exercise(&file);
    }
}
