//! Relay mode: the ring lies in board memory, and a host thread stands in for the kernel.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::mem::View;
use aie_hal::storage::{Outcome, Request, RingLayout, Submission};
use aie_hal::{Bytes, HostAddr};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::Started;
use super::attendant::Pace;
use super::session::{Server, within};
use crate::memory::{Allocation, Scratch};
use crate::sync::Mutex;
use crate::{Buffer, Device, Result, file_limit};

/// Tickets start just short of their wrap, so that it is met at once and not after hours.
const FIRST_TICKET: u32 = u32::MAX - 20;

/// After the layout come the three tickets, then the entries.
const TICKETS: usize = 128;
const SUBMISSIONS: usize = 192;

/// Data moves in pieces this large. System calls cannot be aimed at a BAR, so it may have to pass
/// through host memory.
const BOUNCE: usize = 1 << 20;

/// A file opened with `O_DIRECT` takes only aligned memory, which the payload is in direct mode.
const PAGE: usize = 4096;

/// Completions are published this many at a time, since each publication waits for all stores.
const GROUP: usize = 32;

/// The low bits of a sort key, which hold the entry's place in the ring.
const ORDER_BITS: u32 = super::MAX_RING.ilog2();

struct Relay {
    /// The layout and the ring.
    memory: Scratch<u8>,
    payload: Arc<Scratch<u8>>,
    files: Arc<[File]>,
    entries: u32,
    state: Mutex<State>,
}

struct State {
    /// The next submission to take, and the next completion to post.
    ticket: u32,
    bounce: Vec<u8>,
}

pub(super) fn start(
    device: &Device,
    files: Arc<[File]>,
    payload: usize,
    entries: u32,
) -> Result<Started> {
    let payload = Arc::new(device.scheduler().scratch::<u8>(payload, Bytes(PAGE as u64))?);
    payload.view().fill(0);
    let completions = SUBMISSIONS + entries as usize * size_of::<Submission>();
    let size = completions + entries as usize * RingLayout::COMPLETION_BYTES;
    let memory = device.scheduler().scratch::<u8>(size, Bytes(64))?;
    let at = |offset: usize| memory.host_address().0 + offset as u64;
    let layout = RingLayout {
        owner: 0,
        submissions: at(SUBMISSIONS),
        submission_tail: at(TICKETS),
        completions: at(completions),
        completion_head: at(TICKETS + 4),
        completion_tail: at(TICKETS + 8),
        payload: payload.host_address().0,
        payload_size: payload.len() as u64,
        submission_entries: entries,
        completion_entries: entries,
    };
    memory.write(0, layout.as_bytes())?;
    memory.write(TICKETS, [FIRST_TICKET; 3].as_bytes())?;

    let state = Mutex::new(State {
        ticket: FIRST_TICKET,
        bounce: vec![0; PAGE + BOUNCE.min(payload.len())],
    });
    let buffer = Buffer::over(device, Allocation::new(Box::new(payload.clone())));
    Ok((Arc::new(Relay { memory, payload, files, entries, state }), buffer))
}

impl Server for Relay {
    fn address(&self) -> HostAddr {
        self.memory.host_address()
    }

    fn find(&self, address: HostAddr, len: Bytes) -> Option<View<'_>> {
        within(self.memory.view(), address, len)
    }

    fn attend(&self) -> bool {
        let Ok(ring) = self.ring() else { return false };
        let State { ticket, bounce } = &mut *self.state.lock();
        let waiting = ring.submission_tail().wrapping_sub(*ticket);
        // No device can be further ahead than the ring is long.
        if waiting == 0 || waiting > self.entries {
            return false;
        }
        let (skew, len) = (bounce.as_ptr().addr().wrapping_neg() % PAGE, bounce.len() - PAGE);
        let bounce = &mut bounce[skew..][..len];
        let entries: Vec<_> =
            (0..waiting).map(|n| ring.submission(ticket.wrapping_add(n))).collect();
        // One call at a time gets no help from the disk's scheduler, so go in file order. That
        // holds within each file, and sorting plain numbers costs least.
        let key = |(n, entry): (usize, &Submission)| {
            (entry.offset / PAGE as u64) << ORDER_BITS | n as u64
        };
        let mut order: Vec<u64> = entries.iter().enumerate().map(key).collect();
        order.sort_unstable();
        for group in order.chunks(GROUP) {
            let ends = group.iter().map(|key| {
                let entry = &entries[*key as usize % (1 << ORDER_BITS)];
                let outcome = match self.carry_out(entry, bounce) {
                    Ok(bytes) => Outcome(bytes as i32),
                    Err(error) => {
                        Outcome::error(error.raw_os_error().unwrap_or(Errno::IO.raw_os_error()))
                    }
                };
                (entry.user_data, outcome)
            });
            *ticket = ring.complete_all(*ticket, ends);
        }
        true
    }

    fn pace(&self) -> Pace {
        Duration::from_micros(20)..=Duration::from_millis(2)
    }
}

