// A 3 x 3 binomial blur of tiles that have a halo of one texel, for ever.
//
// The host defines TEXEL (its bytes), BITS (in a channel), WORDS and ROWS (of the result), PITCH
// (the bytes in an input row), MASK (in two parts) and ROUND. MASK picks every other channel of a
// word, which leaves each of those room for a sum of 16 parts.

    .extern input, output
    .equ INPUT_LOCK, 48             // an odd row sees its own locks from 48 up
    .equ OUTPUT_LOCK, 49

    mov.u20 r10, #MASK_LOW
    movt.s12 r10, #MASK_HIGH
    mov.u20 r11, #ROUND
tile:
    mov.s12 r0, #1
    acq #INPUT_LOCK, #1, r0         // full
    mov.s12 r0, #0
    acq #OUTPUT_LOCK, #1, r0        // empty
    mov.u20 p0, #input
    mov.u20 p1, #input + PITCH
    mov.u20 p2, #input + PITCH + PITCH
    mov.u20 p3, #output
    mov.s12 r15, #ROWS
row:
    mov.s12 r14, #WORDS
word:
    lda r1, [p0], #TEXEL            // r1 r2 r3
    lda r4, [p1], #TEXEL            // r4 r5 r6
    lda r7, [p2], #TEXEL            // r7 r8 r9
    lda r2, [p0], #TEXEL
    lda r5, [p1], #TEXEL
    lda r8, [p2], #TEXEL
    lda r3, [p0], #4 - TEXEL - TEXEL
    lda r6, [p1], #4 - TEXEL - TEXEL
    lda r9, [p2], #4 - TEXEL - TEXEL
    jal #weigh
    or r13, r12, r12                // the even channels

    mov.s12 r0, #-BITS              // a negative count shifts right
    lshl r1, r1, r0
    lshl r2, r2, r0
    lshl r3, r3, r0
    lshl r4, r4, r0
    lshl r5, r5, r0
    lshl r6, r6, r0
    lshl r7, r7, r0
    lshl r8, r8, r0
    lshl r9, r9, r0
    jal #weigh
    mov.s12 r0, #BITS
    lshl r12, r12, r0               // the odd ones
    or r13, r13, r12
    st r13, [p3], #4
    add r14, r14, #-1
    bnez r14, #word

    padda [p0], #TEXEL + TEXEL      // past the halo
    padda [p1], #TEXEL + TEXEL
    padda [p2], #TEXEL + TEXEL
    add r15, r15, #-1
    bnez r15, #row

    mov.s12 r0, #0
    rel #INPUT_LOCK, #1, r0
    mov.s12 r0, #1
    rel #OUTPUT_LOCK, #1, r0
    j #tile

// r12 = (4 x the centre + 2 x each side + each corner + 8) / 16, for the channels under MASK.
weigh:
    and r12, r5, r10
    add r12, r12, r12
    and r0, r2, r10
    add r12, r12, r0
    and r0, r4, r10
    add r12, r12, r0
    and r0, r6, r10
    add r12, r12, r0
    and r0, r8, r10
    add r12, r12, r0
    add r12, r12, r12
    and r0, r1, r10
    add r12, r12, r0
    and r0, r3, r10
    add r12, r12, r0
    and r0, r7, r10
    add r12, r12, r0
    and r0, r9, r10
    add r12, r12, r0
    add r12, r12, r11
    mov.s12 r0, #-4
    lshl r12, r12, r0
    and r12, r12, r10
    ret lr
