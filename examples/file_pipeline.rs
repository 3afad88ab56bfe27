//! Pushes a file through AI Engine tiles. The device reads each block, streams it and writes it
//! back by itself; the host only keeps a few blocks queued ahead.
//!
//! ```text
//! cargo run --release --example file_pipeline IN OUT
//! ```

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use aie_runtime::storage::{Batch, Request, Storage};
use aie_runtime::{Bytes, Col, Design, Device, Job, OutputFile, Program, Queue};
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

/// The tiles pass data on in whole objects of this size.
const OBJECT: usize = 4096;
/// What one read, transfer and write move.
const BLOCK: usize = 512 << 10;
/// Blocks under way at once. Each has its own slot in both payloads.
const SLOTS: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [input, output] = &paths[..] else {
        eprintln!("usage: file_pipeline IN OUT");
        return ExitCode::from(2);
    };
    match Device::from_env().map_err(Into::into).and_then(|device| run(&device, input, output)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(device: &Device, input: &Path, output: &Path) -> Result<()> {
    let about = fs::metadata(input).with_context(|| format!("cannot open {}", input.display()))?;
    ensure!(about.is_file(), "{} is not a regular file", input.display());
    let source = File::open(input).with_context(|| format!("cannot open {}", input.display()))?;
    ensure!(output.is_file() || !output.exists(), "{} is not a regular file", output.display());
    let staged = OutputFile::create(output)
        .with_context(|| format!("cannot create {}", output.display()))?;

    let pipeline = Pipeline {
        design: device.load(&Program::pass_through(Col(2), 4, Bytes(OBJECT as u64))?)?,
        // A ring runs one batch at a time, so with one each way no read waits behind a write.
        reader: Side::open(device, source)?,
        writer: Side::open(device, staged.as_file().try_clone()?)?,
    };
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let progress = ProgressBar::new(about.len()).with_style(style);
    pipeline.copy(about.len(), &progress)?;
    progress.finish_and_clear();

    staged.commit().with_context(|| format!("cannot replace {}", output.display()))?;
    let mode = pipeline.reader.storage.mode();
    println!("{} bytes went through {:?}, in {mode} mode", about.len(), pipeline.design);
    Ok(())
}

/// One file, with a queue of its own so that its waits hold up nothing else.
struct Side {
    storage: Storage,
    queue: Queue,
}

impl Side {
    fn open(device: &Device, file: File) -> Result<Self> {
        Ok(Self {
            storage: Storage::open(device, [file], SLOTS * BLOCK)?,
            queue: device.new_queue(),
        })
    }
}

struct Pipeline {
    design: Design,
    reader: Side,
    writer: Side,
}

/// The three stages of one block.
struct Block {
    read: Batch,
    transfer: Job<[aie_runtime::Buffer<u8>; 2]>,
    write: Batch,
    len: u32,
}

impl Pipeline {
    fn copy(&self, size: u64, progress: &ProgressBar) -> Result<()> {
        let mut under_way = VecDeque::with_capacity(SLOTS);
        for offset in (0..size).step_by(BLOCK) {
            if under_way.len() == SLOTS {
                under_way.drain(..1).try_for_each(|block: Block| block.finish(progress))?;
            }
            under_way.push_back(self.start(offset, (size - offset).min(BLOCK as u64) as u32)?);
        }
        under_way.into_iter().try_for_each(|block| block.finish(progress))?;

        let beyond =
            self.reader.storage.submit(&self.reader.queue, &[Request::read(0, size, 0, 1)])?;
        let more: usize = beyond.wait(TIMEOUT)?.into_iter().sum::<std::io::Result<_>>()?;
        ensure!(more == 0, "the input goes on past its size of {size} bytes");
        Ok(self.writer.storage.flush(&self.writer.queue)?.wait(TIMEOUT)?)
    }

    /// Submits all three stages at once. Each uses bytes that the one before it writes, so the
    /// runtime puts barriers between them and the device does the waiting.
    fn start(&self, offset: u64, len: u32) -> Result<Block> {
        let Self { design, reader, writer } = self;
        let slot = offset % (SLOTS * BLOCK) as u64;
        // The last block is streamed to the end of an object, but only its own bytes are written.
        let streamed = slot as usize..slot as usize + (len as usize).next_multiple_of(OBJECT);

        let read =
            reader.storage.submit_exact(&reader.queue, &[Request::read(0, offset, slot, len)])?;
        let transfer = design.submit([
            reader.storage.payload().slice(streamed.clone())?.to(design.port("in")?),
            writer.storage.payload().slice(streamed)?.from(design.port("out")?),
        ])?;
        let write =
            writer.storage.submit_exact(&writer.queue, &[Request::write(0, offset, slot, len)])?;
        Ok(Block { read, transfer, write, len })
    }
}

impl Block {
    /// Waits for the stages in order, so that an error comes from the one that caused it.
    fn finish(self, progress: &ProgressBar) -> Result<()> {
        self.read.wait(TIMEOUT).context("cannot read the input")?;
        self.transfer.wait(TIMEOUT)?;
        self.write.wait(TIMEOUT).context("cannot write the output")?;
        progress.inc(self.len.into());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_any_length_come_out_equal() {
        let folder = tempfile::tempdir().unwrap();
        let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
        for options in ["", ",host-window", ",stock"] {
            let device = Device::open(&format!("virtual:vck5000{options}")).unwrap();
            for len in [(SLOTS + 1) * BLOCK + 3, OBJECT, 1, 0] {
                let data: Vec<u8> = (0..len).map(|n| (n % 251) as u8).collect();
                fs::write(&input, &data).unwrap();
                run(&device, &input, &output).unwrap();
                assert!(fs::read(&output).unwrap() == data, "{len} bytes on {device:?}");
            }
        }
    }

    #[test]
    fn a_failure_leaves_the_old_output_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
        fs::write(&input, "new").unwrap();
        fs::write(&output, "old").unwrap();
        let device = Device::open("virtual:vck5000").unwrap();
        let _in_the_way =
            device.load(&Program::pass_through(Col(2), 0, Bytes(4)).unwrap()).unwrap();
        assert!(run(&device, &input, &output).is_err());
        assert!(run(&device, folder.path(), &output).is_err());
        assert_eq!(fs::read(&output).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}
