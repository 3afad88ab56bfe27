//! Runs a firmware image on an emulated Cortex-A72 with a board's address map.
//!
//! It links Unicorn, so the program as built is under the GPL. It is never published.

mod count;
mod image;
mod machine;
mod map;
mod memory;
mod peripherals;
mod serve;
mod system;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Job {
    /// Be a board that `pci:DIR` reaches. Prints `ready` once the firmware polls its queues.
    Serve {
        #[arg(long, value_enum, default_value = "vck5000")]
        board: map::Board,
        elf: PathBuf,
        /// Where to put `resource0`, `resource2` and the UART's output, `uart`.
        dir: PathBuf,
    },
    /// Print the instructions that each reference packet takes, one `NAME COUNT` to a line.
    Count { elf: PathBuf },
}

fn main() -> Result<()> {
    match Job::parse() {
        Job::Serve { board, elf, dir } => {
            serve::run(&map::Map::of(board), &image::Image::open(&elf)?, &dir)
        }
        Job::Count { elf } => count::run(&image::Image::open(&elf)?),
    }
}
