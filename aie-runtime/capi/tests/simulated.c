/* A host for AMD's simulator: the shim of column 7 copies memory from address 0. It leaves the
 * array and the memory dirty, and expects to find them clean. */
#include <stdio.h>
#include <string.h>

#include "main_rts.h"

#define SHIM (0x20000000000ull + (7ull << 23))
#define TILE (SHIM + (1ull << 18))
#define WORDS 1000
#define EXPECT(fact) if (!(fact)) return printf("not so: %s\n", #fact), 1

static void push(uint64_t descriptor, uint64_t channel, uint32_t address) {
    ess_Write32(SHIM + 0x1D000 + 0x14 * descriptor, address);
    ess_Write32(SHIM + 0x1D004 + 0x14 * descriptor, WORDS);
    ess_Write32(SHIM + 0x1D008 + 0x14 * descriptor, 1);
    ess_Write32(SHIM + channel + 4, (uint32_t)descriptor);
    ess_Write32(SHIM + channel, 1);
}

int main(void) {
    static unsigned char sent[4 * WORDS], received[4 * WORDS], zeros[4 * WORDS];
    ess_ReadGM(0x2000, received, sizeof received);
    EXPECT(memcmp(received, zeros, sizeof zeros) == 0);
    EXPECT(ess_Read32(TILE) == 0);
    ess_Write32(TILE, 7);
    EXPECT(ess_Read32(TILE + 0x1E060) == 1); /* acquires lock 0, for good */

    for (size_t n = 0; n < sizeof sent; n++) sent[n] = (unsigned char)(n * n + n / 256 + 1);
    ess_WriteGM(5, sent + 5, sizeof sent - 5);
    ess_WriteGM(0, sent, 5);
    ess_Write32(SHIM + 0x1F000, 1 << 10); /* the DMA feeds south 3 */
    ess_Write32(SHIM + 0x1F004, 1 << 4);  /* and takes south 2 */
    ess_Write32(SHIM + 0x3F014, 0x80000006);
    ess_Write32(SHIM + 0x3F118, 0x80000000);
    push(0, 0x1D140, 0x2000);
    push(1, 0x1D150, 0);
    ess_ReadGM(0x2003, received + 3, sizeof received - 3);
    ess_ReadGM(0x2000, received, 3);
    EXPECT(memcmp(received, sent, sizeof sent) == 0);
    puts("passed");
    return 0;
}
