//! Drives a real HSA runtime library through our bindings, with no GPU or board.
//!
//! Its CPU agent gives the pool, the signals and a soft queue. Our command processor, on a virtual
//! board that can reach that memory, serves the queue.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use aie_hal::aql::{
    CallError, Caller, Condition, Header, MappedQueue, Packet, RawQueue, Ring, Signal, Status, bram,
};
use aie_hal::hsa::{AgentKind, Api, Runtime};
use aie_hal::mem::{Buffer, Pool, PoolError, View};
use aie_hal::wait::{Expired, NoWait, Wait};
use aie_hal::{DeviceAddr, HostAddr};
use aie_virtual::Board;
use aie_virtual::internal::HostMemory;
use anyhow::{Context, Result, ensure};
use hsa_sys::hsa_queue_t;
use libloading::Library;

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: rocr LIBRARY")?;
    // SAFETY: the caller names an HSA runtime, which stays loaded to the end.
    let library = unsafe { Library::new(path) }?;
    // SAFETY: as above.
    let api = unsafe {
        Api::load(|name| library.get(name.to_bytes_with_nul()).map_or(std::ptr::null(), |f| *f))
    }?;
    // SAFETY: as above.
    let runtime = unsafe { Runtime::new(&api) }?;

    let agent = runtime.agent(AgentKind::Cpu, 0)?;
    ensure!(!agent.name().is_empty(), "the CPU agent has no name");
    let refusal = runtime.agent(AgentKind::Aie, 0).err().context("it has an AIE agent")?;
    println!("agents: `{}`; {refusal}", agent.name());

    let pool = agent.global_pool()?;
    let data: Vec<u32> = (0..10_000).collect();
    let buffer = Buffer::from_slice(&pool, &data)?;
    let mut back = vec![0; data.len()];
    buffer.read(0, &mut back)?;
    ensure!(back == data, "the buffer lost its data");
    let too_much = Buffer::<u8, _>::new(&pool, 1 << 40).err();
    ensure!(matches!(too_much, Some(PoolError::OutOfMemory { .. })), "1 TiB gave {too_much:?}");
    println!("pool: {}, of which {} used", pool.stats().capacity, pool.stats().used);

    let signal = agent.signal(3)?;
    ensure!(signal.load() == 3 && signal.wait(Condition::Equal(0), &mut NoWait).is_err());
    signal.store(-7);
    ensure!(signal.wait(Condition::Less(0), &mut NoWait) == Ok(-7), "the signal lost its value");
    println!("signals: they store, load and wait");

    let board = Board::new("host-window".parse()?)?;
    let signal_memory = NonNull::new(signal.handle().0 as *mut u8).context("a null signal")?;
    // SAFETY: the board is dropped before the buffer and the signal, whose handle is its address.
    let lent = unsafe {
        let data = NonNull::new(buffer.host_address().0 as *mut u8).context("a null buffer")?;
        [View::ram(data, buffer.view().len()), View::ram(signal_memory, bram::signal::SIZE)]
    };
    for memory in lent {
        board.map_host(Arc::new(Lent(memory)))?;
    }
    let queue = agent.soft_queue()?;
    let inner = MappedQueue::open(board.bram(), board.dram(), 1)?;
    let mut server = Server { api: &api, queue: queue.as_raw(), board: &board, inner, next: 0 };
    let ring = Ring::new(queue)?;
    let mut caller = Caller::new(&ring, &signal);

    let base = buffer.device_address(&mut caller, &mut server)?;
    let laps = 3 * ring.capacity();
    for element in 1..=laps {
        let found = buffer.slice(element..)?.device_address(&mut caller, &mut server)?;
        ensure!(
            found == DeviceAddr(base.0 + 4 * element as u64),
            "element {element} is at {found}"
        );
    }
    ensure!(server.next == 1 + laps as u64, "only {} packets were served", server.next);
    let stray = caller.translate(HostAddr(0x1000), &mut server);
    ensure!(stray == Err(CallError::Failed(Status::BAD_ADDRESS)), "a stray address gave {stray:?}");
    println!("soft queue: {} TRANSLATEs; {} is at {base}", server.next, buffer.host_address());
    Ok(())
}

struct Lent(View<'static>);

impl HostMemory for Lent {
    fn view(&self) -> View<'_> {
        self.0
    }
}

/// Whenever the producer waits, passes one packet of the soft queue through the board's ring.
struct Server<'a> {
    api: &'a Api,
    queue: NonNull<hsa_queue_t>,
    board: &'a Board,
    inner: MappedQueue<'a>,
    next: u64,
}

impl Wait for Server<'_> {
    fn pause(&mut self) -> Result<(), Expired> {
        let (index, inner) = (self.next, &self.inner);
        // SAFETY: the queue is live, and so are its doorbell and its ring of `size` slots.
        let slot = unsafe {
            let queue = self.queue.as_ref();
            if (self.api.hsa_signal_load_scacquire)(queue.doorbell_signal) < index as i64 {
                return Err(Expired);
            }
            queue.base_address.cast::<[u64; 8]>().add((index % u64::from(queue.size)) as usize)
        };
        // SAFETY: the slot is published, so it is the consumer's.
        let packet = Packet(unsafe { slot.read() });
        inner.write_body(index, &packet);
        inner.write_header(index, Header(packet.0[0] as u16));
        inner.ring_doorbell(index);
        self.board.run();
        if inner.read_index() != index + 1 {
            return Err(Expired);
        }
        self.next += 1;
        let set_read_index = self.api.hsa_queue_store_read_index_screlease.ok_or(Expired)?;
        // SAFETY: as above.
        unsafe {
            slot.write(std::array::from_fn(|word| inner.read_word(index, word)));
            set_read_index(self.queue.as_ptr(), self.next);
        }
        Ok(())
    }
}
