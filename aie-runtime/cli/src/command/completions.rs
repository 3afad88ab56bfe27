//! `aie completions`.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

/// Print a script that makes a shell complete this command's arguments.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie completions bash > aie.bash\n  aie completions zsh > _aie"
)]
pub(crate) struct Completions {
    /// The shell that will load it.
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result<()> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "aie", &mut script);
        Ok(stdout().write_all(&script)?)
    }
}
