/* A host in the style of the vendor's: it writes packets straight into the ring, header first and
 * with junk in unused fields, and reads replies from the slot. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <hsa/hsa.h>
#include <hsa/hsa_ext_aie.h>
#include <hsa/hsa_ext_amd.h>

#define EXPECT(actual, expected)                                                        \
  do {                                                                                  \
    unsigned long long seen = (unsigned long long)(actual);                             \
    if (seen != (unsigned long long)(expected)) {                                       \
      fprintf(stderr, "line %d: %s is %#llx, not %s\n", __LINE__, #actual, seen, #expected); \
      exit(1);                                                                          \
    }                                                                                   \
  } while (0)
#define OK(call) EXPECT(call, HSA_STATUS_SUCCESS)

enum { READ = 0x51, WRITE = 0x52, TRANSLATE = 0x54, ND_MEMCPY = 0x103, WORDS = 1000 };
static const uint32_t SHIM = 2 << 23, TILE = 2 << 23 | 1 << 18, ENABLE = 1u << 31;
static const uint64_t PATIENCE = 30000000000;

static hsa_agent_t agent;
static hsa_amd_memory_pool_t pool;
static hsa_queue_t *queue;
static hsa_status_t last_error;

static hsa_status_t find_agent(hsa_agent_t candidate, void *data) {
  hsa_device_type_t type;
  OK(hsa_agent_get_info(candidate, HSA_AGENT_INFO_DEVICE, &type));
  *(hsa_agent_t *)data = candidate;
  return type == HSA_DEVICE_TYPE_AIE ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static hsa_status_t find_pool(hsa_amd_memory_pool_t candidate, void *data) {
  hsa_amd_segment_t segment;
  OK(hsa_amd_memory_pool_get_info(candidate, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
  if (segment == HSA_AMD_SEGMENT_GLOBAL) *(hsa_amd_memory_pool_t *)data = candidate;
  return HSA_STATUS_SUCCESS;
}

static void note_error(hsa_status_t status, hsa_queue_t *source, void *data) {
  EXPECT(source == queue, 1);
  *(hsa_status_t *)data = status;
}

static hsa_status_t create_queue(hsa_queue_t **created) {
  return hsa_queue_create(agent, 64, HSA_QUEUE_TYPE_SINGLE, note_error, &last_error, 0, 0, created);
}

static void start(void) {
  OK(hsa_init());
  EXPECT(hsa_iterate_agents(find_agent, &agent), HSA_STATUS_INFO_BREAK);
  OK(hsa_amd_agent_iterate_memory_pools(agent, find_pool, &pool));
  OK(create_queue(&queue));
}

typedef volatile hsa_agent_dispatch_packet_t *slot_t;

static slot_t submit(uint16_t function, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                     uint64_t completion) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) {}
  slot_t slot = (slot_t)queue->base_address + index % queue->size;
  slot->header = HSA_PACKET_TYPE_AGENT_DISPATCH << HSA_PACKET_HEADER_TYPE;
  slot->type = function;
  slot->reserved0 = 0xDEADBEEF;
  slot->reserved2 = UINT64_MAX;
  slot->arg[0] = a, slot->arg[1] = b, slot->arg[2] = c, slot->arg[3] = d;
  slot->completion_signal.handle = completion;
  hsa_signal_store_screlease(queue->doorbell_signal, (hsa_signal_value_t)index);
  return slot;
}

static uint32_t await(hsa_signal_t signal) {
  uint32_t status;
  EXPECT(hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, PATIENCE,
                                   HSA_WAIT_STATE_BLOCKED), 0);
  OK(hsa_aie_signal_status(signal, &status));
  return status;
}

static uint64_t translate(hsa_signal_t signal, const void *address) {
  hsa_signal_store_relaxed(signal, 1);
  slot_t slot = submit(TRANSLATE, (uintptr_t)address, 0, 0, 0, signal.handle);
  EXPECT(await(signal), 0);
  return (uintptr_t)slot->return_address;
}

static uint32_t access_register(uint16_t function, uint32_t address, uint32_t value) {
  slot_t slot = submit(function, address, value, 0, 0, 1);
  while (slot->completion_signal.handle != 0) {}
  slot->header = HSA_PACKET_TYPE_INVALID;
  return (uint32_t)slot->arg[2];
}

static void poke(uint32_t address, uint32_t value) { access_register(WRITE, address, value); }

static void connect(uint32_t master, uint32_t slave, uint32_t slave_number) {
  poke(master, ENABLE | slave_number);
  poke(slave, ENABLE);
}

/* Up from the shim into the memory of the tile above, and down again, on translated addresses. */
static void move_data(void) {
  uint32_t *buffers[2];
  hsa_signal_t signal;
  OK(hsa_amd_signal_create_on_agent(1, 0, NULL, &agent, 0, &signal));
  for (int n = 0; n < 2; n++) OK(hsa_amd_memory_pool_allocate(pool, 4 * WORDS, 0, (void **)&buffers[n]));
  for (int n = 0; n < WORDS; n++) buffers[0][n] = 0, buffers[1][n] = (uint32_t)rand();

  poke(SHIM + 0x1F000, 1 << 10);
  poke(SHIM + 0x1F004, 1 << 4);
  connect(SHIM + 0x3F034, SHIM + 0x3F118, 6);
  connect(TILE + 0x3F008, TILE + 0x3F11C, 7);
  connect(TILE + 0x3F01C, TILE + 0x3F108, 2);
  connect(SHIM + 0x3F014, SHIM + 0x3F13C, 15);
  /* 0 is S2MM and 1 is MM2S, in the tile as in the shim. */
  for (uint32_t n = 0; n < 2; n++) {
    uint32_t in_tile = TILE + 0x1D000 + 0x20 * n, in_shim = SHIM + 0x1D000 + 0x14 * n;
    poke(in_tile, 0x2D << 16 | n << 17 | (1 - n) << 20);
    poke(in_tile + 8, 0x00FF0001);
    poke(in_tile + 12, 0xFFFF0100);
    poke(in_tile + 24, ENABLE | (WORDS - 1));
    poke(TILE + 0x1DE00 + 0x10 * n, 1);
    poke(TILE + 0x1DE04 + 0x10 * n, n);

    uint64_t address = translate(signal, buffers[n]);
    EXPECT(address >> 33, 4);
    EXPECT(translate(signal, buffers[n] + 7), address + 28);
    poke(in_shim, (uint32_t)address);
    poke(in_shim + 4, WORDS);
    poke(in_shim + 8, (uint32_t)(address >> 32) << 16 | 1);
    poke(SHIM + 0x1D140 + 0x10 * n, 1);
    poke(SHIM + 0x1D144 + 0x10 * n, n);
  }
  for (int polls = 0; access_register(READ, SHIM + 0x1D160, 0) & 0x1C3; polls++) {
    EXPECT(polls < 10000, 1);
  }
  EXPECT(memcmp(buffers[0], buffers[1], 4 * WORDS), 0);
  EXPECT(access_register(READ, TILE + 8, 0), buffers[1][2]);

  for (int n = 0; n < 2; n++) OK(hsa_amd_memory_pool_free(buffers[n]));
  EXPECT(hsa_amd_memory_pool_free(buffers[0]), HSA_STATUS_ERROR_INVALID_ALLOCATION);
  OK(hsa_signal_destroy(signal));
}

