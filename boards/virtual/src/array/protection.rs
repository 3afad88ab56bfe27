//! What stands between a processor and the array: protected registers, shim resets and bus errors.

use super::Array;
use super::incident::Cause;
use super::layout::{AXI_CONFIG, Protection, Role, SHIM_RESET_ENABLE};

/// In [`AXI_CONFIG`]: slave errors and decode errors become events.
const ERRORS_BLOCKED: u32 = 0b1100;
/// From here on lie an AIE2 shim's clocks and resets.
const CLOCKS_AND_RESETS: u32 = 0xF_FF00;

impl Array {
    /// Whether a write to this register is lost, which is then reported.
    pub(super) fn refuses_write(&mut self, tile: usize, offset: u32) -> bool {
        let (id, role) = (self.fabric.tiles[tile].id, self.fabric.tiles[tile].layout.role);
        let is_closed = match self.fabric.device.protection {
            _ if role != Role::Shim => false,
            Protection::Hidden => false,
            Protection::Global => offset == AXI_CONFIG && self.unprotected.is_empty(),
            Protection::ByColumn => {
                (offset == AXI_CONFIG || offset >= CLOCKS_AND_RESETS)
                    && !self.unprotected.contains(&id.col.0)
            }
        };
        if is_closed {
            self.fabric.report(tile, Cause::ProtectedWrite { offset });
        }
        is_closed
    }

    /// Whether an access to a page with no register ends in a bus error, which is then reported.
    /// Which shim carries an access depends on the platform's design, so all must block errors.
    #[cold]
    pub(super) fn raises_bus_error(&mut self, tile: usize, offset: u32) -> bool {
        let (device, tiles) = (self.fabric.device, &self.fabric.tiles);
        let blocks = |&col: &u8| {
            tiles[usize::from(col)].register(AXI_CONFIG) & ERRORS_BLOCKED == ERRORS_BLOCKED
        };
        let raises =
            device.protection != Protection::Hidden && !device.dma_columns.iter().all(blocks);
        if raises {
            self.fabric.report(tile, Cause::BusError { offset });
        }
        raises
    }

    /// Follows the NPI's shim reset. AIE1 shims keep the registers that control resets and clocks.
    pub(crate) fn reset_shims(&mut self) {
        let device = self.fabric.device;
        for col in 0..device.columns {
            let (shim, tile) = (col.into(), &self.fabric.tiles[usize::from(col)]);
            if device.protection == Protection::ByColumn {
                if self.unprotected.contains(&col) {
                    self.reset_tile(shim);
                    self.follow_column_clock(shim);
                }
            } else if tile.register(SHIM_RESET_ENABLE) & 1 != 0 {
                let kept = [device.column_clock, device.column_reset, SHIM_RESET_ENABLE];
                let kept = kept.map(|offset| (offset, tile.register(offset)));
                self.reset_tile(shim);
                self.fabric.tiles[shim].state.registers.extend(kept);
            }
        }
    }
}
