//! Giving an instruction stream the addresses of its buffers.

use std::sync::Arc;

use aie_hal::RegAddr;
use aie_hal::bus::Bus;
use aie_hal::tile::Description;
use aie_hal::txn::{APERTURE, Op, Recorder, TRANSLATED_BUFFERS, Transaction};

use crate::{ArgumentFault, Instructions, ProgramError, Result};

impl Instructions {
    /// The stream to run with buffers at these host addresses, and the addresses for its command.
    ///
    /// A command gets only the buffers that the firmware translates. Drivers differ in how many
    /// more they pass on, and some drop the rest silently, so those are written into the stream.
    #[doc(hidden)]
    pub fn bind<'a>(&self, addresses: &'a [u64]) -> Result<(Arc<[u8]>, &'a [u64])> {
        let arguments = self.reach()?.arguments();
        let (needed, given) = (arguments.len(), addresses.len());
        let fault = ArgumentFault::Missing { needed, given };
        let used = addresses.get(..needed).ok_or(ProgramError::Argument { index: given, fault })?;
        if needed <= TRANSLATED_BUFFERS {
            return Ok((self.shared(), used));
        }
        let shim = Description::NPU2.layout().shim_noc.dma;
        let high_bits = shim.map_or(0, |dma| dma.descriptor.address_high.mask());
        let recorder = Recorder::new(Vec::new(), self.header.version, self.header.target);
        for op in Transaction::open(self.as_bytes())?.ops() {
            match op? {
                Op::Patch { address, argument, offset }
                    if argument as usize >= TRANSLATED_BUFFERS =>
                {
                    let index = argument as usize;
                    let aperture = if arguments[index].lacks_aperture() { APERTURE } else { 0 };
                    let start = used[index].wrapping_add(aperture + offset.0);
                    recorder.write(address, start as u32)?;
                    let high = (start >> 32) as u32 & high_bits;
                    recorder.write_masked(RegAddr(address.0 + 4), high_bits, high)?;
                }
                other => recorder.push(other)?,
            }
        }
        Ok((recorder.finish()?.into(), &used[..TRANSLATED_BUFFERS]))
    }
}
