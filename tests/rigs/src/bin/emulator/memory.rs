//! The board's three memories.

#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;
use std::ptr::NonNull;

use aie_hal::DeviceAddr;
use aie_hal::aql::bram;
use aie_hal::mem::View;
use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};

use crate::map::Map;

const BAR2_BYTES: u64 = 1 << 20;

/// The mappings are never undone: the emulated core holds their addresses.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) low_ddr: View<'static>,
    pub(crate) dram: View<'static>,
    pub(crate) bram: View<'static>,
}

impl Memory {
    /// Memory that only this process sees.
    pub(crate) fn private(map: &Map) -> Result<Self> {
        Ok(Self {
            low_ddr: anonymous(map.low_ddr)?,
            dram: anonymous(map.dram.1)?,
            bram: anonymous(bram::SIZE)?,
        })
    }

    /// Memory whose two BARs are sparse files in `dir`, named as in sysfs.
    pub(crate) fn shared(map: &Map, dir: &Path) -> Result<Self> {
        let bar = |name: &str, len: u64| -> Result<View<'static>> {
            let path = dir.join(name);
            let file = File::options().read(true).write(true).create_new(true).open(&path);
            let file = file.with_context(|| format!("cannot create {}", path.display()))?;
            file.set_len(len)?;
            leak(MmapRaw::map_raw(&file)?)
        };
        Ok(Self {
            low_ddr: anonymous(map.low_ddr)?,
            dram: bar("resource0", map.dram.1 as u64)?,
            bram: bar("resource2", BAR2_BYTES)?.slice(0, bram::SIZE)?,
        })
    }

    /// Each memory, at its device address.
    pub(crate) fn regions(&self, map: &Map) -> [(DeviceAddr, View<'static>); 3] {
        [(map.dram.0, self.dram), (map.bram, self.bram), (DeviceAddr(0), self.low_ddr)]
    }
}

fn anonymous(len: usize) -> Result<View<'static>> {
    leak(MmapOptions::new().len(len).no_reserve_swap().map_anon()?.into())
}

fn leak(mapping: MmapRaw) -> Result<View<'static>> {
    let mapping = Box::leak(Box::new(mapping));
    let start = NonNull::new(mapping.as_mut_ptr()).context("mapped at address zero")?;
    // SAFETY: the mapping lives for ever, and hands out no references.
    Ok(unsafe { View::ram(start, mapping.len()) })
}
