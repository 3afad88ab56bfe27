//! The structures of Linux's `amdxdna` ioctls, as of interface 0.16.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The argument of an ioctl.
pub(super) trait Request: Copy + FromBytes + IntoBytes + Immutable {
    const NUMBER: u32;
    const NAME: &'static str;
}

macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident $(= $label:ident $number:literal)? { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub(super) struct $name { $(pub(super) $field: $type),* }

        $(impl Request for $name {
            const NUMBER: u32 = $number;
            const NAME: &'static str = stringify!($label);
        })?
    )*};
}

structures! {
    /// The three texts, each a length and a pointer, are left out while those are zero.
    Version = VERSION 0xC040_6400 { major: u32, minor: u32, patch: u32, pad: u32, texts: [u64; 6] }
    CreateContext = CREATE_HWCTX 0xC038_6440 {
        ext: u64, ext_flags: u64, qos: u64, umq_bo: u32, log_buf_bo: u32, max_opc: u32,
        num_tiles: u32, mem_size: u32, umq_doorbell: u32, handle: u32, syncobj: u32
    }
    DestroyContext = DESTROY_HWCTX 0xC008_6441 { handle: u32, pad: u32 }
    ConfigureContext = CONFIG_HWCTX 0xC018_6442 { handle: u32, kind: u32, value: u64, size: u32, pad: u32 }
    CreateBo = CREATE_BO 0xC020_6443 { flags: u64, vaddr: u64, size: u64, kind: u32, handle: u32 }
    BoInfo = GET_BO_INFO 0xC030_6444 {
        ext: u64, ext_flags: u64, handle: u32, pad: u32, map_offset: u64, vaddr: u64, xdna_addr: u64
    }
    Execute = EXEC_CMD 0xC038_6446 {
        ext: u64, ext_flags: u64, context: u32, kind: u32, command: u64, args: u64,
        command_count: u32, arg_count: u32, sequence: u64
    }
    GetInfo = GET_INFO 0xC010_6447 { param: u32, size: u32, buffer: u64 }
    GetArray = GET_ARRAY 0xC018_644A { param: u32, element_size: u32, count: u32, pad: u32, buffer: u64 }
    /// The array's latest error: when it was, by the wall clock, and its row and column.
    ArrayError { code: u64, microseconds: u64, place: u64 }
    GemClose = GEM_CLOSE 0x4008_6409 { handle: u32, pad: u32 }
    DestroySyncobj = SYNCOBJ_DESTROY 0xC008_64C0 { handle: u32, pad: u32 }
    TimelineWait = SYNCOBJ_TIMELINE_WAIT 0xC030_64CA {
        handles: u64, points: u64, timeout_ns: i64, count: u32, flags: u32, first_signaled: u32,
        pad: u32, deadline_ns: u64
    }
    /// With the two words that the vendor's own driver adds, which mainline does not read.
    Qos { hints: [u32; 6], first_column: u32, reserved: u32 }
    /// A list of one compute unit.
    Units { count: u16, pad: [u16; 3], pdi: u32, function: u8, pad_after: [u8; 3] }
    Shape { column_size: u32, columns: u16, rows: u16, major: u32, minor: u32, core: [u16; 8], memory: [u16; 8], shim: [u16; 8] }
}

/// Kinds of buffer object.
pub(super) const SHARED: u32 = 1;
pub(super) const HEAP: u32 = 2;
pub(super) const IN_HEAP: u32 = 3;
pub(super) const COMMAND: u32 = 4;

/// States of a command.
pub(super) const STATE_NEW: u32 = 1;
pub(super) const STATE_COMPLETED: u32 = 4;
pub(super) const STATE_ERROR: u32 = 5;
pub(super) const STATE_ABORTED: u32 = 6;
pub(super) const STATE_TIMEOUT: u32 = 8;

/// What a driver answers for an address that it does not know.
pub(super) const NO_ADDRESS: u64 = u64::MAX;
pub(super) const ARRAY_LAST_ERROR: u32 = 2;
pub(super) const INFO_SHAPE: u32 = 1;
pub(super) const INFO_FIRMWARE: u32 = 8;
pub(super) const ANY_COLUMN: u32 = 0xFF;
pub(super) const WAIT_FOR_SUBMIT: u32 = 2;

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    /// Asserts a structure's size and the offset of each field, and that its ioctl encodes the size.
    macro_rules! layout {
        ($name:ident $($request:literal)?, $size:literal: $($field:ident $offset:literal),*) => {
            assert_eq!(size_of::<$name>(), $size);
            $(assert_eq!(($name::NUMBER, $name::NUMBER >> 16 & 0x3FFF), ($request, $size));)?
            $(assert_eq!(offset_of!($name, $field), $offset);)*
        };
    }

    #[test]
    fn structures_are_laid_out_as_the_kernels_header_has_them() {
        layout!(Version 0xc0406400, 64: major 0, minor 4, patch 8, texts 16);
        layout!(CreateContext 0xc0386440, 56: ext 0, ext_flags 8, qos 16, umq_bo 24, log_buf_bo 28, max_opc 32, num_tiles 36, mem_size 40, umq_doorbell 44, handle 48, syncobj 52);
        layout!(DestroyContext 0xc0086441, 8: handle 0, pad 4);
        layout!(ConfigureContext 0xc0186442, 24: handle 0, kind 4, value 8, size 16, pad 20);
        layout!(CreateBo 0xc0206443, 32: flags 0, vaddr 8, size 16, kind 24, handle 28);
        layout!(BoInfo 0xc0306444, 48: ext 0, ext_flags 8, handle 16, pad 20, map_offset 24, vaddr 32, xdna_addr 40);
        layout!(Execute 0xc0386446, 56: ext 0, ext_flags 8, context 16, kind 20, command 24, args 32, command_count 40, arg_count 44, sequence 48);
        layout!(GetInfo 0xc0106447, 16: param 0, size 4, buffer 8);
        layout!(GetArray 0xc018644a, 24: param 0, element_size 4, count 8, pad 12, buffer 16);
        layout!(GemClose 0x40086409, 8: handle 0, pad 4);
        layout!(DestroySyncobj 0xc00864c0, 8: handle 0, pad 4);
        layout!(TimelineWait 0xc03064ca, 48: handles 0, points 8, timeout_ns 16, count 24, flags 28, first_signaled 32, pad 36, deadline_ns 40);
        layout!(Qos, 32: hints 0, first_column 24, reserved 28);
        layout!(Units, 16: count 0, pad 2, pdi 8, function 12, pad_after 13);
        layout!(Shape, 64: column_size 0, columns 4, rows 6, major 8, minor 12, core 16, memory 32, shim 48);
    }
}
