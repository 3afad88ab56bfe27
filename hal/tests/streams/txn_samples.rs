//! Streams written by aie-rt and mlir-aie, each with the operations a decoder should find.

use std::path::Path;

use aie_hal::mem::View;
use aie_hal::txn::{ErrorKind, Op, Source, Transaction, Version};
use serde_json::{Value, json};

use crate::txn::encode;

struct Sample {
    name: String,
    bytes: Vec<u8>,
    expected: Value,
}

fn samples() -> Vec<Sample> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/reference/array/txn");
    let Ok(entries) = std::fs::read_dir(&dir) else {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", dir.display());
        eprintln!("skipped: no sample streams in {}", dir.display());
        return Vec::new();
    };
    let samples: Vec<_> = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "bin"))
        .map(|path| Sample {
            name: path.display().to_string(),
            bytes: std::fs::read(&path).unwrap(),
            expected: serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap())
                .unwrap(),
        })
        .collect();
    assert!(!samples.is_empty());
    samples
}

fn describe(op: Op<impl Source>) -> Value {
    match op {
        Op::Write { address, value } => json!({"op": "write32", "addr": address.0, "value": value}),
        Op::BlockWrite { address, data } => {
            let values: Vec<_> = data.words().collect();
            json!({"op": "blockwrite32", "addr": address.0, "values": values})
        }
        Op::MaskedWrite { address, mask, value } => {
            json!({"op": "maskwrite32", "addr": address.0, "mask": mask, "value": value})
        }
        Op::Poll { address, mask, value, busy } => {
            let name = if busy { "maskpoll_busy" } else { "maskpoll" };
            json!({"op": name, "addr": address.0, "mask": mask, "value": value})
        }
        Op::NoOp => json!({"op": "noop"}),
        Op::Preempt { level } => json!({"op": "preempt", "level": level}),
        Op::LoadPdi { id, size, address } => {
            json!({"op": "load_pdi", "id": id, "pdi_size": size, "pdi_addr": address})
        }
        Op::Sync(sync) => json!({
            "op": "tct_sync", "direction": sync.direction.to_string().to_lowercase(),
            "row": sync.tile.row.0, "col": sync.tile.col.0, "channel": sync.channel,
            "num_rows": sync.rows, "num_cols": sync.columns,
        }),
        Op::Patch { address, argument, offset } => json!({
            "op": "ddr_patch", "addr": address.0, "arg_index": argument, "arg_offset": offset.0,
        }),
        Op::Custom { opcode, data } => {
            let payload: String = data.bytes().map(|byte| format!("{byte:02x}")).collect();
            json!({"op": "custom", "opcode": opcode, "payload": payload})
        }
        other => panic!("no description for {other:?}"),
    }
}

fn assert_decodes(source: impl Source, sample: &Sample) {
    let transaction = Transaction::parse(source).unwrap();
    let header = transaction.header();
    let (major, minor) = header.version.number();
    let found = json!({
        "major": major, "minor": minor, "generation": header.target.family as u8,
        "rows": header.target.rows, "cols": header.target.columns,
        "memtile_rows": header.target.memtile_rows, "num_ops": header.ops, "size": header.size,
    });
    assert_eq!(found, sample.expected["header"], "{}", sample.name);

    let (mut cursor, mut ops) = (transaction.start(), Vec::new());
    let mut offset = cursor.offset();
    while let Some(op) = transaction.next_op(&mut cursor).unwrap() {
        let mut op = describe(op);
        op["offset"] = offset.into();
        op["size"] = (cursor.offset() - offset).into();
        ops.push(op);
        offset = cursor.offset();
    }
    assert_eq!(Value::from(ops), sample.expected["ops"], "{}", sample.name);
}

#[test]
fn samples_decode_to_their_json_from_slices_and_views() {
    for sample in samples() {
        assert_decodes(&sample.bytes[..], &sample);
        assert_decodes(View::from_mut(&mut sample.bytes.clone()), &sample);
        let mut shifted = [&[0][..], &sample.bytes].concat();
        assert_decodes(View::from_mut(&mut shifted[1..]), &sample);
    }
}

#[test]
fn samples_survive_encoding_in_either_version() {
    for Sample { name, bytes, .. } in samples() {
        let original = Transaction::parse(&bytes[..]).unwrap();
        let ops: Vec<_> = original.ops().map(Result::unwrap).collect();
        for version in [Version::Original, Version::Compact] {
            let encoded = encode(version, original.header().target, &ops);
            let again = Transaction::parse(&encoded[..]).unwrap();
            assert!(again.ops().eq(original.ops()), "{name}");
            // Version 0.1 has bytes that each producer fills in its own way; 1.0 has none.
            if (version, original.header().version) == (Version::Compact, Version::Compact) {
                assert_eq!(encoded, bytes, "{name}");
            }
        }
    }
}

#[test]
fn samples_cut_at_any_length_are_refused_with_the_offset() {
    for Sample { name, bytes, expected } in samples() {
        let starts: Vec<_> =
            expected["ops"].as_array().unwrap().iter().map(|op| op["offset"].clone()).collect();
        for len in 0..bytes.len() {
            let mut cut = bytes[..len].to_vec();
            let error = Transaction::parse(&cut[..]).unwrap_err();
            assert!(matches!(error.kind, ErrorKind::Truncated { .. }), "{name} at {len}");
            assert_eq!(error.offset, if len < 16 { 0 } else { 12 });

            // With a header that admits to the new size, the broken operation is named.
            if len >= 16 {
                cut[12..16].copy_from_slice(&(len as u32).to_le_bytes());
                let broken = starts.iter().rfind(|start| start.as_u64() <= Some(len as u64));
                let error = Transaction::parse(&cut[..]).unwrap_err();
                assert_eq!(Some(&error.offset.into()), broken, "{name} at {len}");
            }
        }
    }
}
