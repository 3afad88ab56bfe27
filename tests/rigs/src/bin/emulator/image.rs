//! What the emulator needs from a firmware ELF.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use elf::ElfBytes;
use elf::abi::{EM_AARCH64, PT_LOAD};
use elf::endian::LittleEndian;

pub(crate) struct Image {
    /// Bytes, and the addresses they load at.
    pub(crate) segments: Vec<(u64, Vec<u8>)>,
    pub(crate) start: Start,
}

pub(crate) enum Start {
    /// At the entry point, as the board does.
    Reset(u64),
    /// At `main`, with the MMU off. The start-up code of AMD's board support package uses power
    /// and cache controllers that are not modelled, so it and `disable_cache` are left out.
    Main { main: u64, stack: u64, disable_cache: u64 },
}

impl Image {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(anyhow::Error::from);
        let image = bytes.and_then(|bytes| Self::parse(&bytes));
        image.with_context(|| format!("cannot load {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let file = ElfBytes::<LittleEndian>::minimal_parse(bytes)?;
        ensure!(file.ehdr.e_machine == EM_AARCH64, "it is not for AArch64");
        let segments = (file.segments().context("it has no segments")?.iter())
            .filter(|segment| segment.p_type == PT_LOAD)
            .map(|segment| Ok((segment.p_paddr, file.segment_data(&segment)?.to_vec())))
            .collect::<Result<_>>()?;

        let symbols = file.symbol_table()?;
        let symbol = |name: &str| {
            let (symbols, names) = symbols.as_ref()?;
            let named = |index: u32| names.get(index as usize).is_ok_and(|found| found == name);
            symbols.iter().find(|symbol| named(symbol.st_name)).map(|symbol| symbol.st_value)
        };
        let start = match (symbol("main"), symbol("__el3_stack"), symbol("Xil_DCacheDisable")) {
            (Some(main), Some(stack), Some(disable_cache)) => {
                Start::Main { main, stack, disable_cache }
            }
            _ => Start::Reset(file.ehdr.e_entry),
        };
        Ok(Self { segments, start })
    }
}
