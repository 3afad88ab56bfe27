//! Giving an instruction stream the addresses of its buffers.

use std::collections::BTreeMap;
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
        let used = self.used(addresses)?;
        match used.split_at_checked(TRANSLATED_BUFFERS) {
            Some((passed, [_, ..])) => {
                Ok((self.filled_in(used, passed.len(), &BTreeMap::new())?, passed))
            }
            _ => Ok((self.shared(), used)),
        }
    }

    /// The stream for a command that passes nothing, as a full ELF's does. `pdis` has the address
    /// of each of its PDIs.
    #[doc(hidden)]
    pub fn bind_all(&self, addresses: &[u64], pdis: &BTreeMap<u16, u64>) -> Result<Arc<[u8]>> {
        self.filled_in(self.used(addresses)?, 0, pdis)
    }

    fn used<'a>(&self, addresses: &'a [u64]) -> Result<&'a [u64]> {
        let (needed, given) = (self.reach()?.arguments().len(), addresses.len());
        let fault = ArgumentFault::Missing { needed, given };
        addresses.get(..needed).ok_or(ProgramError::Argument { index: given, fault })
    }

    /// The stream with `pdis`, and all of `used` but the first `passed`, written into it.
    fn filled_in(
        &self,
        used: &[u64],
        passed: usize,
        pdis: &BTreeMap<u16, u64>,
    ) -> Result<Arc<[u8]>> {
        let arguments = self.reach()?.arguments();
        let shim = Description::NPU2.layout().shim_noc.dma;
        let high_bits = shim.map_or(0, |dma| dma.descriptor.address_high.mask());
        let recorder = Recorder::new(Vec::new(), self.header.version, self.header.target);
        for op in Transaction::open(self.as_bytes())?.ops() {
            match op? {
                Op::Patch { address, argument, offset } if argument as usize >= passed => {
                    let index = argument as usize;
                    let lacks = index < TRANSLATED_BUFFERS || arguments[index].lacks_aperture();
                    let aperture = if lacks { APERTURE } else { 0 };
                    let start = used[index].wrapping_add(aperture + offset.0);
                    recorder.write(address, start as u32)?;
                    let high = (start >> 32) as u32 & high_bits;
                    recorder.write_masked(RegAddr(address.0 + 4), high_bits, high)?;
                }
                Op::LoadPdi { id, .. }
                    if let Some((pdi, &address)) = self.pdi(id).zip(pdis.get(&id)) =>
                {
                    recorder.push(Op::<&[u8]>::LoadPdi { id, size: pdi.len() as u32, address })?;
                }
                other => recorder.push(other)?,
            }
        }
        Ok(recorder.finish()?.into())
    }
}
