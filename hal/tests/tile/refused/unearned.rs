use aie_hal::bus::Mmio;
use aie_hal::tile::{Descriptor, Slot, Ticket, Xcvc1902};
use aie_hal::txn::Recorder;
use aie_hal::{Bytes, DeviceAddr};

fn a_raw_address_in_safe_code(slot: Slot<'_, Xcvc1902, Mmio>) {
    let _ = slot.write_external(&Descriptor::external(DeviceAddr(0), Bytes(64)));
}

fn two_waits_for_one_token(recorder: &Recorder<&mut [u8]>, ticket: Ticket) {
    let _ = recorder.await_token(ticket);
    let _ = recorder.await_token(ticket);
}

fn main() {}
