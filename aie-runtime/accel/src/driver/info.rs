//! What the driver says of itself, the NPU and its contexts.

use aie_hal::tile::TileKind;
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::uapi::{Clock, ContextStatus, GetArray, GetInfo, Shape, Version};
use super::{Call, Result, require};
use crate::Linux;

const ARRAY_VERSION: [u32; 2] = [1, 1];

impl Call<'_> {
    pub(super) fn version(&self, request: &mut Version) -> Result {
        request.version = match self.driver.options().linux {
            Linux::V6_18 => [0, 1, 0, 0],
            Linux::V7 => [0, 16, 0, 0],
        };
        let texts = [
            (&mut request.name, "amdxdna_accel_driver"),
            (&mut request.date, "0"),
            (&mut request.description, "virtual AMD XDNA driver"),
        ];
        for ([len, address], text) in texts {
            if *address != 0 {
                self.caller.write(*address, &text.as_bytes()[..text.len().min(*len as usize)])?;
            }
            *len = text.len() as u64;
        }
        Ok(())
    }

    pub(super) fn info(&self, request: &mut GetInfo) -> Result {
        self.driver.state().wake(self.driver.options().linux);
        let identity = self.driver.options().identity();
        let answer: Vec<u8> = match request.subject {
            1 => self.shape().as_bytes().into(),
            2 => ARRAY_VERSION.as_bytes().into(),
            3 => {
                let [controller, array] = identity.clocks;
                [clock("MP-NPU Clock", controller), clock("H Clock", array)].as_bytes().into()
            }
            8 => identity.firmware.as_bytes().into(),
            // The default power mode, and no preemption of either kind.
            9 | 11 | 13 => vec![0; 8],
            _ => return Err(Errno::OPNOTSUPP.into()),
        };
        Ok(self.caller.write(request.buffer, &answer[..answer.len().min(request.size as usize)])?)
    }

    fn shape(&self) -> Shape {
        let chip = self.driver.options().chip.description();
        let cores = chip.first_core_row().0;
        let describe = |(kind, first, end, events): (TileKind, u8, u8, u8)| {
            [end - first, first, chip.channels(kind), chip.locks(kind), events, 0, 0, 0]
                .map(u16::from)
        };
        let kinds = [
            (TileKind::Core, cores, chip.rows(), 4),
            (TileKind::Memory, 1, cores, 6),
            (TileKind::ShimNoc, 0, 1, 4),
        ];
        let (columns, rows) = (chip.columns().into(), chip.rows().into());
        Shape { column_size: 0, columns, rows, version: ARRAY_VERSION, tiles: kinds.map(describe) }
    }

    /// The contexts of every process, which is the one subject that is modelled.
    pub(super) fn array_info(&self, request: &mut GetArray) -> Result {
        require(request.pad == 0 && request.element_size > 0, "its sizes are wrong")?;
        if request.subject != 0 {
            return Err(Errno::OPNOTSUPP.into());
        }
        let state = self.driver.state();
        let size = size_of::<ContextStatus>().min(request.element_size as usize);
        let listed = state.contexts.iter().take(request.elements as usize);
        request.elements = listed.len() as u32;
        for (n, (&id, context)) in listed.enumerate() {
            let (submitted, completed) = context.timeline.counts();
            let status = ContextStatus {
                id,
                firmware_id: id,
                first_column: context.place.start.into(),
                columns: context.width.into(),
                process: state.files.get(&context.file).map_or(0, |it| it.process.id().into()),
                submitted,
                completed,
                errors: context.errors,
                priority: context.priority.into(),
                is_active: 1,
                ..ContextStatus::default()
            };
            let address = request.buffer.wrapping_add((n * size) as u64);
            self.caller.write(address, &status.as_bytes()[..size])?;
        }
        request.element_size = size as u32;
        Ok(())
    }
}

fn clock(text: &str, megahertz: u32) -> Clock {
    let mut name = [0; 16];
    name[..text.len()].copy_from_slice(text.as_bytes());
    Clock { name, megahertz, pad: 0 }
}