impl Relay {
    /// Refuses what the restricted kernel ring would, with the same error numbers.
    fn carry_out(&self, entry: &Submission, bounce: &mut [u8]) -> io::Result<usize> {
        let operation = u32::from(entry.opcode);
        if !matches!(operation, Request::READ | Request::WRITE)
            || entry.flags != Submission::FIXED_FILE
        {
            return Err(Errno::ACCESS.into());
        }
        let file = self.files.get(entry.file as usize).ok_or(Errno::BADF)?;
        let memory =
            within(self.payload.view(), HostAddr(entry.address), Bytes(entry.length.into()));
        let memory = memory.ok_or(Errno::FAULT)?;

        let mut done = 0;
        loop {
            let len = bounce.len().min(memory.len() - done);
            let (piece, offset) = (&mut bounce[..len], entry.offset.saturating_add(done as u64));
            let place = memory.slice(done, len).map_err(io::Error::other)?;
            let moved = if operation == Request::READ {
                read(file, offset, place, piece)
            } else {
                place.read(0, piece).map_err(io::Error::other)?;
                file_limit::write_at(file, piece, offset)
            };
            match moved {
                Ok(moved) if moved == len && done + len < memory.len() => done += len,
                Ok(moved) => return Ok(done + moved),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // As in the kernel, an error after some bytes shows as a short count.
                Err(_) if done > 0 => return Ok(done),
                Err(error) => return Err(error),
            }
        }
    }
}

/// Reads into `target`: straight if that is ordinary memory, and else through `bounce`.
fn read(file: &File, offset: u64, target: View<'_>, bounce: &mut [u8]) -> io::Result<usize> {
    if let Some(offset) = libc::off_t::try_from(offset).ok().filter(|_| target.is_ram()) {
        let start = std::ptr::with_exposed_provenance_mut(target.address().0 as usize);
        #[expect(unsafe_code)]
        // SAFETY: the kernel writes at most the view's bytes, which are writable. No reference
        // covers them, and a view expects other parties to change them.
        let moved = unsafe { libc::pread(file.as_raw_fd(), start, target.len(), offset) };
        match usize::try_from(moved).map_err(|_| io::Error::last_os_error()) {
            // Direct I/O cannot pin some drivers' mappings.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::FAULT) => {}
            outcome => return outcome,
        }
    }
    let moved = file.read_at(bounce, offset)?;
    target.write(0, &bounce[..moved]).map(|()| moved).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_read_leaves_the_rest_alone_in_either_kind_of_memory() {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(b"abcde", 0).unwrap();
        for is_ram in [true, false] {
            let mut memory = [b'-'; 8];
            #[expect(unsafe_code)]
            let target = match is_ram {
                true => View::from_mut(&mut memory),
                // SAFETY: only this thread uses the bytes, and only through the view while it lives.
                false => unsafe { View::device(std::ptr::NonNull::from(&mut memory).cast(), 8) },
            };
            let mut bounce = [0; 6];
            assert_eq!(read(&file, 2, target.slice(1, 6).unwrap(), &mut bounce).unwrap(), 3);
            assert_eq!((&memory, bounce == [0; 6]), (b"-cde----", is_ram));
        }
    }
}
