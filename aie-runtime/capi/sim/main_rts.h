/* The functions of AMD's simulator that aie-rt and mlir-aie's test library call. aie-rt includes
 * this file when it is built with -D__AIESIM__. ess.c defines them. */
#ifndef AIE_MAIN_RTS_H
#define AIE_MAIN_RTS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void ess_Write32(uint64_t address, uint32_t value);
uint32_t ess_Read32(uint64_t address);
void ess_NpiWrite32(uint64_t address, uint32_t value);
uint32_t ess_NpiRead32(uint64_t address);
/* Hints for a debugger, which change nothing. */
void ess_WriteCmd(uint8_t command, uint8_t col, uint8_t row, uint32_t first, uint32_t second,
                  const char *text);

/* The memory that shim DMA reaches from address 0. */
void ess_WriteGM(uint64_t address, const void *data, uint64_t size);
void ess_ReadGM(uint64_t address, void *data, uint64_t size);

#ifdef __cplusplus
}
#endif

#endif
