//! Bundles and their text, made from the same facts as the tables but by other means.

use std::path::Path;

use aie_isa::{DecodeError, Generation, Listing, assemble_unchecked, decode};
use proptest::prelude::*;

fn check(isa: Generation, vectors: &str) -> usize {
    let rows = vectors.lines().filter(|line| !line.starts_with('#')).skip(1);
    rows.map(|line| {
        let (hex, text) = line.split_once('\t').unwrap();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
        let bundle = decode(isa, &bytes).unwrap_or_else(|error| panic!("{line}: {error}"));
        assert_eq!((bundle.to_string().as_str(), bundle.size()), (text, bytes.len()));

        let module = assemble_unchecked(isa, &format!(".raw\n{text}"));
        let module = module.unwrap_or_else(|error| panic!("{line}: {error}"));
        assert_eq!(decode(isa, module.code()).unwrap().to_string(), text);
        // Only AIE1 has several encodings for one text.
        if isa != Generation::Aie1 {
            assert_eq!(module.code(), bytes, "{text}");
        }
    })
    .count()
}

#[test]
fn the_samples_match_both_ways() {
    assert_eq!(check(Generation::Aie1, include_str!("data/aie1-decode-vectors.tsv")), 209);
    assert_eq!(check(Generation::Aie2, include_str!("data/aie2-decode-vectors.tsv")), 369);
    assert_eq!(check(Generation::Aie2p, include_str!("data/aie2p-decode-vectors.tsv")), 332);
}

#[test]
fn the_full_sets_match_both_ways() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference/isa");
    for (isa, name, rows) in [
        (Generation::Aie1, "aie1", 418),
        (Generation::Aie2, "aie2", 1477),
        (Generation::Aie2p, "aie2p", 1659),
    ] {
        let path = folder.join(format!("{name}-decode-vectors.tsv"));
        match std::fs::read_to_string(&path) {
            Ok(vectors) => assert_eq!(check(isa, &vectors), rows),
            Err(error) if std::env::var_os("CI").is_some() => panic!("{path:?}: {error}"),
            Err(error) => eprintln!("skipped: {path:?}: {error}"),
        }
    }
}

#[test]
fn the_store_slot_can_step_the_stack_pointer() {
    let object = aie_isa::assemble(Generation::Aie2, "padds [sp], #288").unwrap();
    let word = u32::from_le_bytes(*object.code().first_chunk().unwrap());
    assert_eq!(word >> 6 & 0x1F_FFFF, 0x9C9);
    let bundle = aie_isa::decode(Generation::Aie2, object.code()).unwrap();
    assert_eq!(bundle.to_string(), "padds [sp], #288");
}

#[test]
fn bad_bytes_say_why() {
    let error = decode(Generation::Aie1, &[0x07, 0, 0]).unwrap_err();
    assert_eq!(error, DecodeError::Truncated { needed: 8, available: 3 });
    let error = decode(Generation::Aie2, &[0x11, 0]).unwrap_err();
    assert_eq!(error.to_string(), "unknown instruction 1100");
}

#[test]
fn a_listing_keeps_zero_no_ops_and_skips_what_lies_between_functions() {
    let code = |text: &str| {
        assemble_unchecked(Generation::Aie2p, &format!(".raw\n{text}")).unwrap().code().to_vec()
    };
    // The delay slots are zeros, and so is what fills the line after them.
    let mut bytes = code("paddxm [sp], #64\nret lr");
    bytes.resize(32, 0);
    bytes.extend(code("ret lr\nnop\nnop\nnop\nnop\nnop"));
    bytes.extend([0xFF; 2]);
    bytes.extend(code("done"));
    let listing = Listing::new(Generation::Aie2p, &bytes).to_string();
    let texts: Vec<_> = listing.lines().map(|line| line[43..].to_owned()).collect();
    let function = "ret lr,nop,nop,nop,nop,nop";
    assert_eq!(texts.join(","), format!("paddxm [sp], #64,{function},{function},done"));
}

proptest! {
    #[test]
    fn whatever_decodes_assemble_uncheckeds_to_the_same_text(bytes: [u8; 16]) {
        for isa in Generation::ALL {
            let Ok(bundle) = decode(isa, &bytes) else { continue };
            let module = assemble_unchecked(isa, &format!(".raw\n{bundle}")).unwrap();
            prop_assert_eq!(decode(isa, module.code()).unwrap().to_string(), bundle.to_string());
        }
    }

    #[test]
    fn any_bytes_can_be_listed(bytes: Vec<u8>) {
        for isa in Generation::ALL {
            let listing = Listing::new(isa, &bytes).to_string();
            prop_assert_eq!(listing.is_empty(), bytes.iter().all(|&byte| byte == 0));
        }
    }
}
