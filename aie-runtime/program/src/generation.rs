//! Telling AIE2 from AIE2P where the file does not say.

use aie_hal::elf::Space;
use aie_hal::tile::{Description, Generation};

use super::config::{Config, Partition};

/// Code stops making sense in another generation's encoding long before this many bundles.
const SAMPLE_BUNDLES: usize = 128;

/// How many of the first bundles of `code` decode. Code that decodes to its end gets the most.
fn decodable(generation: Generation, mut code: &[u8]) -> usize {
    for count in 0..SAMPLE_BUNDLES {
        match aie_isa::decode(generation, code) {
            Ok(bundle) => code = &code[bundle.size()..],
            Err(_) if code.iter().all(|&byte| byte == 0) => break,
            Err(_) => return count,
        }
    }
    SAMPLE_BUNDLES
}

/// The NPU's generation in which more of `code` decodes.
pub(crate) fn likelier(code: &[u8]) -> Generation {
    match decodable(Generation::Aie2p, code) > decodable(Generation::Aie2, code) {
        true => Generation::Aie2p,
        false => Generation::Aie2,
    }
}

impl Config {
    /// Sets the generation of an NPU's design if its code decodes as only one. Anything less clear
    /// leaves it open, since a generation that is set keeps the design off the other NPU.
    pub(crate) fn infer_generation(&mut self) {
        let Some(&tile) = self.programmed_cores().first() else { return };
        let code = self.contents(tile, Space::Program, self.steps.iter());
        let decodes = |generation| decodable(generation, &code) == SAMPLE_BUNDLES;
        self.generation = match (decodes(Generation::Aie2), decodes(Generation::Aie2p)) {
            (true, false) => Some(Generation::Aie2),
            (false, true) => Some(Generation::Aie2p),
            _ => None,
        };
    }

    /// Widens the design to the `width` that its file states. Only the second NPU has more than five
    /// columns.
    pub(crate) fn set_partition(&mut self, width: u32, partition: Partition) -> Result<(), String> {
        let columns = self.chip.columns();
        let width =
            u8::try_from(width).ok().filter(|&width| width <= columns).ok_or_else(|| {
                format!("the partition is {width} columns wide, and no NPU has more than {columns}")
            })?;
        self.columns.end = self.columns.end.max(width);
        if self.columns.end > Description::NPU1.columns() {
            self.generation.get_or_insert(Generation::Aie2p);
        }
        self.partition = Some(partition);
        Ok(())
    }
}
