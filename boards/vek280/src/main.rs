//! A program that is both application and command processor. It loads the design of `build.rs`,
//! has a core square the numbers from 1 to 1000, and logs their sum.

#![no_std]
#![no_main]

use core::time::Duration;

use aie_hal::aql::command::{Channel, Command, InitializeDevice, NdMemcpy, Transaction};
use aie_hal::aql::{
    CallError, Caller, Condition, MappedQueue, NdShape, PoolSignal, QueueError, Ring, Signal,
};
use aie_hal::mem::{AccessError, Buffer, FixedTable, MappedPool, PoolError};
use aie_hal::{Bytes, Col, Direction};
use aie_vek280::Vek280;
use aie_versal::Local;

const DESIGN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/design.bin"));
// The design's ports: `NUMBERS` and `SQUARES`.
include!(concat!(env!("OUT_DIR"), "/ports.rs"));

/// A whole number of the design's objects.
const COUNT: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);

aie_versal::entry!(Vek280, |board| board.run(|local| match sum_of_squares(local) {
    Ok(sum) => defmt::info!("the squares of 1 to {=usize} add up to {=u32}", COUNT, sum),
    Err(error) => defmt::error!("the application failed: {}", error),
}));

fn sum_of_squares(local: &Local<'_>) -> Result<u32, Error> {
    let pool = MappedPool::<FixedTable<8>>::new(local.dram());
    let ring = Ring::new(MappedQueue::open(local.queues(), local.dram(), 1)?)?;
    let mut caller = Caller::new(&ring, PoolSignal::new(&pool, 0)?);
    let mut wait = local.wait(TIMEOUT);

    let mut numbers: [u32; COUNT] = core::array::from_fn(|n| n as u32 + 1);
    let (input, output) = (Buffer::from_slice(&pool, &numbers)?, Buffer::zeroed(&pool, COUNT)?);
    let address = caller.translate(input.host_address(), &mut wait)?;
    defmt::info!("the input lies at device address {=u64:#x}", address.0);

    let design = Buffer::from_slice(&pool, DESIGN)?;
    let (stream, length) = (design.host_address(), Bytes(DESIGN.len() as u64));
    caller.call(InitializeDevice.packet(), &mut wait)?;
    caller.call(Transaction { stream, length, column: Col(0) }.packet(), &mut wait)?;
    defmt::info!("loaded a design of {=usize} bytes", DESIGN.len());

    let (done, shape) = (PoolSignal::new(&pool, 2)?, NdShape::linear(size_of_val(&numbers) as u32));
    let transfers = [(NUMBERS, &input), (SQUARES, &output)].map(|(channel, buffer)| {
        let buffer = buffer.host_address();
        NdMemcpy { channel, buffer, shape }.packet().with_completion(done.handle())
    });
    ring.submit(&transfers, &mut wait)?;
    if done.wait(Condition::Equal(0), &mut wait).is_err() {
        // A reset ends the transfers, which must not outlive their buffers.
        caller.call(InitializeDevice.packet(), local.wait(TIMEOUT))?;
        return Err(CallError::Timeout.into());
    }
    done.status().into_result().map_err(CallError::Failed)?;

    output.read(0, &mut numbers)?;
    Ok(numbers.into_iter().fold(0, u32::wrapping_add))
}

#[derive(defmt::Format, thiserror::Error, Debug)]
enum Error {
    #[error(transparent)]
    Pool(#[from] PoolError),
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error(transparent)]
    Queue(#[from] QueueError),
    #[error(transparent)]
    Call(#[from] CallError),
}
