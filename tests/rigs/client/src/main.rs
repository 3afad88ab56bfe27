//! What the rigs need of a host program beyond the `aie` command. `AIE_DEVICE` chooses the board.

#[cfg(target_os = "linux")]
mod dma_buf;
mod npu;
mod repeat;

use std::time::Duration;

use aie_hal::aql::NdShape;
use aie_hal::aql::command::{Channel, Command, FIRST_USER_FUNCTION, Hello, NdMemcpy};
use aie_hal::aql::{AgentDispatch, Status};
use aie_hal::bus::{Bus, ReadBus};
use aie_hal::tile::Port;
use aie_hal::{Direction, RegAddr};
use aie_runtime::{Bytes, Col, Device, Program, TileId};
use anyhow::{Result, bail, ensure};
use clap::Parser;

#[derive(Parser)]
enum Job {
    /// Start a transfer that cannot end, print `holding`, and wait to be killed.
    Hold,
    /// Check that nothing is left of a killed `hold`, and that data flows where it was stuck.
    Recover,
    /// Stream data through all these devices at once.
    Together { devices: Vec<String> },
    /// Allocate this many MiB.
    Allocate { mebibytes: usize },
    /// Loop data through the DMA in the programmable logic.
    Pl,
    /// Read an offset of a tile that has no register, before and after each kind of reset.
    Stray,
    /// Import buffers that the kernel's `vgem` driver exports.
    #[cfg(target_os = "linux")]
    DmaBuf,
    /// Have the firmware log this many messages, faster than a UART can send them.
    Chatter { messages: u32 },
    /// Call the firmware's first user function.
    Call { operand: u64 },
    /// Keep a running total across changes of a parameter, and across this shell command.
    Total { between: String },
    /// Print the error of a job that never ends, and then run one that does.
    Hang,
    /// Run one NPU job again and again, and print how many bytes were flushed beside its output.
    Repeat { kind: repeat::Kind, jobs: u64 },
}

const COLUMN: Col = Col(6);
/// A shim descriptor's length register, in a column that nothing else here touches.
const MARK: RegAddr = RegAddr(10 << 23 | 0x1_D004);
const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> Result<()> {
    match Job::parse() {
        Job::Hold => hold(&Device::from_env()?),
        Job::Recover => recover(&Device::from_env()?),
        Job::Together { devices } => together(&devices),
        Job::Allocate { mebibytes } => {
            Ok(Device::from_env()?.pool().alloc::<u8>(mebibytes << 20).map(drop)?)
        }
        Job::Total { between } => npu::total(&Device::from_env()?, &between),
        Job::Hang => npu::hang(&Device::from_env()?),
        Job::Repeat { kind, jobs } => repeat::run(&Device::from_env()?, kind, jobs),
        Job::Pl => pl(&Device::from_env()?),
        Job::Stray => stray(&Device::from_env()?),
        #[cfg(target_os = "linux")]
        Job::DmaBuf => dma_buf::check(&Device::from_env()?),
        Job::Chatter { messages } => {
            let device = Device::from_env()?;
            Ok((0..messages).try_for_each(|value| device.call(&Hello { value }).map(drop))?)
        }
        Job::Call { operand } => {
            let call = AgentDispatch::new(FIRST_USER_FUNCTION, [operand, 0, 0, 0]);
            Ok(Device::from_env()?.queue().dispatch(&[call.into()], &[])?.wait(TIMEOUT)?)
        }
    }
}

fn pass_through() -> Result<Program> {
    Ok(Program::pass_through(COLUMN, 1, Bytes(1024))?)
}

fn hold(device: &Device) -> Result<()> {
    let design = device.load(&pass_through()?)?;
    let _starved = design.submit([device.pool().alloc::<u32>(256)?.from(design.port("out")?)])?;
    device.registers().write(MARK, 77)?;
    ensure!(device.registers().read(MARK)? == 77, "the mark did not stay");
    println!("holding");
    std::thread::sleep(10 * TIMEOUT);
    Ok(())
}

fn recover(device: &Device) -> Result<()> {
    ensure!(device.registers().read(MARK)? == 0, "the array was not reset");
    stream(device, 1)
}

fn together(names: &[String]) -> Result<()> {
    let devices = names.iter().map(|name| Device::open(name)).collect::<Result<Vec<_>, _>>()?;
    let threads: Vec<_> = (devices.iter().cloned().zip(1..))
        .map(|(device, seed)| std::thread::spawn(move || stream(&device, seed)))
        .collect();
    threads.into_iter().try_for_each(|thread| thread.join().expect("it panicked"))
}

fn stream(device: &Device, seed: u32) -> Result<()> {
    let (design, pool) = (device.load(&pass_through()?)?, device.pool());
    let data: Vec<u32> = (0..1024).map(|n| seed << 16 | n).collect();
    let input = pool.copy_from(&data)?.to(design.port("in")?);
    let output = pool.zeroed(data.len())?.from(design.port("out")?);
    let [_, output] = design.submit([input, output])?.wait(TIMEOUT)?;
    ensure!(output.to_vec()? == data, "the data came back changed");
    println!("{}: {} bytes came back unchanged", device.info().name, size_of_val(&data[..]));
    Ok(())
}

fn stray(device: &Device) -> Result<()> {
    const NO_REGISTER: u32 = 0x1_9000;
    let core = TileId::new(COLUMN, device.info().chip.first_core_row());
    let peek = || device.array().tile(core)?.read_register(NO_REGISTER);
    peek()?;
    device.reset()?;
    peek()?;
    stream(device, 1)?;
    peek()?;
    Ok(())
}

fn pl(device: &Device) -> Result<()> {
    /// Where the platform joins that DMA to the array.
    const SHIM: TileId = TileId::shim(Col(24));
    // More than the DMA's length register holds, so the firmware must cut it up.
    let data: Vec<u32> = (0..10_000).collect();
    device.array().tile(SHIM)?.switch().connect(Port::south(0), Port::south(0))?;
    let (input, output) =
        (device.pool().copy_from(&data)?, device.pool().zeroed::<u32>(data.len())?);
    let packet = |direction, buffer| {
        let shape = NdShape::linear(size_of_val(&data[..]) as u32);
        NdMemcpy { channel: Channel::pl(direction), buffer, shape }.packet()
    };
    let receive = packet(Direction::S2mm, output.host_address());

    // With nothing sent, this one ends only by the engine's reset.
    let starved = device.queue().dispatch(&[receive], &[])?;
    starved.cancel()?;
    let cancelled = starved.wait(TIMEOUT);
    match cancelled {
        Err(error) if error.status() == Some(Status::CANCELLED) => {}
        Err(error) => return Err(error.into()),
        Ok(()) => bail!("a starved transfer completed"),
    }
    let send = packet(Direction::Mm2s, input.host_address());
    device.queue().dispatch(&[receive, send], &[])?.wait(TIMEOUT)?;
    ensure!(output.to_vec()? == data, "the data came back changed");
    println!("{} bytes came back unchanged through the PL DMA", size_of_val(&data[..]));
    Ok(())
}
