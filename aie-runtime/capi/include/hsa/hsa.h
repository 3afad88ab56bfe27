/* The part of the HSA runtime interface that AI Engine hosts use, for 64-bit targets. */

#ifndef AIE_HSA_H
#define AIE_HSA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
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
} hsa_status_t;

typedef enum {
  HSA_SYSTEM_INFO_VERSION_MAJOR = 0,
  HSA_SYSTEM_INFO_VERSION_MINOR = 1,
  HSA_SYSTEM_INFO_TIMESTAMP = 2,
  HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3,
  HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT = 4,
  HSA_SYSTEM_INFO_ENDIANNESS = 5,
  HSA_SYSTEM_INFO_MACHINE_MODEL = 6,
  HSA_SYSTEM_INFO_EXTENSIONS = 7,
} hsa_system_info_t;

typedef enum {
  HSA_DEVICE_TYPE_CPU = 0,
  HSA_DEVICE_TYPE_GPU = 1,
  HSA_DEVICE_TYPE_DSP = 2,
  HSA_DEVICE_TYPE_AIE = 3,
} hsa_device_type_t;

typedef enum {
  HSA_AGENT_FEATURE_KERNEL_DISPATCH = 1,
  HSA_AGENT_FEATURE_AGENT_DISPATCH = 2,
} hsa_agent_feature_t;

typedef enum {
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
} hsa_agent_info_t;

typedef enum {
  HSA_REGION_SEGMENT_GLOBAL = 0,
  HSA_REGION_SEGMENT_READONLY = 1,
  HSA_REGION_SEGMENT_PRIVATE = 2,
  HSA_REGION_SEGMENT_GROUP = 3,
  HSA_REGION_SEGMENT_KERNARG = 4,
} hsa_region_segment_t;

typedef enum {
  HSA_REGION_GLOBAL_FLAG_KERNARG = 1,
  HSA_REGION_GLOBAL_FLAG_FINE_GRAINED = 2,
  HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED = 4,
  HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8,
} hsa_region_global_flag_t;

typedef enum {
  HSA_REGION_INFO_SEGMENT = 0,
  HSA_REGION_INFO_GLOBAL_FLAGS = 1,
  HSA_REGION_INFO_SIZE = 2,
  HSA_REGION_INFO_ALLOC_MAX_SIZE = 4,
  HSA_REGION_INFO_ALLOC_MAX_PRIVATE_WORKGROUP_SIZE = 8,
  HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED = 5,
  HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE = 6,
  HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
} hsa_region_info_t;

typedef enum {
  HSA_QUEUE_TYPE_MULTI = 0,
  HSA_QUEUE_TYPE_SINGLE = 1,
  HSA_QUEUE_TYPE_COOPERATIVE = 2,
} hsa_queue_type_t;

typedef enum {
  HSA_QUEUE_FEATURE_KERNEL_DISPATCH = 1,
  HSA_QUEUE_FEATURE_AGENT_DISPATCH = 2,
} hsa_queue_feature_t;

typedef enum {
  HSA_PACKET_TYPE_VENDOR_SPECIFIC = 0,
  HSA_PACKET_TYPE_INVALID = 1,
  HSA_PACKET_TYPE_KERNEL_DISPATCH = 2,
  HSA_PACKET_TYPE_BARRIER_AND = 3,
  HSA_PACKET_TYPE_AGENT_DISPATCH = 4,
  HSA_PACKET_TYPE_BARRIER_OR = 5,
} hsa_packet_type_t;

typedef enum {
  HSA_PACKET_HEADER_TYPE = 0,
  HSA_PACKET_HEADER_BARRIER = 8,
  HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE = 9,
  HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE = 11,
} hsa_packet_header_t;

typedef enum {
  HSA_FENCE_SCOPE_NONE = 0,
  HSA_FENCE_SCOPE_AGENT = 1,
  HSA_FENCE_SCOPE_SYSTEM = 2,
} hsa_fence_scope_t;

typedef enum {
  HSA_SIGNAL_CONDITION_EQ = 0,
  HSA_SIGNAL_CONDITION_NE = 1,
  HSA_SIGNAL_CONDITION_LT = 2,
  HSA_SIGNAL_CONDITION_GTE = 3,
} hsa_signal_condition_t;

typedef enum {
  HSA_WAIT_STATE_BLOCKED = 0,
  HSA_WAIT_STATE_ACTIVE = 1,
} hsa_wait_state_t;

typedef struct hsa_agent_s { uint64_t handle; } hsa_agent_t;
typedef struct hsa_signal_s { uint64_t handle; } hsa_signal_t;
typedef int64_t hsa_signal_value_t;

typedef struct hsa_queue_s {
  uint32_t type;
  uint32_t features;
  void *base_address; /* The ring, in the board's own memory. */
  hsa_signal_t doorbell_signal;
  uint32_t size;
  uint32_t reserved1;
  uint64_t id;
} hsa_queue_t;

