//! The host's programs against a firmware image on an emulated Cortex-A72.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Board;
use super::host::Programs;
use super::process::Process;
use crate::cargo::output;
use crate::firmware;

/// Without `image` it takes ours, and also checks what only ours can do.
pub(super) fn run(image: Option<&Path>) -> Result<()> {
    let programs = Programs::build()?;
    if let Some(image) = image {
        return any_firmware(&programs, &Board::emulated(image)?);
    }
    let image = firmware::build()?;
    let board = Board::emulated(&image)?;
    any_firmware(&programs, &board)?;
    passes(&board, &programs.client, "pl")?;

    // Packets must not wait for the UART: with it held, they complete and their messages are lost.
    log_until(&board, &image, "failed: Status(3)")?;
    std::fs::write(board.file("uart.hold"), "")?;
    passes(&board, &programs.client, "chatter 2000")?;
    std::fs::remove_file(board.file("uart.hold"))?;
    let log = log_until(&board, &image, "messages were dropped")?;
    let (_, build) = log.split_once(", build ").context("the log has no build id")?;
    prints(&board, &programs.aie, "info", 0, build.split(',').next().unwrap_or(build))?;

    let board = Board::emulated(&firmware::build_example("panics")?)?;
    passes(&board, &programs.client, "call 3")?;
    let report = "firmware stopped: panicked at boards/vck5000/examples/panics.rs:";
    prints(&board, &programs.client, "call 4", 1, report)?;
    prints(&board, &programs.aie, "doctor", 1, report)
}

fn any_firmware(programs: &Programs, board: &Board) -> Result<()> {
    passes(board, &programs.aie, "selftest")?;
    passes(board, &programs.quickstart, "")?;

    let holder = Process::start(&mut command(board, &programs.client, "hold"))?;
    holder.read_until(Duration::from_secs(60), |line| (line == "holding").then_some(()))?;
    prints(board, &programs.aie, "reset", 1, "is in use")?;
    drop(holder);
    passes(board, &programs.client, "recover")
}

/// The decoded log, once `words` have come through the UART.
fn log_until(board: &Board, image: &Path, words: &str) -> Result<String> {
    let mut decoder = firmware::log_decoder(image, &board.file("uart"))?;
    for _ in 0..100 {
        let log = output(&mut decoder)?;
        if let Some(line) = log.lines().find(|line| line.contains(words)) {
            println!("{line}");
            return Ok(log);
        }
        std::thread::sleep(Duration::from_millis(300));
    }
    bail!("the log never said `{words}`")
}

fn command(board: &Board, program: &Path, arguments: &str) -> Command {
    println!("$ {} {arguments}", program.file_name().unwrap_or_default().display());
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace());
    command.env("AIE_DEVICE", board.device()).env("RUST_LIB_BACKTRACE", "0");
    command
}

fn passes(board: &Board, program: &Path, arguments: &str) -> Result<()> {
    ensure!(command(board, program, arguments).status()?.success(), "that should have passed");
    Ok(())
}

fn prints(board: &Board, program: &Path, arguments: &str, status: i32, words: &str) -> Result<()> {
    let output = command(board, program, arguments).output()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    print!("{text}");
    let expected = output.status.code() == Some(status) && text.contains(words);
    ensure!(expected, "expected status {status} and `{words}`, but got {}", output.status);
    Ok(())
}
