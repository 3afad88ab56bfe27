//! The NPU designs run from their own machine code, twice in a row, and give their known answers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aie_runtime::program::Instructions;
use aie_runtime::{Design, Device, Program};
use anyhow::{Context, Result, ensure};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::samples::{compare, noted, random};
use super::video::{self, HEIGHT, Pixel, WIDTH};
use super::{Tally, entries, read};

/// Runs one job on fresh inputs, and says what it checked.
type Check = fn(&mut Job) -> Result<&'static str>;

const DESIGNS: [(&str, Check); 10] = [
    ("rocr_add_one", |job| add_one(job, 1024, 1)),
    ("mliraie_add_one_64", |job| {
        // Its core stops after one job.
        job.design.reload()?;
        add_one(job, 64, 2)
    }),
    ("bf16_add", add_bfloats),
    ("gemm_i16_256", |job| multiply(job, 256)),
    ("gemm_i16_512_16core", |job| multiply(job, 512)),
    ("riallto_passthrough", |job| job.filter(&[LINE_BYTES], |frame| frame.as_flattened().to_vec())),
    ("riallto_threshold_vec", |job| {
        job.filter(&[LINE_BYTES, 40, 128, 200], |frame| video::threshold(frame, [40, 128, 200, 0]))
    }),
    ("riallto_color_detect_720p", |job| {
        job.filter(&[190, 150, 100, 30], |frame| {
            video::detect_colours(frame, [[190, 150], [100, 30]])
        })
    }),
    ("riallto_edge_detect_720p", |job| {
        let taps = [0, 4096, 256, 4096, -16384, 4096, -256, 4096, 0];
        let parameters = [&[12000, 6000, 0, 40], &taps[..]].concat();
        job.filter(&parameters, |frame| video::detect_edges(frame, taps, 40, [12000, 6000]))
    }),
    ("riallto_denoise_data_parallel_720p", |job| {
        let parameters = [4000, 12000, 0, 255, 2, 255].repeat(4);
        job.filter(&parameters, |frame| video::denoise(frame, [4000, 12000]))
    }),
];

const TIMEOUT: Duration = Duration::from_secs(300);
const LINE_BYTES: i32 = 4 * WIDTH as i32;

pub(super) fn check(corpus: &Path, tally: &mut Tally) {
    for (name, check) in DESIGNS.into_iter().filter(|(name, _)| corpus.join(name).exists()) {
        tally.record(&format!("run {name} on the virtual NPU"), twice(&corpus.join(name), check));
    }
}

fn twice(folder: &Path, check: Check) -> Result<String> {
    let is_design = |file: &&PathBuf| file.file_stem().is_some_and(|stem| stem == "design");
    let files = entries(folder)?;
    let design = files.iter().find(is_design).context("it has no design")?;
    let stream = files.iter().find(|file| !is_design(file)).context("it has no stream")?;
    let device = Device::open("virtual:npu1")?;
    let mut job =
        Job { design: device.load(&Program::open(design)?)?, stream: read::contents(stream)? };
    check(&mut job).context("first run")?;
    let detail = check(&mut job).context("second run")?;
    noted(format!("{detail}, twice"), &device.incidents())
}

struct Job {
    design: Design,
    stream: Vec<u8>,
}

impl Job {
    /// Runs the stream on `inputs` and then an output of `len` elements.
    fn run<I: IntoBytes + Immutable, O: FromBytes + IntoBytes + Clone>(
        &mut self,
        inputs: &[&[I]],
        len: usize,
    ) -> Result<Vec<O>> {
        let (pool, mut output) = (self.design.device().pool(), vec![O::new_zeroed(); len]);
        let mut arguments = Vec::new();
        for input in inputs {
            arguments.push(pool.copy_from(input.as_bytes())?.as_input());
        }
        let result = pool.zeroed::<u8>(size_of::<O>() * len)?;
        arguments.push(result.as_output());
        self.design
            .launch(&Instructions::from_bytes(&self.stream[..])?, &arguments)?
            .wait(TIMEOUT)?;
        result.read(0, output.as_mut_bytes())?;
        Ok(output)
    }

    /// Sends a frame through a Riallto design, whose stream starts by writing its parameters.
    fn filter(
        &mut self,
        parameters: &[i32],
        filter: impl Fn(&[Pixel]) -> Vec<u8>,
    ) -> Result<&'static str> {
        let mut words: Vec<String> =
            str::from_utf8(&self.stream)?.split_whitespace().map(String::from).collect();
        for (word, value) in words.iter_mut().skip(19).step_by(3).zip(parameters) {
            *word = format!("{value:08x}");
        }
        self.stream = words.join("\n").into_bytes();
        let frame = random(WIDTH * HEIGHT, u32::to_le_bytes);
        let expected = filter(&frame);
        compare(&self.run::<_, u8>(&[&frame], expected.len())?, |at| Some(expected[at]))?;
        Ok("a whole 720p frame")
    }
}

/// The output follows `inputs` buffers, of which only the first is read.
fn add_one(job: &mut Job, len: usize, inputs: usize) -> Result<&'static str> {
    let x = random(len, |word| word);
    compare(&job.run(&[&x[..]].repeat(inputs), len)?, |at| Some(x[at].wrapping_add(1)))?;
    Ok("x + 1")
}

fn add_bfloats(job: &mut Job) -> Result<&'static str> {
    // Either sign, and magnitudes from 2 to 512.
    let [a, b] = [(); 2].map(|()| random(4096, |word| word as u16 & 0x83FF | 0x4000));
    let value = |bits: u16| f32::from_bits(u32::from(bits) << 16);
    for (at, sum) in job.run::<_, u16>(&[&a, &b], a.len())?.into_iter().enumerate() {
        let exact = value(a[at]) + value(b[at]);
        let last_place = value((exact.to_bits() >> 16) as u16 & 0x7F80) / 128.0;
        ensure!(
            (value(sum) - exact).abs() <= last_place,
            "sum {at} is {}, not {exact}",
            value(sum)
        );
    }
    Ok("a + b to one unit in the last place")
}

fn multiply(job: &mut Job, side: usize) -> Result<&'static str> {
    // Eleven bits each, so that no sum outgrows its 32.
    let [a, b] = [(); 2].map(|()| random(side * side, |word| word as i16 >> 5));
    compare(&job.run::<_, i32>(&[&a, &b], a.len())?, |at| {
        let term = |k| i32::from(a[at / side * side + k]) * i32::from(b[k * side + at % side]);
        Some((0..side).map(term).sum())
    })?;
    Ok("the exact product")
}
