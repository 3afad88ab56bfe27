/* The VCK5000's images are laid out as any Versal's. */

INCLUDE versal.x
