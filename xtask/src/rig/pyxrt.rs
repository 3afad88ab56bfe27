//! The Python host that judges our exported designs, and the product that it runs.

use std::fs;
use std::path::Path;

use aie_hal::tile::Description;
use aie_runtime::ops::Product;
use anyhow::Result;

/// That of the host's matrices.
const SIDE: usize = 512;

/// Puts the host's script into `folder`, with the `i16` product for `chip`.
pub(super) fn stage(chip: &'static Description, folder: &Path) -> Result<()> {
    let product = Product::<i16>::new(chip, [SIDE; 3])?;
    let program = product.graph().build(chip)?;
    fs::write(folder.join("product.xclbin"), program.to_xclbin(chip, 3)?)?;
    fs::write(folder.join("product.bin"), product.instructions(&program, SIDE, SIDE)?.as_bytes())?;
    fs::copy(crate::cargo::root().join("tests/rigs/xrt/host.py"), folder.join("host.py"))?;
    Ok(())
}
