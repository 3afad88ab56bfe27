//! The VCK5000's firmware image.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
aie_vck5000::entry!(aie_vck5000::Vck5000::serve);

#[cfg(not(target_os = "none"))]
fn main() -> std::process::ExitCode {
    eprintln!("This runs on the board's own processor. Build it with `cargo xtask firmware`.");
    std::process::ExitCode::FAILURE
}
