/* The image in low DDR. Parts that differ in their access rights start on a page of their own. */

ENTRY(_start)

/* Leaving the first 2 MiB unmapped makes a null pointer fault. */
MEMORY { image : ORIGIN = 0x200000, LENGTH = 2M }

SECTIONS
{
    .text : {
        __text = .;
        KEEP(*(.text.vectors))
        *(.text .text.*)
    } > image

    .rodata : ALIGN(4K) {
        __rodata = .;
        *(.rodata .rodata.* .got)
    } > image

    .note.gnu.build-id : ALIGN(8) {
        __build_note = .;
        KEEP(*(.note.gnu.build-id))
        __build_note_end = .;
    } > image

    .data : ALIGN(4K) {
        __data = .;
        *(.data .data.*)
    } > image

    .bss (NOLOAD) : ALIGN(16) {
        __bss = .;
        *(.bss .bss.* COMMON)
        . = ALIGN(4K);
        __bss_end = .;
    } > image

    /* The unmapped page below the stack turns an overflow into a fault. */
    .stack (NOLOAD) : {
        . += 4K;
        __stack = .;
        . += 256K;
        __stack_end = .;
    } > image

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

INCLUDE defmt.x
