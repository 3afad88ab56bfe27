// IEEE 754 single precision, with subnormals, rounding to the nearest and ties to even.
// A shift by a negative count goes right. No count here is beyond 31.

    .global __subsf3, __addsf3, __mulsf3, __divsf3
    .global __floatsisf, __floatunsisf, __fixsfsi, __fixunssfsi
    .global __lesf2, __ltsf2, __eqsf2, __nesf2, __cmpsf2, __gesf2, __gtsf2, __unordsf2
    .global __float_round, __float_special, __float_compare

__subsf3:
    set $k, 0x80000000
    xor $b, $b, $k
__addsf3:
    set $k, 0x7FFFFFFF
    and $m, $a, $k
    and $n, $b, $k
    xor $u, $a, $b                  // negative if the signs differ
    ltu $c, $m, $n                  // the larger goes to $m, and gives the sign
    pick $a, $b, $a
    pick $t, $n, $m
    pick $n, $m, $n
    mov $m, $t
    xor $s, $a, $m
    set $k, 0x7F800000
    ltu $t, $m, $k
    jnz $t, #add_finite
    ltu $t, $k, $m
    jnz $t, #not_a_number
    set $k, 0x80000000
    ne $t, $u, $k
    jnz $t, #infinity
    j #not_a_number
add_finite:
    set $k, -23
    lshl $e, $m, $k
    lshl $f, $n, $k
    set $k, 23
    nez $t, $e                      // a subnormal has the exponent of the least normal
    sub $e, $e, $t
    lshl $t, $e, $k
    sub $m, $m, $t
    nez $t, $f
    sub $f, $f, $t
    lshl $t, $f, $k
    sub $n, $n, $t
    set $k, 6
    lshl $m, $m, $k
    lshl $n, $n, $k
    sub $f, $e, $f
    add $e, $e, #2
    set $k, 31
    ltu $c, $f, $k
    pick $f, $f, $k
    set $k, 0
    sub $t, $k, $f
    lshl $t, $n, $t
    lshl $f, $t, $f
    ne $f, $f, $n                   // whether anything was shifted out
    or $n, $t, $f
    sub $t, $k, $n
    lt $c, $u, $k
    pick $n, $t, $n
    add $m, $m, $n
    eqz $t, $m                      // a difference of zero is positive
    and $c, $c, $t
    pick $s, $k, $s
    j #__float_round

__mulsf3:
    xor $s, $a, $b
    set $k, 0x7FFFFFFF
    and $m, $a, $k
    and $n, $b, $k
    xor $s, $s, $m
    xor $s, $s, $n
    set $k, 0x7F800000
    ltu $t, $k, $m
    ltu $u, $k, $n
    or $t, $t, $u
    jnz $t, #not_a_number
    eq $t, $k, $m
    eq $u, $k, $n
    or $t, $t, $u
    eqz $u, $m
    eqz $f, $n
    or $u, $u, $f
    set $a, 0
    j #__float_special

__divsf3:
    xor $s, $a, $b
    set $k, 0x7FFFFFFF
    and $m, $a, $k
    and $n, $b, $k
    xor $s, $s, $m
    xor $s, $s, $n
    set $k, 0x7F800000
    ltu $t, $k, $m
    ltu $u, $k, $n
    or $t, $t, $u
    jnz $t, #not_a_number
    eq $t, $k, $m
    eqz $u, $n
    or $t, $t, $u
    eq $u, $k, $n
    eqz $f, $m
    or $u, $u, $f
    set $a, 1

// $t and $u say whether an operand makes the result infinite, and whether one makes it zero.
// If neither does, this multiplies $m by $n, or divides if $a is set.
__float_special:
    and $f, $t, $u
    jnz $f, #not_a_number
    jnz $t, #infinity
    jnz $u, #zero
    set $k, -23
    lshl $e, $m, $k
    lshl $f, $n, $k
    set $k, 23
    nez $t, $e
    sub $e, $e, $t
    lshl $t, $e, $k
    sub $m, $m, $t
    nez $t, $f
    sub $f, $f, $t
    lshl $t, $f, $k
    sub $n, $n, $t
    set $k, 0x800000
normalise:
    ltu $t, $m, $k
    lshl $m, $m, $t
    sub $e, $e, $t
    ltu $u, $n, $k
    lshl $n, $n, $u
    sub $f, $f, $u
    or $t, $t, $u
    jnz $t, #normalise
    jnz $a, #divide
    add $e, $e, $f
    set $k, -124
    add $e, $e, $k
    set $k, 0xFFF                   // by halves of 12 bits
    and $a, $m, $k
    and $b, $n, $k
    set $f, -12
    lshl $m, $m, $f
    lshl $n, $n, $f
    mul $t, $a, $b
    mul $a, $a, $n
    mul $b, $b, $m
    mul $m, $m, $n
    and $u, $t, $k
    lshl $t, $t, $f
    add $t, $t, $a
    add $t, $t, $b
    set $k, 31
    and $k, $t, $k
    or $u, $u, $k
    nez $u, $u
    set $k, -5
    lshl $t, $t, $k
    set $k, 7
    lshl $m, $m, $k
    add $m, $m, $t
    or $m, $m, $u
    j #__float_round
