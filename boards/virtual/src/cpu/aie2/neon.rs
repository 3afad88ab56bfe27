//! The shuffles for AArch64 hosts. Compilers vectorise the other portable loops, but not those.

use std::arch::aarch64::*;

use super::shuffle::{self, AIE2P_MODES};
use crate::cpu::file::File;
use crate::cpu::step::{Step, Unknown};

/// For each mode, the byte of the inputs that each byte of the result takes. Past them lie zeros.
static SOURCES: [[u8; 64]; AIE2P_MODES as usize] = {
    let (mut sources, mut index) = ([[u8::MAX; 64]; AIE2P_MODES as usize], 0);
    while index < 64 * sources.len() {
        if let Some(source) = shuffle::source(index as u32 / 64, index % 64) {
            sources[index / 64][index % 64] = source as u8;
        }
        index += 1;
    }
    sources
};

#[inline(always)]
#[expect(unsafe_code, reason = "compilers do not find these instructions")]
pub(super) fn shuffle(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let mode = shuffle::mode(file, step)?.min(AIE2P_MODES - 1);
    let (a, b): ([u8; 64], [u8; 64]) = (file.input(step, 0), file.input(step, 1));
    let mut result = [[0u8; 16]; 4];
    for (part, sources) in result.iter_mut().zip(SOURCES[mode as usize].as_chunks::<16>().0) {
        // SAFETY: the target has NEON, and each pointer is to an array of the size that is moved.
        unsafe {
            let (a, b) = (vld1q_u8_x4(a.as_ptr()), vld1q_u8_x4(b.as_ptr()));
            let sources = vld1q_u8(sources.as_ptr());
            let in_b = veorq_u8(sources, vdupq_n_u8(64));
            vst1q_u8(part.as_mut_ptr(), vqtbx4q_u8(vqtbl4q_u8(a, sources), b, in_b));
        }
    }
    file.output(step, 0, result);
    shuffle::note_if_partial(mode, file, step);
    Ok(())
}
