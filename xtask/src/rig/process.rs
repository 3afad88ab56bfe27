//! A program that runs beside a rig, and ends with it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

/// Dropping it kills the program.
pub(crate) struct Process {
    name: String,
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let mut child = (command.stdout(Stdio::piped()).spawn())
            .with_context(|| format!("cannot run `{name}`; `.ci/install` gets what rigs need"))?;
        let output = BufReader::new(child.stdout.take().context("no pipe")?);
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let text = |line: Vec<u8>| String::from_utf8_lossy(&line).trim_end().to_owned();
            output.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(text(line)))
        });
        Ok(Self { name, child, lines })
    }

    /// Hands each line of the program's output to `accept`, until that returns something.
    pub(crate) fn read_until<T>(
        &self,
        timeout: Duration,
        mut accept: impl FnMut(&str) -> Option<T>,
    ) -> Result<T> {
        let (name, deadline) = (&self.name, Instant::now() + timeout);
        loop {
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => {
                    if let Some(found) = accept(&line) {
                        return Ok(found);
                    }
                }
                Err(RecvTimeoutError::Timeout) => bail!("`{name}` took longer than {timeout:?}"),
                Err(RecvTimeoutError::Disconnected) => bail!("`{name}` ended early"),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
