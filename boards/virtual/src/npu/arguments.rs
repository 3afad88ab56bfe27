//! A job's buffers, and where the array sees them.

use aie_hal::mem::View;
use aie_hal::txn::{APERTURE, TRANSLATED_BUFFERS};
use aie_hal::{Bytes, Col, DeviceAddr};

use crate::SystemMemory;

/// A buffer's 48-bit address holds, from the top, the job's first column, the argument plus one,
/// and the offset. So an address that nobody patched finds no memory, and neither does a transfer
/// left over from a job in other columns.
const COLUMN_SHIFT: u32 = 45;
const SHIFT: u32 = 37;
const MAX_BUFFERS: u32 = 255;
/// The buffers of every job in progress, each with its first column.
#[derive(Clone, Copy, Default)]
pub(super) struct Buffers<'a>(pub(super) &'a [(Col, &'a [View<'a>])]);

impl SystemMemory for Buffers<'_> {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        let (first, rest) = (address.0 >> COLUMN_SHIFT, address.0 & ((1 << COLUMN_SHIFT) - 1));
        let (_, views) = self.0.iter().find(|(col, _)| u64::from(col.0) == first)?;
        let (argument, offset) = split(rest)?;
        views.get(argument)?.slice(offset.try_into().ok()?, len).ok()
    }
}

fn split(address: u64) -> Option<(usize, u64)> {
    let argument = (address >> SHIFT).checked_sub(1).filter(|&n| n < MAX_BUFFERS.into())?;
    Some((argument as usize, address & ((1 << SHIFT) - 1)))
}

pub(super) fn can_patch(argument: u32, offset: Bytes) -> bool {
    argument < MAX_BUFFERS && offset.0 >> SHIFT == 0
}

/// A descriptor's two address words after a patch. `high` is the second of them before it.
pub(super) fn patched(first: Col, argument: u32, offset: Bytes, high: u32) -> [u32; 2] {
    let is_folded = argument as usize >= TRANSLATED_BUFFERS && offset.0 >= APERTURE;
    let offset = Bytes(offset.0 - if is_folded { APERTURE } else { 0 });
    let address =
        u64::from(first.0) << COLUMN_SHIFT | (u64::from(argument) + 1) << SHIFT | offset.0;
    [address as u32, high & !0xFFFF | (address >> 32) as u32]
}
