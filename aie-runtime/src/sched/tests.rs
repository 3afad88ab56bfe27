//! Closing a device whose board does not do what it is told.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aie_hal::mem::{Block, Pool, PoolError, PoolStats, View};
use aie_hal::{Bytes, Col};
use aie_program::Program;

use crate::backend::aql::Link;
use crate::backend::{Connection, Model, Name, Role};
use crate::device::Device;
use crate::error::Result;
use crate::memory::AnyPool;

/// A pool that counts the bytes that come back to it, and may lose what is written.
struct Watched {
    pool: AnyPool,
    freed: Arc<AtomicU64>,
    loses_writes: bool,
}

// SAFETY: every block comes from the pool inside, and goes back to it.
unsafe impl Pool for Watched {
    fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError> {
        self.pool.allocate(len, align)
    }

    unsafe fn free(&self, block: Block) {
        self.freed.fetch_add(block.size().0, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.pool.free(block) }
    }

    fn stats(&self) -> PoolStats {
        self.pool.stats()
    }

    fn sync_for_device(&self, memory: View<'_>) {
        if self.loses_writes {
            memory.fill(0);
        }
    }
}

/// A link whose memory goes back to somebody else, as that of an HSA runtime does.
struct Borrowed(Box<dyn Link>);

impl Link for Borrowed {
    fn model(&self) -> Option<&dyn Model> {
        self.0.model()
    }
}

fn open(freed: &Arc<AtomicU64>, loses_writes: bool) -> Result<Device> {
    let name: Name = "virtual:vck5000".parse()?;
    let Connection::Aql(mut board) = Connection::to(&name, Role::Owner)? else { unreachable!() };
    board.pool = Box::new(Watched { pool: board.pool, freed: freed.clone(), loses_writes });
    board.link = Box::new(Borrowed(board.link));
    Connection::Aql(board).open(&name, Role::Owner).map(Device::over)
}

#[test]
fn a_backend_that_drops_writes_does_not_open_and_is_named() {
    assert_eq!(
        open(&Arc::default(), true).unwrap_err().to_string(),
        "cannot open virtual:vck5000: its memory does not keep what is written to it"
    );
}

#[test]
fn memory_that_the_device_may_still_write_is_not_freed_when_it_closes() {
    const SIZE: u64 = 1 << 20;
    for can_be_stopped in [true, false] {
        let freed = Arc::default();
        let device = open(&freed, false).unwrap();
        let design = device.load(&Program::pass_through(Col(2), 1, Bytes(64)).unwrap()).unwrap();
        let output = device.pool().alloc::<u8>(SIZE as usize).unwrap();
        let job = design.submit(output.from(design.port("out").unwrap())).unwrap();
        job.event().wait(Duration::ZERO).unwrap_err();
        if !can_be_stopped {
            device.virtual_board().unwrap().kill_link();
        }
        drop((job, design, device));
        assert_eq!(freed.load(Relaxed) >= SIZE, can_be_stopped);
    }
}