static void misuse_handles(void) {
  hsa_agent_t nobody = {0};
  hsa_amd_memory_pool_t nowhere = {0};
  hsa_signal_t signal, null = {0};
  hsa_queue_t *other;
  void *memory = &signal;
  const char *text;
  char name[64];

  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name));
  EXPECT(strcmp(name, "aie1"), 0);
  EXPECT(hsa_agent_get_info(nobody, HSA_AGENT_INFO_NAME, name), HSA_STATUS_ERROR_INVALID_AGENT);
  EXPECT(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, NULL), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_iterate_agents(NULL, NULL), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_amd_memory_pool_allocate(nowhere, 1, 0, &memory), HSA_STATUS_ERROR_INVALID_MEMORY_POOL);
  EXPECT(memory == NULL, 1);
  EXPECT(hsa_amd_memory_pool_allocate(pool, 0, 0, &memory), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_amd_memory_pool_allocate(pool, SIZE_MAX, 0, &memory), HSA_STATUS_ERROR_INVALID_ALLOCATION);
  EXPECT(hsa_amd_memory_pool_allocate(pool, 8ull << 30, 0, &memory), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
  EXPECT(hsa_amd_signal_create_on_agent(1, 0, NULL, NULL, 0, &signal), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_queue_create(agent, 3, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &other),
         HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_queue_destroy(NULL), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_queue_destroy((hsa_queue_t *)8), HSA_STATUS_ERROR_INVALID_QUEUE);
  EXPECT(hsa_signal_destroy(null), HSA_STATUS_ERROR_INVALID_ARGUMENT);
  EXPECT(hsa_signal_destroy(queue->doorbell_signal), HSA_STATUS_ERROR_INVALID_SIGNAL);
  OK(hsa_status_string(HSA_STATUS_ERROR_INVALID_QUEUE, &text));
  EXPECT(strstr(text, "no such queue") != NULL, 1);

  OK(hsa_signal_create(12, 0, NULL, &signal));
  hsa_signal_add_relaxed(signal, 3);
  hsa_signal_subtract_screlease(signal, 1);
  hsa_signal_and_scacquire(signal, 7);
  hsa_signal_or_scacq_screl(signal, 10);
  hsa_signal_xor_relaxed(signal, 3);
  EXPECT(hsa_signal_cas_relaxed(signal, 1, 2), 13);
  EXPECT(hsa_signal_cas_relaxed(signal, 13, 2), 13);
  EXPECT(hsa_signal_exchange_relaxed(signal, 5), 2);
  EXPECT(hsa_signal_wait_relaxed(signal, HSA_SIGNAL_CONDITION_LT, 5, 1000000, HSA_WAIT_STATE_ACTIVE), 5);
  EXPECT(hsa_signal_wait_relaxed(signal, HSA_SIGNAL_CONDITION_GTE, 5, UINT64_MAX, HSA_WAIT_STATE_ACTIVE), 5);
  OK(hsa_signal_destroy(signal));
  EXPECT(hsa_signal_destroy(signal), HSA_STATUS_ERROR_INVALID_SIGNAL);
  hsa_signal_store_relaxed(signal, 9);
  EXPECT(hsa_signal_load_relaxed(signal), 0);
}