typedef struct hsa_agent_dispatch_packet_s {
  uint16_t header;
  uint16_t type;
  uint32_t reserved0;
  void *return_address; /* Most functions leave their answer itself here. */
  uint64_t arg[4];
  uint64_t reserved2;
  hsa_signal_t completion_signal;
} hsa_agent_dispatch_packet_t;

#define AIE_BARRIER_FIELDS    \
  uint16_t header;            \
  uint16_t reserved0;         \
  uint32_t reserved1;         \
  hsa_signal_t dep_signal[5]; \
  uint64_t reserved2;         \
  hsa_signal_t completion_signal;
typedef struct hsa_barrier_and_packet_s { AIE_BARRIER_FIELDS } hsa_barrier_and_packet_t;
typedef struct hsa_barrier_or_packet_s { AIE_BARRIER_FIELDS } hsa_barrier_or_packet_t;
#undef AIE_BARRIER_FIELDS

/* The first call opens the device, and says on standard error why if it cannot. */
hsa_status_t hsa_init(void);
hsa_status_t hsa_shut_down(void);
hsa_status_t hsa_status_string(hsa_status_t status, const char **text);
hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value);
hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t agent, void *data), void *data);
hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value);

/* A queue has 64 slots, and its indices need not start at 0. After a packet has failed, `on_error`
 * is called from within the next signal wait. */
hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, uint32_t type,
                              void (*on_error)(hsa_status_t status, hsa_queue_t *source, void *data),
                              void *data, uint32_t private_segment_size,
                              uint32_t group_segment_size, hsa_queue_t **queue);
/* Cancels the packets that have not completed. */
hsa_status_t hsa_queue_destroy(hsa_queue_t *queue);

hsa_status_t hsa_signal_create(hsa_signal_value_t initial, uint32_t consumer_count,
                               const hsa_agent_t *consumers, hsa_signal_t *signal);
hsa_status_t hsa_signal_destroy(hsa_signal_t signal);

/* These exist for each memory order, as in hsa_signal_load_scacquire. Given a stale handle they do
 * nothing and return 0. A timeout counts nanoseconds. */
#define AIE_LOADS(result, name, arguments) \
  result name##_relaxed arguments;         \
  result name##_scacquire arguments
#define AIE_STORES(name, arguments) \
  void name##_relaxed arguments;    \
  void name##_screlease arguments
#define AIE_UPDATES(result, name, arguments) \
  AIE_LOADS(result, name, arguments);        \
  result name##_screlease arguments;         \
  result name##_scacq_screl arguments

AIE_LOADS(uint64_t, hsa_queue_load_read_index, (const hsa_queue_t *queue));
AIE_LOADS(uint64_t, hsa_queue_load_write_index, (const hsa_queue_t *queue));
AIE_STORES(hsa_queue_store_write_index, (const hsa_queue_t *queue, uint64_t value));
AIE_UPDATES(uint64_t, hsa_queue_add_write_index, (const hsa_queue_t *queue, uint64_t value));
AIE_UPDATES(uint64_t, hsa_queue_cas_write_index,
            (const hsa_queue_t *queue, uint64_t expected, uint64_t value));

AIE_LOADS(hsa_signal_value_t, hsa_signal_load, (hsa_signal_t signal));
AIE_LOADS(hsa_signal_value_t, hsa_signal_wait,
          (hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t compare,
           uint64_t timeout, hsa_wait_state_t state));
AIE_STORES(hsa_signal_store, (hsa_signal_t signal, hsa_signal_value_t value));
AIE_STORES(hsa_signal_silent_store, (hsa_signal_t signal, hsa_signal_value_t value));
AIE_UPDATES(hsa_signal_value_t, hsa_signal_exchange,
            (hsa_signal_t signal, hsa_signal_value_t value));
AIE_UPDATES(hsa_signal_value_t, hsa_signal_cas,
            (hsa_signal_t signal, hsa_signal_value_t expected, hsa_signal_value_t value));
AIE_UPDATES(void, hsa_signal_add, (hsa_signal_t signal, hsa_signal_value_t value));
AIE_UPDATES(void, hsa_signal_subtract, (hsa_signal_t signal, hsa_signal_value_t value));
AIE_UPDATES(void, hsa_signal_and, (hsa_signal_t signal, hsa_signal_value_t value));
AIE_UPDATES(void, hsa_signal_or, (hsa_signal_t signal, hsa_signal_value_t value));
AIE_UPDATES(void, hsa_signal_xor, (hsa_signal_t signal, hsa_signal_value_t value));

#undef AIE_LOADS
#undef AIE_STORES
#undef AIE_UPDATES

#ifdef __cplusplus
}
#endif

#endif