divide:
    sub $e, $e, $f
    set $k, 129
    add $e, $e, $k
    set $a, 0
    set $f, 7
divide_four_bits:
    .rept 4
    sub $t, $m, $n
    geu $c, $m, $n
    pick $m, $t, $m
    add $a, $a, $a
    add $a, $a, $c
    add $m, $m, $m
    .endr
    add $f, $f, #-1
    jnz $f, #divide_four_bits
    nez $m, $m
    add $m, $m, $a
    add $m, $m, $a

// Returns $m times 2 to the power of $e - 157, with the sign bit $s. $m has at most 31 bits, and
// its lowest is set if anything below it was lost.
__float_round:
    jz $m, #zero
    set $k, 0x800000
    set $u, 8
shift_a_byte:
    ltu $c, $m, $k
    mul $t, $c, $u
    lshl $m, $m, $t
    sub $e, $e, $t
    ltu $t, $m, $k
    jnz $t, #shift_a_byte
    set $k, 0x8000000
    ltu $t, $m, $k
    add $t, $t, $t
    add $t, $t, $t
    lshl $m, $m, $t
    sub $e, $e, $t
    set $k, 0x20000000
    ltu $t, $m, $k
    add $t, $t, $t
    lshl $m, $m, $t
    sub $e, $e, $t
    add $k, $k, $k
    ltu $t, $m, $k
    lshl $m, $m, $t
    sub $e, $e, $t
    set $k, 254
    lt $t, $k, $e
    jnz $t, #infinity
    add $e, $e, #-1
    set $u, 0
    lt $c, $e, $u                   // a subnormal loses more bits
    pick $f, $e, $u
    pick $e, $u, $e
    set $k, -31
    lt $c, $f, $k
    pick $f, $k, $f
    lshl $t, $m, $f
    sub $f, $u, $f
    lshl $f, $t, $f
    ne $f, $f, $m
    or $m, $t, $f
    set $k, -7
    lshl $t, $m, $k
    set $u, 1
    and $t, $t, $u
    add $m, $m, $t
    add $m, $m, #63
    lshl $m, $m, $k
    set $k, 23
    lshl $e, $e, $k
    add $m, $m, $e                  // the leading bit adds one to the exponent
    or r0, $m, $s
    ret lr
not_a_number:
    set r0, 0x7FC00000
    ret lr
infinity:
    set $k, 0x7F800000
    or $s, $s, $k
zero:
    mov r0, $s
    ret lr

__floatsisf:
    set $k, 0x80000000
    and $s, $a, $k
    set $k, 0
    sub $t, $k, $a
    lt $c, $a, $k
    pick $a, $t, $a
    j #convert
__floatunsisf:
    set $s, 0
convert:
    set $k, -31
    lshl $t, $a, $k
    and $u, $a, $t
    set $k, 0
    sub $k, $k, $t
    lshl $m, $a, $k
    or $m, $m, $u
    set $e, 157
    add $e, $e, $t
    j #__float_round

// Values out of range give the nearest integer that there is.
__fixsfsi:
    set $k, 0
    lt $s, $a, $k
    set $n, 0x7FFFFFFF
    and $a, $a, $n
    add $n, $n, $s
    set $f, 158
    j #truncate
__fixunssfsi:
    set $s, 0
    lt $c, $a, $s
    pick $a, $s, $a
    set $n, -1
    set $f, 159
truncate:
    set $k, -23
    lshl $e, $a, $k
    set $k, 0x7FFFFF
    and $m, $a, $k
    add $k, $k, #1
    or $m, $m, $k
    set $k, 126
    lt $c, $e, $k
    pick $t, $k, $e
    lt $c, $t, $f
    pick $t, $t, $f
    set $k, -150
    add $t, $t, $k
    lshl $m, $m, $t
    set $k, 0
    sub $t, $k, $m
    mov $c, $s
    pick $m, $t, $m
    lt $c, $e, $f
    pick r0, $m, $n
    ret lr

// These give -1, 0 or 1, and for a NaN whichever makes their test false.
__lesf2:
__ltsf2:
__eqsf2:
__nesf2:
__cmpsf2:
    set $f, 1
    j #__float_compare
__gesf2:
__gtsf2:
    set $f, -1
__float_compare:
    set $k, 0x7FFFFFFF
    and $m, $a, $k
    and $n, $b, $k
    set $k, 0x7F800000
    ltu $e, $k, $m
    ltu $t, $k, $n
    or $e, $e, $t
    set $k, 0
    sub $t, $k, $m
    lt $c, $a, $k
    pick $m, $t, $m
    sub $t, $k, $n
    lt $c, $b, $k
    pick $n, $t, $n
    lt $t, $n, $m
    lt $u, $m, $n
    sub $t, $t, $u
    mov $c, $e
    pick r0, $f, $t
    ret lr

__unordsf2:
    set $k, 0x7FFFFFFF
    and $m, $a, $k
    and $n, $b, $k
    set $k, 0x7F800000
    ltu $t, $k, $m
    ltu $u, $k, $n
    or r0, $t, $u
    ret lr
