//! The device's side of the vfio-user protocol, as far as QEMU uses it.

use std::io::{IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::function::{Function, VECTORS};
use super::{number, to_bytes, to_words};

const VERSION: u64 = 1;
const DMA_MAP: u64 = 2;
const DMA_UNMAP: u64 = 3;
const DEVICE_INFO: u64 = 4;
const REGION_INFO: u64 = 5;
const IRQ_INFO: u64 = 7;
const SET_IRQS: u64 = 8;
const READ: u64 = 9;
const WRITE: u64 = 10;
const RESET: u64 = 13;

const HEADER: usize = 16;
const IS_REPLY: u32 = 1;
const NO_REPLY: u64 = 0x10;
const MSI_X: u32 = 2;
const WITH_EVENTFDS: u32 = 4;

pub(super) struct Connection {
    socket: UnixStream,
    /// The eventfd of each MSI-X vector.
    vectors: [Option<OwnedFd>; VECTORS],
}

impl Connection {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket, vectors: [const { None }; VECTORS] }
    }

    pub(super) fn has_request(&self) -> Result<bool> {
        Ok(poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&Timespec::default()))? > 0)
    }

    /// Waits for a request and answers it. `false` once QEMU has gone.
    pub(super) fn serve(&mut self, function: &mut Function<'_>) -> Result<bool> {
        let mut header = [0; HEADER];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(VECTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut buffers = [IoSliceMut::new(&mut header)];
        let received = recvmsg(&self.socket, &mut buffers, &mut control, RecvFlags::WAITALL);
        if !received.is_ok_and(|received| received.bytes == HEADER) {
            return Ok(false);
        }
        let mut files = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(more) = message {
                files.extend(more);
            }
        }
        let mut request = vec![0; (number(&header[4..8]) as usize).saturating_sub(HEADER)];
        self.socket.read_exact(&mut request)?;

        let reply = self.answer(number(&header[2..4]), &request, files, function)?;
        let fields = to_bytes(&[(HEADER + reply.len()) as u32, IS_REPLY, 0]);
        Ok(number(&header[8..12]) & NO_REPLY != 0
            || self.socket.write_all(&[&header[..4], &fields, &reply].concat()).is_ok())
    }

    fn answer(
        &mut self,
        command: u64,
        request: &[u8],
        files: Vec<OwnedFd>,
        function: &mut Function<'_>,
    ) -> Result<Vec<u8>> {
        Ok(match (command, &to_words(request)[..]) {
            (VERSION, [_, ..]) => {
                [&request[..4], b"{\"capabilities\":{\"max_msg_fds\":16}}\0"].concat()
            }
            // All of the guest's memory is mapped already.
            (DMA_MAP | RESET, _) => Vec::new(),
            (DMA_UNMAP, _) => request.to_vec(),
            // A PCI device that can be reset, with VFIO's nine regions and five kinds of interrupt.
            (DEVICE_INFO, _) => to_bytes(&[16, 3, 9, 5]),
            (REGION_INFO, &[_, _, index, ..]) => {
                let size = function.region(index as usize).len() as u32;
                to_bytes(&[32, if size == 0 { 0 } else { 3 }, index, 0, size, 0, 0, 0])
            }
            (IRQ_INFO, &[_, _, index, ..]) => {
                to_bytes(&[16, 9, index, if index == MSI_X { VECTORS as u32 } else { 0 }])
            }
            (SET_IRQS, &[_, flags, index, first, ..]) => {
                if index == MSI_X && flags & WITH_EVENTFDS != 0 {
                    let vectors = self.vectors.iter_mut().skip(first as usize);
                    vectors.zip(files).for_each(|(vector, file)| *vector = Some(file));
                }
                Vec::new()
            }
            (READ, &[offset, 0, region, len]) => {
                let range = offset as usize..offset as usize + len as usize;
                let data = function.region(region as usize).get(range);
                [request, data.context("a read outside its region")?].concat()
            }
            (WRITE, &[offset, 0, region, ..]) => {
                function.write((region as usize, offset as usize), &request[16..])?;
                request[..16].to_vec()
            }
            _ => bail!("QEMU sent command {command} with {request:x?}"),
        })
    }

    pub(super) fn raise(&self, vector: usize) -> Result<()> {
        let eventfd = self.vectors[vector].as_ref();
        let eventfd = eventfd.with_context(|| format!("vector {vector} is not set up"))?;
        Ok(rustix::io::write(eventfd, &1u64.to_ne_bytes()).map(drop)?)
    }
}
