//! `aie serve` in a process of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::TempDir;

/// A served board. Dropping it kills the server.
#[derive(Debug)]
pub struct Server {
    process: Child,
    dir: TempDir,
    board: &'static str,
}

impl Server {
    /// Serves the virtual device called `board`, and waits until it is ready.
    pub fn start(board: &'static str) -> Self {
        let dir = TempDir::new().expect("a temporary folder");
        Self { process: launch(dir.path(), board), dir, board }
    }

    /// Starts a new server in the same folder, once this one has ended.
    pub fn restart(&mut self) {
        self.process = launch(self.dir.path(), self.board);
    }

    /// The folder that holds the BARs.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The name by which clients open it.
    pub fn name(&self) -> String {
        format!("pci:{}", self.dir().display())
    }

    /// Sends the server a signal such as `STOP`.
    pub fn signal(&self, name: &str) {
        crate::succeed(
            Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.process.id())]),
        );
    }

    /// Sends a signal that ends the server, and waits for that.
    pub fn end(&mut self, signal: &str) -> ExitStatus {
        self.signal(signal);
        self.process.wait().expect("the server is our child")
    }
}

fn launch(dir: &Path, board: &str) -> Child {
    let mut serve = crate::aie();
    serve.args(["serve", "--device", board, "--dir"]).arg(dir).stdout(Stdio::piped());
    let mut process = serve.spawn().expect("the server starts");
    let mut line = String::new();
    let output = process.stdout.as_mut().expect("it is piped");
    BufReader::new(output).read_line(&mut line).expect("the server writes text");
    assert_eq!(line, "ready\n");
    process
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
