//! The `aie` command.

fn main() -> std::process::ExitCode {
    aie_cli::main()
}
