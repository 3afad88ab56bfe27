//! A program that calls the driver, with a flat memory and arguments built word by word.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use aie_accel::{Driver, File, Process};
use zerocopy::IntoBytes;

pub(crate) const CREATE_CONTEXT: u32 = 0xC038_6440;
pub(crate) const DESTROY_CONTEXT: u32 = 0xC008_6441;
pub(crate) const CONFIGURE: u32 = 0xC018_6442;
pub(crate) const CREATE_BO: u32 = 0xC020_6443;
pub(crate) const BO_INFO: u32 = 0xC030_6444;
pub(crate) const EXECUTE: u32 = 0xC038_6446;
pub(crate) const CLOSE: u32 = 0x4008_6409;
pub(crate) const WAIT: u32 = 0xC030_64CA;
pub(crate) const HEAP_BYTES: u64 = 64 << 20;

struct Memory(Mutex<Vec<u8>>);

impl Memory {
    fn with(&self, address: u64, len: usize, act: impl FnOnce(&mut [u8])) -> io::Result<()> {
        let mut all = self.0.lock().unwrap();
        let rest = all.get_mut(address as usize..).filter(|_| address >= 4096);
        rest.and_then(|rest| rest.get_mut(..len)).map(act).ok_or(io::ErrorKind::Other.into())
    }
}

impl Process for Memory {
    fn id(&self) -> u32 {
        1
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.with(address, bytes.len(), |found| bytes.copy_from_slice(found))
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.with(address, bytes.len(), |found| found.copy_from_slice(bytes))
    }
}

pub(crate) struct Client {
    pub(crate) file: File,
    memory: Arc<Memory>,
    used: AtomicU64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub(crate) handle: u64,
    pub(crate) host: u64,
    pub(crate) device: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub(crate) handle: u64,
    syncobj: u64,
}

impl Client {
    /// Opens the device, and makes a heap.
    pub(crate) fn new(driver: &Driver) -> Self {
        let memory = Arc::new(Memory(vec![0; 3 * HEAP_BYTES as usize].into()));
        let client = Self { file: driver.open(memory.clone()), memory, used: 4096.into() };
        client.buffer(2, HEAP_BYTES).unwrap();
        client
    }

    /// Puts `bytes` into fresh memory.
    pub(crate) fn lend(&self, bytes: &[u8]) -> u64 {
        let address = self.used.fetch_add(bytes.len() as u64, Relaxed);
        self.write(address, bytes);
        address
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) {
        self.memory.write(address, bytes).unwrap();
    }

    pub(crate) fn words(&self, address: u64, count: usize) -> Vec<u32> {
        let mut words = vec![0u32; count];
        self.memory.read(address, words.as_mut_bytes()).unwrap();
        words
    }

    /// The argument as the driver left it, or the error's number.
    pub(crate) fn call<const N: usize>(
        &self,
        number: u32,
        mut argument: [u64; N],
    ) -> Result<[u64; N], i32> {
        let address = self.lend(argument.as_bytes());
        self.file.ioctl(&*self.memory, number, address).map_err(|it| it.raw_os_error().unwrap())?;
        self.memory.read(address, argument.as_mut_bytes()).unwrap();
        Ok(argument)
    }

    pub(crate) fn buffer(&self, kind: u64, len: u64) -> Result<Buffer, i32> {
        let handle = self.call(CREATE_BO, [0, 0, len, kind])?[3] >> 32;
        let info = || self.call(BO_INFO, [0, 0, handle, 0, 0, 0]);
        if kind != 3 {
            // The second heap's addresses follow the first's.
            let (place, room) = match kind {
                2 => (&AtomicU64::new(HEAP_BYTES + info()?[5] - 0x400_0000), 0),
                _ => (&self.used, len + 8192),
            };
            self.file.mapped(info()?[3], place.fetch_add(room, Relaxed).next_multiple_of(4096));
        }
        let [.., host, device] = info()?;
        Ok(Buffer { handle, host, device })
    }

    pub(crate) fn filled(&self, kind: u64, bytes: &[u8]) -> Buffer {
        let buffer = self.buffer(kind, bytes.len() as u64).unwrap();
        self.write(buffer.host, bytes);
        buffer
    }

    pub(crate) fn context(&self, columns: u64, pdis: &[&[u8]]) -> Result<Context, i32> {
        let request = [0, 0, self.lend(&[0; 24]), 0, (4 * columns) << 32, 0, 0];
        let handles = self.call(CREATE_CONTEXT, request)?[6];
        let (handle, syncobj) = (handles & 0xFFFF_FFFF, handles >> 32);
        let mut list = vec![pdis.len() as u64];
        list.extend(pdis.iter().map(|pdi| self.filled(3, pdi).handle));
        self.call(CONFIGURE, [handle, self.lend(list.as_bytes()), size_of_val(&list[..]) as u64])?;
        Ok(Context { handle, syncobj })
    }

    pub(crate) fn packet(&self, opcode: u32, words: &[u32]) -> Buffer {
        let header = opcode << 23 | (words.len() as u32) << 12 | 1;
        self.filled(4, [&[header], words].concat().as_bytes())
    }

    /// A START_CU packet.
    pub(crate) fn launch(&self, unit: u32, stream: &[u8], buffers: &[u64]) -> Buffer {
        let (address, words) = (self.filled(3, stream).device as u32, stream.len() as u32 / 4);
        let mut all = vec![1 << unit, 3, 0, address, 0, words];
        all.extend(buffers.iter().flat_map(|&it| [it as u32, (it >> 32) as u32]));
        self.packet(0, &all)
    }

    pub(crate) fn submit(&self, context: Context, packet: Buffer) -> Result<u64, i32> {
        Ok(self.call(EXECUTE, [0, 0, context.handle, packet.handle, 4096, 1, 0])?[6])
    }

    /// `deadline` is in nanoseconds of the monotonic clock.
    pub(crate) fn wait(&self, context: Context, point: u64, deadline: u64) -> Result<(), i32> {
        let [handles, points] = [context.syncobj, point].map(|it| self.lend(it.as_bytes()));
        self.call(WAIT, [handles, points, deadline, 2 << 32 | 1, 0, 0]).map(drop)
    }

    /// The state in which `packet` ends.
    pub(crate) fn run(&self, context: Context, packet: Buffer) -> u32 {
        self.wait(context, self.submit(context, packet).unwrap(), i64::MAX as u64).unwrap();
        self.words(packet.host, 1)[0] & 0xF
    }
}
