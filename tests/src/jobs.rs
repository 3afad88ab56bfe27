//! Running jobs on a device.

use std::time::Duration;

use aie_runtime::{Bytes, Col, Design, Device, Program, ShimPort};

/// For what must complete, even on a loaded machine.
pub const LONG: Duration = Duration::from_secs(60);
/// For what never will.
pub const SHORT: Duration = Duration::from_millis(30);
/// The words in an object of [`Loop`].
pub const OBJECT: usize = 256;

/// Runs `test` on our firmware, and on the vendor's, whose host rules it must keep.
pub fn on_both_firmwares(test: impl Fn(&Device)) {
    for name in ["virtual:vck5000", "virtual:vck5000,stock"] {
        let device = Device::open(name).unwrap();
        test(&device);
        assert_eq!(device.virtual_board().unwrap().incidents(), [], "{name}");
    }
}

/// Runs `test` on both firmwares in this process, and on a served board.
pub fn on_every_board(test: impl Fn(&Device)) {
    let server = crate::ServingThread::start("");
    for name in ["virtual:vck5000", "virtual:vck5000,stock", &server.name()] {
        println!("on {name}");
        test(&Device::open(name).unwrap());
    }
}

/// Runs `test` on every board, on a VEK280 and on an NPU.
pub fn on_every_device(test: impl Fn(&Device)) {
    on_every_board(&test);
    for name in ["virtual:vek280", "virtual:npu1"] {
        println!("on {name}");
        test(&Device::open(name).unwrap());
    }
}

/// The pass-through design and its two ports.
#[derive(Debug)]
pub struct Loop {
    /// The design.
    pub design: Design,
    /// Its input.
    pub into: ShimPort,
    /// Its output.
    pub out_of: ShimPort,
}

impl Loop {
    /// Loads it through the lowest `tiles` tiles of `col`.
    pub fn new(device: &Device, col: u8, tiles: u8) -> Self {
        let program = Program::pass_through(Col(col), tiles, Bytes(4 * OBJECT as u64)).unwrap();
        let design = device.load(&program).unwrap();
        Self { into: design.port("in").unwrap(), out_of: design.port("out").unwrap(), design }
    }

    /// A job that sends `data` and expects `expected` words back.
    pub fn start(
        &self,
        data: &[u32],
        expected: usize,
    ) -> aie_runtime::Job<[aie_runtime::Buffer<u32>; 2]> {
        let pool = self.design.device().pool();
        let (input, output) = (pool.copy_from(data).unwrap(), pool.zeroed(expected).unwrap());
        self.design.submit([input.to(self.into), output.from(self.out_of)]).unwrap()
    }

    /// Checks that data made from `seed` comes back.
    pub fn assert_works(&self, seed: u64) {
        let data = crate::words(seed, 9 * OBJECT);
        let [_, output] = self.start(&data, data.len()).wait(LONG).unwrap();
        assert!(output.to_vec().unwrap() == data);
    }
}

/// Checks that `text` holds each of `parts`.
#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
