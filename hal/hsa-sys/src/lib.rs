//! The HSA runtime's C ABI.

#![no_std]
