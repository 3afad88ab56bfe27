//! The virtual board, driven packet by packet through its two BARs.

mod bad_input;
mod cancel;
mod designs;
mod faults;
mod host;
mod monitor;
mod queues;
mod random;
mod stock;
mod transfers;
mod xaie;
