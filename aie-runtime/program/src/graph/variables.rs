//! The data that a kernel's own code lays down.

use std::ops::Range;

use aie_hal::TileId;
use aie_hal::elf::Space;
use aie_hal::tile::Description;
use aie_isa::link::SCRATCH_SECTION;
use aie_isa::object::SectionKind;

use crate::Module;
use crate::module::{Stack, segment};

/// A run of `.data`, `.bss` or `.rodata` in the kernel's own tile.
pub(super) struct Variables<'m> {
    pub(super) bytes: Range<u32>,
    pub(super) is_writable: bool,
    /// Whether it carries values from one firing to the next.
    pub(super) is_state: bool,
    /// The first label in it.
    pub(super) first: Option<&'m str>,
}

pub(super) fn has_data(module: &Module) -> bool {
    let mut sections = module.0.object.sections().iter();
    sections.any(|it| it.kind != SectionKind::Code && it.size > 0 && it.name != SCRATCH_SECTION)
}

/// The module's data, if it all lies in the memory of `tile` when that tile's core runs it.
pub(super) fn variables<'m>(
    chip: &'static Description,
    module: &'m Module,
    tile: TileId,
) -> Option<Vec<Variables<'m>>> {
    let mut runs = Vec::new();
    for section in module.0.object.sections().iter().filter(|it| it.kind != SectionKind::Code) {
        let labels = module.0.definitions.iter().filter(|label| {
            label.space == Space::Data && label.address.wrapping_sub(section.address) < section.size
        });
        let first = labels.min_by_key(|label| label.address).map(|label| label.name.as_str());
        for piece in segment(section).pieces(chip, tile) {
            let piece = piece.ok().filter(|piece| piece.tile == tile)?;
            let bytes = piece.offset..piece.offset + piece.size;
            runs.extend((piece.size != 0).then_some(Variables {
                bytes,
                is_writable: section.kind.is_writable(),
                is_state: section.kind.is_writable() && section.name != SCRATCH_SECTION,
                first,
            }));
        }
    }
    Some(runs)
}

/// The offsets of the module's stack in the memory of `tile`, unless it lies elsewhere.
pub(super) fn stack(chip: &Description, module: &Module, tile: TileId) -> Option<Range<u32>> {
    let Some(Stack { room, .. }) = &module.0.stack else { return Some(0..0) };
    let (_, start) = chip.core_address(tile, room.start).filter(|(home, _)| *home == tile)?;
    Some(start..start + room.len() as u32)
}

/// The first of `modules` that can run on `tile`, and how far into its memory that reaches.
pub(super) fn module_for<'m>(
    chip: &'static Description,
    modules: &'m [Module],
    tile: TileId,
) -> Option<(&'m Module, usize)> {
    modules.iter().find_map(|module| {
        let ends = variables(chip, module, tile)?.into_iter().map(|run| run.bytes.end);
        Some((module, ends.fold(stack(chip, module, tile)?.end, u32::max) as usize))
    })
}
