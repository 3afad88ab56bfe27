//! An image with a packet function of its own, which has a bug: its first operand picks one of
//! four answers, unchecked. `cargo xtask rig firmware` uses it to see what a host makes of a panic.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
mod image {
    use aie_firmware::{Call, Status, Turn};
    use aie_vck5000::Vck5000;

    aie_vck5000::entry!(main);

    fn main(board: Vck5000) -> ! {
        board.serve_with(nth_prime)
    }

    fn nth_prime(call: &mut Call<'_>) -> Result<Turn, Status> {
        call.reply = [2, 3, 5, 7][call.args[0] as usize];
        Ok(Turn::Done)
    }
}

#[cfg(not(target_os = "none"))]
fn main() {
    eprintln!("This runs on the board's own processor: see `cargo xtask rig firmware`.");
}
