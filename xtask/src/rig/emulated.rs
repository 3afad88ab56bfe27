//! The host's programs against a firmware image on an emulated Cortex-A72.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Board;
use super::host::Programs;
use super::process::Process;
use crate::cargo::{build_executable, root};
use crate::firmware::{self, Image};

/// The most lines that a port to another address map may take.
const PORT_LINES: usize = 150;

/// Without `image` it takes ours, and also checks what only ours can do.
pub(super) fn run(image: Option<&Path>) -> Result<()> {
    let programs = Programs::build()?;
    if let Some(image) = image {
        return any_firmware(&programs, &Board::emulated(image)?);
    }
    vck5000(&programs)?;
    without_pl_dma(&programs)?;
    vek280(&programs)?;
    port(&programs)
}

fn vck5000(programs: &Programs) -> Result<()> {
    let image = firmware::build()?;
    let board = Board::emulated(&image)?;
    any_firmware(programs, &board)?;
    passes(&board, &programs.client, "pl")?;
    passes(&board, &programs.client, "stray")?;

    // Packets must not wait for the UART: with it held, they complete and their messages are lost.
    log_until(programs, &board, &image, "failed: Status(3)")?;
    std::fs::write(board.file("uart.hold"), "")?;
    passes(&board, &programs.client, "chatter 2000")?;
    std::fs::remove_file(board.file("uart.hold"))?;
    let log = log_until(programs, &board, &image, "messages were dropped")?;
    ensure!(log.contains("at EL3, MMU on"), "the emulator skips system instructions:\n{log}");
    let (_, build) = log.split_once(", build ").context("the log has no build id")?;
    prints(&board, &programs.aie, "info", 0, build.split(',').next().unwrap_or(build))?;

    let board = Board::emulated(&Image::Vck5000.build(Some("panics"))?)?;
    passes(&board, &programs.client, "call 3")?;
    let report = "firmware stopped: panicked at boards/vck5000/examples/panics.rs:";
    prints(&board, &programs.client, "call 4", 1, report)?;
    prints(&board, &programs.aie, "doctor", 1, report)
}

/// A platform from before July 2024.
fn without_pl_dma(programs: &Programs) -> Result<()> {
    let image = firmware::build()?;
    let board = Board::emulated_as("vck5000-without-pl-dma", &image)?;
    prints(&board, &programs.client, "pl", 1, "does not have this function")?;
    log_until(programs, &board, &image, "no PL DMA at 0x20180000000")?;
    passes(&board, &programs.quickstart, "")
}

fn vek280(programs: &Programs) -> Result<()> {
    let image = Image::Vek280.build(None)?;
    let board = Board::emulated_as("vek280", &image)?;
    let sum: u32 = (1..=1000).map(|n| n * n).sum();
    let log = log_until(programs, &board, &image, &format!("add up to {sum}"))?;
    ensure!(log.contains("lies at device address 0x2000"), "the log lacks the translation:\n{log}");
    Ok(())
}

/// A crate outside the workspace, for a board of its own.
fn port(programs: &Programs) -> Result<()> {
    let folder = root().join("tests/port");
    let count = |file| Ok(std::fs::read_to_string(folder.join(file))?.lines().count());
    let lines = ["Cargo.toml", "build.rs", "src/main.rs"].into_iter().map(count);
    let lines = lines.sum::<Result<usize>>()?;
    println!("the port has {lines} lines");
    ensure!(lines < PORT_LINES, "that is {PORT_LINES} or more");

    // With the workspace's versions and build folder, most of it is compiled already.
    std::fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    let mut build = firmware::builder("--manifest-path tests/port/Cargo.toml")?;
    let image = build_executable(build.env("CARGO_TARGET_DIR", target))?;
    let board = Board::emulated_as("port", &image)?;
    log_until(programs, &board, &image, "serving")?;
    prints(&board, &programs.aie, "info", 0, "xcve2802")?;
    passes(&board, &programs.aie, "selftest --hang --no-probes")?;
    passes(&board, &programs.quickstart, "")?;
    passes(&board, &programs.client, "stray")
}

fn any_firmware(programs: &Programs, board: &Board) -> Result<()> {
    passes(board, &programs.aie, "selftest --hang --no-probes")?;
    passes(board, &programs.quickstart, "")?;

    let holder = Process::start(&mut command(board, &programs.client, "hold"))?;
    holder.read_until(Duration::from_secs(60), |line| (line == "holding").then_some(()))?;
    prints(board, &programs.aie, "reset", 1, "is in use")?;
    drop(holder);
    passes(board, &programs.client, "recover")
}

/// The decoded log, once `words` have come through the UART.
fn log_until(programs: &Programs, board: &Board, image: &Path, words: &str) -> Result<String> {
    let (mut decoder, mut log) = (Command::new(&programs.aie), String::new());
    decoder.arg("log").arg(image).arg(board.file("uart"));
    for _ in 0..100 {
        // It fails while only a part of the first message has come.
        log = String::from_utf8(decoder.output()?.stdout)?;
        if let Some(line) = log.lines().find(|line| line.contains(words)) {
            println!("{line}");
            return Ok(log);
        }
        std::thread::sleep(Duration::from_millis(300));
    }
    bail!("the log never said `{words}`:\n{log}")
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
