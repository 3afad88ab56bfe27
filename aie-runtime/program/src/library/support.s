// Integer division, memory, and the variables that Chess expects.

    .global __divsi3, __modsi3, __udivsi3, __umodsi3, __integer_divide, memset, memcpy, abort
    .global _ZN12me_primitive11control_satE, _ZN12me_primitive11control_rndE, ZERO
    .extern division_by_zero, aborted

__divsi3:
    xor $s, $a, $b
    set $e, 0
    j #magnitudes
__modsi3:
    mov $s, $a
    set $e, 1
magnitudes:
    set $k, 0
    sub $t, $k, $a
    lt $c, $a, $k
    pick $a, $t, $a
    sub $t, $k, $b
    lt $c, $b, $k
    pick $b, $t, $b
    j #__integer_divide
__udivsi3:
    set $s, 0
    set $e, 0
    j #__integer_divide
__umodsi3:
    set $s, 0
    set $e, 1

// Returns the quotient, or the remainder if $e is set, with the sign of $s.
__integer_divide:
    jz $b, #division_by_zero
    set $m, 0
    set $k, -31
    set $f, 8
integer_four_bits:
    .rept 4
    lshl $t, $a, $k
    add $m, $m, $m
    or $m, $m, $t
    add $a, $a, $a
    sub $t, $m, $b
    geu $c, $m, $b
    pick $m, $t, $m
    or $a, $a, $c
    .endr
    add $f, $f, #-1
    jnz $f, #integer_four_bits
    mov $c, $e
    pick $a, $m, $a
    sub $t, $f, $a
    lt $c, $s, $f
    pick r0, $t, $a
    ret lr

// These return a pointer in p0, so their pointers start at p1.
memset:
    mov p0, p1
    set $k, 0xFF
    and $i, $i, $k
    set $k, 0x01010101
    mul $i, $i, $k
    mov $m, p1
    set $k, 3
    set $f, 31
set_next:
    jz $j, #set_end
    and $t, $m, $k
    jnz $t, #set_byte
    ltu $t, $f, $j
    jz $t, #set_word
set_line:
    .rept 8
    st $i, [p1], #4
    .endr
    add $j, $j, #-32
    ltu $t, $f, $j
    jnz $t, #set_line
set_word:
    ltu $t, $k, $j
    jz $t, #set_tail
    st $i, [p1], #4
    add $j, $j, #-4
    j #set_word
set_tail:
    jz $j, #set_end
set_byte:
    st.s8 $i, [p1], #1
    add $m, $m, #1
    add $j, $j, #-1
    j #set_next
set_end:
    ret lr

memcpy:
    mov p0, p1
    mov $t, p1
    mov $u, p2
    or $t, $t, $u
    set $k, 3
    and $t, $t, $k
    jnz $t, #copy_byte
copy_word:
    ltu $t, $k, $i
    jz $t, #copy_byte
    lda $u, [p2], #4
    add $i, $i, #-4
    st $u, [p1], #4
    j #copy_word
copy_byte:
    jz $i, #copy_end
    lda.u8 $u, [p2], #1
    add $i, $i, #-1
    st.s8 $u, [p1], #1
    j #copy_byte
copy_end:
    ret lr

abort:
    j #aborted

// Chess keeps the modes of saturation and rounding here, and copies them into their registers.
    .bss
_ZN12me_primitive11control_satE:
    .word 0
    .bss
_ZN12me_primitive11control_rndE:
    .word 0

// The widest vector of zeros.
    .rodata
    .align 32
ZERO:
    .zero 128
