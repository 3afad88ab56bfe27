//! Trace packets, and after the first half of the input the stream that names their events.

#![no_main]

use aie_virtual::HardwareTrace;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (packets, stream) = input.split_at(input.len() / 8 * 4);
    match HardwareTrace::decode(packets) {
        Ok(mut trace) => {
            let _ = trace.name_events(stream);
            let mut spans = trace.units.iter().flat_map(|unit| unit.slots.iter().flatten());
            assert!(spans.all(|span| span.start < span.end));
        }
        Err(error) => aie_fuzz::assert_printable(error),
    }
});