/* Needs our firmware. */
static void fail_and_recover(void) {
  enum { BAD_ADDRESS = 3, CANCELLED = 11 };
  hsa_signal_t signal;
  hsa_queue_t *others[8], *old = queue;
  uint32_t most;
  void *memory;
  OK(hsa_signal_create(1, 0, NULL, &signal));
  OK(hsa_amd_memory_pool_allocate(pool, 64, 0, &memory));

  submit(TRANSLATE, 8, 0, 0, 0, signal.handle);
  EXPECT(await(signal), BAD_ADDRESS);
  EXPECT(last_error, HSA_STATUS_ERROR_INVALID_ARGUMENT);
  translate(signal, memory);

  hsa_signal_store_relaxed(signal, 1);
  submit(ND_MEMCPY, 6ull << 32 | 2 << 16, (uintptr_t)memory, 1ull << 32 | 64, 1ull << 32 | 1, signal.handle);
  hsa_signal_store_relaxed(queue->doorbell_signal, INT64_MAX);
  OK(hsa_queue_destroy(queue));
  EXPECT(await(signal), CANCELLED);

  OK(create_queue(&queue));
  EXPECT(hsa_queue_destroy(old), HSA_STATUS_ERROR_INVALID_QUEUE);
  translate(signal, memory);
  OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_QUEUES_MAX, &most));
  EXPECT(most, 5);
  for (uint32_t n = 1; n < most; n++) OK(create_queue(&others[n]));
  EXPECT(create_queue(&others[0]), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
}

int main(int argc, char **argv) {
  EXPECT(hsa_iterate_agents(find_agent, &agent), HSA_STATUS_ERROR_NOT_INITIALIZED);
  for (int round = 0; round < 2; round++) {
    start();
    OK(hsa_init());
    OK(hsa_shut_down());
    move_data();
    misuse_handles();
    if (argc < 2 || strcmp(argv[1], "stock") != 0) fail_and_recover();
    OK(hsa_shut_down());
    EXPECT(hsa_queue_destroy(queue), HSA_STATUS_ERROR_NOT_INITIALIZED);
  }
  EXPECT(hsa_shut_down(), HSA_STATUS_ERROR_NOT_INITIALIZED);
  puts("passed");
  return 0;
}
