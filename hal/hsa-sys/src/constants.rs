//! C enumerations, as plain integers: a library may hand back values that are not listed here.

macro_rules! enumerations {
    ($($(#[$doc:meta])* $name:ident: $raw:ty { $($constant:ident = $value:literal,)* })*) => {
        $(
            $(#[$doc])*
            pub type $name = $raw;
            $(
                #[doc = concat!("A value of [`", stringify!($name), "`].")]
                pub const $constant: $name = $value;
            )*
        )*

        #[cfg(test)]
        pub(crate) const ALL: &[(&str, i64)] = &[$($((stringify!($constant), $value),)*)*];
    };
}

enumerations! {
    /// The result of a call.
    hsa_status_t: u32 {
        HSA_STATUS_SUCCESS = 0,
        HSA_STATUS_INFO_BREAK = 1,
        HSA_STATUS_ERROR = 0x1000,
        HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001,
        HSA_STATUS_ERROR_INVALID_QUEUE_CREATION = 0x1002,
        HSA_STATUS_ERROR_INVALID_ALLOCATION = 0x1003,
        HSA_STATUS_ERROR_INVALID_AGENT = 0x1004,
        HSA_STATUS_ERROR_INVALID_REGION = 0x1005,
        HSA_STATUS_ERROR_INVALID_SIGNAL = 0x1006,
        HSA_STATUS_ERROR_INVALID_QUEUE = 0x1007,
        HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008,
        HSA_STATUS_ERROR_INVALID_PACKET_FORMAT = 0x1009,
        HSA_STATUS_ERROR_RESOURCE_FREE = 0x100A,
        HSA_STATUS_ERROR_NOT_INITIALIZED = 0x100B,
        HSA_STATUS_ERROR_REFCOUNT_OVERFLOW = 0x100C,
        HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS = 0x100D,
        HSA_STATUS_ERROR_INVALID_INDEX = 0x100E,
        HSA_STATUS_ERROR_EXCEPTION = 0x1016,
        HSA_STATUS_ERROR_INVALID_FILE = 0x1020,
        HSA_STATUS_ERROR_INVALID_RUNTIME_STATE = 0x1025,
        HSA_STATUS_ERROR_FATAL = 0x1026,
        HSA_STATUS_ERROR_INVALID_MEMORY_POOL = 0x28,
    }

    /// What `hsa_system_get_info` can tell.
    hsa_system_info_t: u32 {
        HSA_SYSTEM_INFO_VERSION_MAJOR = 0,
        HSA_SYSTEM_INFO_VERSION_MINOR = 1,
        HSA_SYSTEM_INFO_TIMESTAMP = 2,
        HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3,
        HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT = 4,
        HSA_SYSTEM_INFO_ENDIANNESS = 5,
        HSA_SYSTEM_INFO_MACHINE_MODEL = 6,
        HSA_SYSTEM_INFO_EXTENSIONS = 7,
    }

    /// The kind of an agent.
    hsa_device_type_t: u32 {
        HSA_DEVICE_TYPE_CPU = 0,
        HSA_DEVICE_TYPE_GPU = 1,
        HSA_DEVICE_TYPE_DSP = 2,
        HSA_DEVICE_TYPE_AIE = 3,
    }

    /// The packets that an agent takes, as bits.
    hsa_agent_feature_t: u32 {
        HSA_AGENT_FEATURE_KERNEL_DISPATCH = 1,
        HSA_AGENT_FEATURE_AGENT_DISPATCH = 2,
    }

    /// What `hsa_agent_get_info` can tell.
    hsa_agent_info_t: u32 {
        HSA_AGENT_INFO_NAME = 0,
        HSA_AGENT_INFO_VENDOR_NAME = 1,
        HSA_AGENT_INFO_FEATURE = 2,
        HSA_AGENT_INFO_MACHINE_MODEL = 3,
        HSA_AGENT_INFO_PROFILE = 4,
        HSA_AGENT_INFO_QUEUES_MAX = 12,
        HSA_AGENT_INFO_QUEUE_MIN_SIZE = 13,
        HSA_AGENT_INFO_QUEUE_MAX_SIZE = 14,
        HSA_AGENT_INFO_QUEUE_TYPE = 15,
        HSA_AGENT_INFO_NODE = 16,
        HSA_AGENT_INFO_DEVICE = 17,
        HSA_AGENT_INFO_VERSION_MAJOR = 21,
        HSA_AGENT_INFO_VERSION_MINOR = 22,
    }

    /// AMD's additions to [`hsa_agent_info_t`].
    hsa_amd_agent_info_t: u32 {
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xA002,
        HSA_AMD_AGENT_INFO_BDFID = 0xA006,
        HSA_AMD_AGENT_INFO_PRODUCT_NAME = 0xA009,
    }

    /// The segment of a region.
    hsa_region_segment_t: u32 {
        HSA_REGION_SEGMENT_GLOBAL = 0,
        HSA_REGION_SEGMENT_READONLY = 1,
        HSA_REGION_SEGMENT_PRIVATE = 2,
        HSA_REGION_SEGMENT_GROUP = 3,
        HSA_REGION_SEGMENT_KERNARG = 4,
    }

    /// The properties of a global region, as bits.
    hsa_region_global_flag_t: u32 {
        HSA_REGION_GLOBAL_FLAG_KERNARG = 1,
        HSA_REGION_GLOBAL_FLAG_FINE_GRAINED = 2,
        HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED = 4,
        HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8,
    }

    /// What `hsa_region_get_info` can tell.
    hsa_region_info_t: u32 {
        HSA_REGION_INFO_SEGMENT = 0,
        HSA_REGION_INFO_GLOBAL_FLAGS = 1,
        HSA_REGION_INFO_SIZE = 2,
        HSA_REGION_INFO_ALLOC_MAX_SIZE = 4,
        HSA_REGION_INFO_ALLOC_MAX_PRIVATE_WORKGROUP_SIZE = 8,
        HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED = 5,
        HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE = 6,
        HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
    }

    /// The segment of a memory pool.
    hsa_amd_segment_t: u32 {
        HSA_AMD_SEGMENT_GLOBAL = 0,
        HSA_AMD_SEGMENT_READONLY = 1,
        HSA_AMD_SEGMENT_PRIVATE = 2,
        HSA_AMD_SEGMENT_GROUP = 3,
    }

    /// The properties of a global pool, as bits.
    hsa_amd_memory_pool_global_flag_t: u32 {
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8,
    }

    /// What `hsa_amd_memory_pool_get_info` can tell.
    hsa_amd_memory_pool_info_t: u32 {
        HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
        HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
        HSA_AMD_MEMORY_POOL_INFO_SIZE = 2,
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE = 6,
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
        HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL = 15,
        HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE = 16,
        HSA_AMD_MEMORY_POOL_INFO_LOCATION = 17,
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE = 18,
    }

    /// Who may write to a queue.
    hsa_queue_type_t: u32 {
        HSA_QUEUE_TYPE_MULTI = 0,
        HSA_QUEUE_TYPE_SINGLE = 1,
        HSA_QUEUE_TYPE_COOPERATIVE = 2,
    }

    /// The packets that a queue takes, as bits.
    hsa_queue_feature_t: u32 {
        HSA_QUEUE_FEATURE_KERNEL_DISPATCH = 1,
        HSA_QUEUE_FEATURE_AGENT_DISPATCH = 2,
    }

    /// The low byte of a packet's header.
    hsa_packet_type_t: u32 {
        HSA_PACKET_TYPE_VENDOR_SPECIFIC = 0,
        HSA_PACKET_TYPE_INVALID = 1,
        HSA_PACKET_TYPE_KERNEL_DISPATCH = 2,
        HSA_PACKET_TYPE_BARRIER_AND = 3,
        HSA_PACKET_TYPE_AGENT_DISPATCH = 4,
        HSA_PACKET_TYPE_BARRIER_OR = 5,
    }

    /// The bit positions of a header's fields.
    hsa_packet_header_t: u32 {
        HSA_PACKET_HEADER_TYPE = 0,
        HSA_PACKET_HEADER_BARRIER = 8,
        HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE = 9,
        HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE = 11,
    }

    /// How far a packet's fence reaches.
    hsa_fence_scope_t: u32 {
        HSA_FENCE_SCOPE_NONE = 0,
        HSA_FENCE_SCOPE_AGENT = 1,
        HSA_FENCE_SCOPE_SYSTEM = 2,
    }

    /// What a wait asks of a signal.
    hsa_signal_condition_t: u32 {
        HSA_SIGNAL_CONDITION_EQ = 0,
        HSA_SIGNAL_CONDITION_NE = 1,
        HSA_SIGNAL_CONDITION_LT = 2,
        HSA_SIGNAL_CONDITION_GTE = 3,
    }

    /// Whether a waiting thread should sleep or spin.
    hsa_wait_state_t: u32 {
        HSA_WAIT_STATE_BLOCKED = 0,
        HSA_WAIT_STATE_ACTIVE = 1,
    }

    /// What an [`amd_signal_t`](crate::amd_signal_t) is used for.
    amd_signal_kind_t: i64 {
        AMD_SIGNAL_KIND_INVALID = 0,
        AMD_SIGNAL_KIND_USER = 1,
        AMD_SIGNAL_KIND_DOORBELL = -1,
        AMD_SIGNAL_KIND_LEGACY_DOORBELL = -2,
    }
}
