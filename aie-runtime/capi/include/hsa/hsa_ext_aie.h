/* What this library adds. It also goes with ROCm's own headers, which lack the AIE items. */

#ifndef AIE_HSA_EXT_AIE_H
#define AIE_HSA_EXT_AIE_H

#include <hsa/hsa.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The AIE agent's answer to HSA_AGENT_INFO_DEVICE. */
#define HSA_AIE_DEVICE_TYPE 3

hsa_status_t hsa_amd_signal_create_on_agent(hsa_signal_value_t initial, uint32_t consumer_count,
                                            const hsa_agent_t *consumers, const hsa_agent_t *owner,
                                            uint64_t attributes, hsa_signal_t *signal);

/* The first failure among the packets that completed `signal`, as a status code of the wire
 * protocol, or 0. Raising the signal from 0 clears it. The vendor's firmware reports none.
 * Returns HSA_STATUS_ERROR_FATAL if the board is gone. */
hsa_status_t hsa_aie_signal_status(hsa_signal_t signal, uint32_t *status);

#ifdef __cplusplus
}
#endif

#endif
