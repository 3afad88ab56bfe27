//! `cargo xtask vectors DIR`: replays recordings of AMD's driver through the public tile API.
//!
//! A row names a chip, an operation and its arguments, and lists what that driver did to the
//! registers. Rows with legal input must give the same accesses. The others must be refused before
//! any access.

mod args;
mod descriptor;
mod effects;
mod operations;
mod outcome;

use std::path::Path;

use aie_hal::tile::{Array, Chip, Description, Npu1, Npu2, Xcvc1902, Xcve2802};
use anyhow::{Context, Result, bail, ensure};
use args::{Args, Stop};
use effects::{Effect, Log};
use serde_json::Value;

/// Runs every `*.jsonl` in `dir`, prints each failure and the totals, and fails if any row did.
pub(crate) fn run(dir: &Path) -> Result<()> {
    let Tally { passed, failures } = check_folder(dir)?;
    for failure in &failures {
        println!("{failure}");
    }
    println!("{passed} passed, {} failed", failures.len());
    ensure!(failures.is_empty(), "the HAL differs from the recordings");
    Ok(())
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failures: Vec<String>,
}

fn check_folder(dir: &Path) -> Result<Tally> {
    let entries =
        std::fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    let mut tally = Tally::default();
    for path in files {
        let name = path.display();
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {name}"))?;
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            match check_row(line) {
                Ok(()) => tally.passed += 1,
                Err(error) => tally.failures.push(format!("{name}:{number}: {error:#}")),
            }
        }
    }
    ensure!(tally.passed + tally.failures.len() > 0, "no rows in {}/*.jsonl", dir.display());
    Ok(tally)
}

/// Checks the chip both as a unit type and as a run-time description.
fn check_row(line: &str) -> Result<()> {
    let row: Value = serde_json::from_str(line)?;
    let device = row["device"].as_str().context("no device")?;
    let chip = Description::by_name(device).with_context(|| format!("unknown device {device}"))?;
    let as_unit = match device {
        "xcvc1902" => check_on(Xcvc1902, &row),
        "xcve2802" => check_on(Xcve2802, &row),
        "npu1" => check_on(Npu1, &row),
        "npu2" => check_on(Npu2, &row),
        _ => bail!("no unit type for {device}"),
    };
    as_unit
        .and_then(|()| check_on(chip, &row))
        .with_context(|| format!("{} {}", row["op"], row["args"]))
}

fn check_on(chip: impl Chip, row: &Value) -> Result<()> {
    let operation = row["op"].as_str().context("no op")?;
    let log = Log::default();
    let outcome = operations::perform(&Array::new(chip, &log), operation, Args(&row["args"]));
    let ours = log.into_effects();
    match (row["result"].as_str(), outcome) {
        (_, Err(Stop::BadRow(error))) => Err(error),
        (Some("ok"), Err(Stop::Refused(why))) => bail!("legal, but refused: {why}"),
        (Some("ok"), Ok(())) => {
            let theirs = Effect::parse_all(&row["effects"])?;
            if operation.starts_with("partition_") {
                outcome::compare(chip.description(), &ours, &theirs)
            } else {
                effects::compare(&ours, &theirs)
            }
        }
        (Some("rejected" | "truncated"), Ok(())) => bail!("accepted, though {}", row["why"]),
        (Some("rejected" | "truncated"), Err(Stop::Refused(why))) => {
            ensure!(ours.is_empty(), "refused ({why}), but only after {ours:x?}");
            Ok(())
        }
        _ => bail!("unknown result {}", row["result"]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cargo::root;

    fn assert_passes(dir: &Path) {
        let Tally { failures, .. } = check_folder(dir).unwrap();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }

    fn sample_rows() -> Vec<Value> {
        let text = std::fs::read_to_string(root().join("xtask/vectors/sample.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[test]
    fn the_sample_passes() {
        assert_passes(&root().join("xtask/vectors"));
    }

    #[test]
    fn the_full_set_passes() {
        let dir = root().join("../shared/reference/array");
        if dir.is_dir() {
            assert_passes(&dir);
        } else {
            assert!(std::env::var_os("CI").is_none(), "{} is missing", dir.display());
            eprintln!("skipped: {} is missing", dir.display());
        }
    }

    #[test]
    fn every_row_fails_with_the_opposite_result_or_an_access_more() {
        for mut row in sample_rows() {
            let legal = row["result"] == "ok";
            if legal {
                let mut longer = row.clone();
                let extra = json!({"kind": "write32", "addr": 0x3f000, "value": 0x4000});
                longer["effects"].as_array_mut().unwrap().push(extra);
                assert!(check_row(&longer.to_string()).is_err(), "{longer}");
            }
            row["result"] = if legal { "rejected" } else { "ok" }.into();
            assert!(check_row(&row.to_string()).is_err(), "{row}");
        }
    }

    #[test]
    fn a_malformed_row_is_not_taken_for_a_refusal() {
        for (op, args) in [("no_such_op", json!({"col": 0, "row": 2})), ("core_enable", json!({}))]
        {
            let row = json!({"device": "npu1", "op": op, "args": args, "result": "rejected"});
            assert!(check_row(&row.to_string()).is_err(), "{row}");
        }
    }
}
