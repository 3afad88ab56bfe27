//! Handles, structures and callbacks.

use core::ffi::c_void;

use crate::{amd_signal_kind_t, hsa_queue_type_t, hsa_status_t};

macro_rules! structures {
    ($(
        $(#[$attribute:meta])*
        $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }
    )*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            $(#[$attribute])*
            pub struct $name { $($(#[$doc])* pub $field: $type,)* }
        )*

        #[cfg(test)]
        pub(crate) const LAYOUTS: &[crate::tests::Layout] = &[$(crate::tests::Layout {
            name: stringify!($name),
            size: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: &[$(
                (core::mem::offset_of!($name, $field), size_of::<$type>(), stringify!($field)),
            )*],
        },)*];
    };
}

structures! {
    /// A processor that the runtime knows.
    hsa_agent_t {
        /// Opaque.
        handle: u64,
    }

    /// A signal.
    hsa_signal_t {
        /// In AMD's runtimes, the address of an [`amd_signal_t`].
        handle: u64,
    }

    /// A stretch of memory, in the standard's terms.
    hsa_region_t {
        /// Opaque.
        handle: u64,
    }

    /// A stretch of memory, in AMD's terms.
    hsa_amd_memory_pool_t {
        /// Opaque.
        handle: u64,
    }

    /// The public part of a queue.
    hsa_queue_t {
        /// Who may write to it.
        r#type: hsa_queue_type_t,
        /// Bits of [`hsa_queue_feature_t`](crate::hsa_queue_feature_t).
        features: u32,
        /// The ring of 64-byte slots.
        base_address: *mut c_void,
        /// Takes the index of the last packet that is ready.
        doorbell_signal: hsa_signal_t,
        /// The number of slots, a power of two.
        size: u32,
        /// Zero.
        reserved1: u32,
        /// Unique among the process's queues.
        id: u64,
    }

    /// What a signal's handle points to.
    #[repr(align(64))]
    amd_signal_t {
        /// What the signal is for.
        kind: amd_signal_kind_t,
        /// The value; for a doorbell, the address of its register.
        value: hsa_signal_value_t,
        /// Where an interrupt is posted.
        event_mailbox_ptr: u64,
        /// Which interrupt.
        event_id: u32,
        /// Unused by AMD.
        reserved1: u32,
        /// When the packet started.
        start_ts: u64,
        /// When it ended.
        end_ts: u64,
        /// A doorbell's queue.
        queue_ptr: u64,
        /// Unused.
        reserved3: [u32; 2],
    }

    /// A packet that calls a function of the agent.
    hsa_agent_dispatch_packet_t {
        /// The packet's type, barrier bit and fences.
        header: u16,
        /// The function.
        r#type: u16,
        /// Unused.
        reserved0: u32,
        /// Where the result goes, or the result itself.
        return_address: *mut c_void,
        /// The arguments.
        arg: [u64; 4],
        /// Unused.
        reserved2: u64,
        /// Decremented on completion.
        completion_signal: hsa_signal_t,
    }

    /// A packet that waits until all its dependencies are zero.
    hsa_barrier_and_packet_t {
        /// The packet's type, barrier bit and fences.
        header: u16,
        /// Unused.
        reserved0: u16,
        /// Unused.
        reserved1: u32,
        /// The dependencies. A null handle is none.
        dep_signal: [hsa_signal_t; 5],
        /// Unused.
        reserved2: u64,
        /// Decremented on completion.
        completion_signal: hsa_signal_t,
    }
}

/// A packet that waits until one of its dependencies is zero.
pub type hsa_barrier_or_packet_t = hsa_barrier_and_packet_t;

/// The value of a signal.
pub type hsa_signal_value_t = i64;

/// Is called for each item of an iteration, which ends at the first status other than success.
pub type Visitor<T> = Option<unsafe extern "C" fn(item: T, data: *mut c_void) -> hsa_status_t>;

/// Is called when a queue fails.
pub type QueueErrorCallback =
    Option<unsafe extern "C" fn(status: hsa_status_t, source: *mut hsa_queue_t, data: *mut c_void)>;
