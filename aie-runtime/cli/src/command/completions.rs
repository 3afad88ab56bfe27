//! `aie completions`.

use std::io::{Write, stdout};

use anyhow::Result;
use clap::{Arg, CommandFactory};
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
        let mut command = crate::Cli::command();
        if self.shell == Shell::Zsh {
            command = command.mut_subcommands(|command| command.mut_args(escape_colons));
        }
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "aie", &mut script);
        Ok(stdout().write_all(&script)?)
    }
}

/// zsh runs what follows a colon in a value's name as a command, and the generator leaves it as it is.
fn escape_colons(argument: Arg) -> Arg {
    let Some(names) = argument.get_value_names() else { return argument };
    let names = Vec::from_iter(names.iter().map(|name| &*name.replace(':', "\\:").leak()));
    argument.value_names(names)
}
