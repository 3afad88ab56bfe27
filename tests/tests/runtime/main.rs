//! The host runtime on virtual boards, in this process and served by another.

mod buffers;
mod cli;
mod damage;
mod debugging;
mod diagnosis;
mod dispatch;
mod examples;
mod faults;
mod harness;
mod hazards;
mod jobs;
mod npu;
mod ordering;
mod packets;
mod parameters;
mod prepared;
mod probes;
mod progress;
mod recovery;
mod refusals;
mod served;
mod silence;
mod sparta;
mod threads;

use aie_tests::{LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares};
