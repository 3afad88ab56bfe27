//! The arguments of the driver's ioctls. The `xdna` backend declares them separately, so that each
//! copy tests the other, and XRT tests this one.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Stands for no address, and for no offset in the file.
pub(super) const NOWHERE: u64 = u64::MAX;

macro_rules! structures {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub(super) struct $name { $(pub(super) $field: $type),* }
    )*};
}

structures! {
    Handle { handle: u32, flags: u32 }
    Version { version: [u32; 4], name: [u64; 2], date: [u64; 2], description: [u64; 2] }
    CreateContext {
        extension: [u64; 2], qos: u64, queue_and_log: [u32; 2], operations: u32, tiles: u32,
        memory: u32, doorbell: u32, handle: u32, syncobj: u32
    }
    ConfigureContext { handle: u32, kind: u32, value: u64, size: u32, pad: u32 }
    Unit { pdi: u32, function: u8, pad: [u8; 3] }
    CreateObject { flags: u64, table: u64, size: u64, kind: u32, handle: u32 }
    AddressTable { dma_buf: i32, entries: u32, address: u64, len: u64 }
    ObjectInfo { extension: [u64; 2], handle: u32, pad: u32, offset: u64, host: u64, device: u64 }
    SyncObject { handle: u32, direction: u32, offset: u64, size: u64 }
    Execute {
        extension: [u64; 2], context: u32, kind: u32, command: u64, arguments: u64, commands: u32,
        argument_count: u32, sequence: u64
    }
    GetInfo { subject: u32, size: u32, buffer: u64 }
    GetArray { subject: u32, element_size: u32, elements: u32, pad: u32, buffer: u64 }
    TimelineWait {
        handles: u64, points: u64, timeout: i64, count: u32, flags: u32, first: u32, pad: u32,
        deadline: u64
    }
    TimelineSignal { handles: u64, points: u64, count: u32, flags: u32 }
    Shape { column_size: u32, columns: u16, rows: u16, version: [u32; 2], tiles: [[u16; 8]; 3] }
    Clock { name: [u8; 16], megahertz: u32, pad: u32 }
    ContextStatus {
        id: u32, first_column: u32, columns: u32, firmware_id: u32, process: u64, submitted: u64,
        completed: u64, moves: [u64; 2], errors: u64, priority: u64, heap_and_sleeps: [u64; 2],
        is_active: u32, rest: [u32; 17]
    }
}
