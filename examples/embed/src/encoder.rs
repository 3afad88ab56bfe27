//! The jobs that take a batch of sentences through the model. One design runs them all.
//!
//! Between jobs, tokens wait in device buffers, still without their last layer norm. A matrix has
//! 384 features for each round of the job that writes it, and the result is in the last of them.

use std::ops::Range;
use std::time::Duration;

use aie_runtime::kernel::bf16;
use aie_runtime::{Buffer, Design, Device, Pattern, Transfer};
use anyhow::{Context, Result, ensure};

use crate::grid::{Grid, Matrix, Route};
use crate::kernel::{DEPTH, GROUP, PANEL_LEN, step};
use crate::model::{FEATURES, INNER_FEATURES, LAYERS, Model};
use crate::packets::{Packets, ROUND, SHARES};
use crate::watch::Watch;

/// The jobs of a batch.
pub(crate) const JOBS: usize = 5 * LAYERS + 1;
/// The rounds of each product in a feed-forward block.
const INNER_ROUNDS: usize = INNER_FEATURES / FEATURES;
/// Enough for a virtual device in a debug build.
const TIMEOUT: Duration = Duration::from_secs(3600);
/// A mask's limit for a score that counts. That for any other is its negative.
const UNMASKED: f32 = 1.0e30;

/// The tokens of one sentence.
pub(crate) type Tokens = Vec<[bf16; FEATURES]>;

struct LayerPackets {
    keys_and_values: Buffer<bf16>,
    queries: Buffer<bf16>,
    mix: Buffer<bf16>,
    expand: Buffer<bf16>,
    contract: Buffer<bf16>,
}

/// The model on a device. Each buffer of packets has those of each share in turn.
pub(crate) struct Encoder {
    design: Design,
    grid: Grid,
    layers: Vec<LayerPackets>,
    last_norm: Buffer<bf16>,
}

/// What one slice's cores read and write in a job.
struct Work {
    reads: Vec<Route>,
    writes: Route,
}

fn upload(device: &Device, grid: Grid, write: impl Fn(&mut Packets)) -> Result<Buffer<bf16>> {
    let mut all = Vec::new();
    for share in 0..SHARES {
        let mut packets = Packets::new(share, grid.by_tiles());
        write(&mut packets);
        all.extend_from_slice(packets.elements());
    }
    Ok(device.pool().copy_from(&all)?)
}

impl Encoder {
    /// Loads a design for batches of up to `tokens`, and the weights.
    pub(crate) fn load(device: &Device, model: &Model, tokens: usize) -> Result<Self> {
        let chip = device.info().chip;
        let grid = Grid::new(chip, tokens);
        let program = grid.graph().build(chip).context("the design does not fit this device")?;
        let (design, mut layers, mut norm) =
            (device.load(&program)?, Vec::new(), &model.input_norm);
        for layer in &model.layers {
            layers.push(LayerPackets {
                keys_and_values: upload(device, grid, |it| it.keys_and_values(norm, layer))?,
                queries: upload(device, grid, |it| it.queries(norm, layer))?,
                mix: upload(device, grid, |it| {
                    it.normalise(norm, 0);
                    it.add(&layer.mix);
                })?,
                expand: upload(device, grid, |it| {
                    it.project(&layer.attention_norm, &layer.expand, 1.0, step::SEND_GELU);
                })?,
                contract: upload(device, grid, |it| {
                    it.normalise(&layer.attention_norm, 0);
                    it.add(&layer.contract);
                })?,
            });
            norm = &layer.output_norm;
        }
        let last_norm = upload(device, grid, |it| it.normalise(norm, step::SEND))?;
        Ok(Self { design, grid, layers, last_norm })
    }

    /// The embedding of each sentence: the mean of its tokens, scaled to a length of 1.
    pub(crate) fn embed(&self, batch: &[Tokens], watch: &mut Watch) -> Result<Vec<Vec<f32>>> {
        let (grid, device) = (self.grid, self.design.device());
        let sentences = Vec::from_iter(
            batch
                .iter()
                .scan(0, |end, tokens| Some(std::mem::replace(end, *end + tokens.len())..*end)),
        );
        let slices = grid.slices(batch.iter().map(Vec::len).sum());
        let matrix = |rounds: usize| -> Result<_> {
            let features = rounds * FEATURES;
            Ok(Matrix { buffer: device.pool().alloc(slices * grid.tokens() * features)?, features })
        };
        let key_rounds = grid.key_place(slices - 1).0 / ROUND + 1;
        let keys = upload(device, grid, |it| it.attend(key_rounds))?;
        let mask = |slice| self.mask(&sentences, slice, key_rounds);
        let masks = (0..slices).map(mask).collect::<Result<Vec<_>>>()?;
        let (x, context) = (matrix(1 + INNER_ROUNDS)?, matrix(1 + key_rounds)?);
        let (mixed, inner, output) = (matrix(2)?, matrix(INNER_ROUNDS)?, matrix(1)?);

        let mut embeddings = vec![bf16::ZERO; x.buffer.len()];
        for (token, features) in batch.iter().flatten().enumerate() {
            for (feature, &value) in features.iter().enumerate() {
                embeddings[x.index(token, x.features - FEATURES + feature)] = value;
            }
        }
        x.buffer.write(0, &embeddings)?;

        let read = |matrix: &Matrix, slice, times| grid.read(matrix, slice, FEATURES, times);
        let mut run = |name, packets: &[&Buffer<bf16>], work: &dyn Fn(usize) -> Result<Work>| {
            let slices = (0..slices).map(work).collect::<Result<_>>()?;
            watch.job(name, || self.run(packets, slices))
        };
        for layer in &self.layers {
            run("keys and values", &[&layer.keys_and_values], &|slice| {
                Ok(Work {
                    reads: vec![read(&x, slice, 2)?],
                    writes: grid.write_keys(&keys, slice)?,
                })
            })?;
            run("attention", &[&layer.queries, &keys], &|slice| {
                let reads = vec![read(&x, slice, 1)?, whole(&masks[slice])?];
                Ok(Work { reads, writes: grid.write(&context, slice)? })
            })?;
            run("attention output", &[&layer.mix], &|slice| {
                let reads = vec![read(&x, slice, 1)?, read(&context, slice, 1)?];
                Ok(Work { reads, writes: grid.write(&mixed, slice)? })
            })?;
            run("feed-forward input", &[&layer.expand], &|slice| {
                let reads = vec![read(&mixed, slice, INNER_ROUNDS)?];
                Ok(Work { reads, writes: grid.write(&inner, slice)? })
            })?;
            run("feed-forward output", &[&layer.contract], &|slice| {
                let inner = grid.read(&inner, slice, INNER_FEATURES, 1)?;
                Ok(Work {
                    reads: vec![read(&mixed, slice, 1)?, inner],
                    writes: grid.write(&x, slice)?,
                })
            })?;
        }
        run("last layer norm", &[&self.last_norm], &|slice| {
            Ok(Work { reads: vec![read(&x, slice, 1)?], writes: grid.write(&output, slice)? })
        })?;

        let values = output.buffer.to_vec()?;
        let feature = |token, feature| values[output.index(token, feature)].to_f32();
        sentences.iter().map(|tokens| pool(tokens, feature)).collect()
    }

    /// Runs one job, in which each pass gets all of `packets`.
    fn run(&self, packets: &[&Buffer<bf16>], slices: Vec<Work>) -> Result<()> {
        let port = |name, number| self.design.port(&format!("{name}[{number}]"));
        let mut transfers: Vec<Transfer<bf16>> = Vec::new();
        for (slice, Work { reads, writes: (buffer, pattern) }) in slices.into_iter().enumerate() {
            let column = slice % self.grid.columns;
            for packets in packets.iter().filter(|_| column == 0) {
                let len = packets.len() / SHARES;
                for share in 0..SHARES {
                    let own = packets.slice(share * len..(share + 1) * len)?;
                    transfers.push(own.to(port("packets", share)?));
                }
            }
            for (buffer, pattern) in reads {
                transfers.push(buffer.to(port("inputs", column)?).with_pattern(pattern));
            }
            transfers.push(buffer.from(port("outputs", column)?).with_pattern(pattern));
        }
        self.design.submit(transfers)?.wait(TIMEOUT).map_err(aie_runtime::Error::from)?;
        Ok(())
    }

    /// What the cores of a `slice` read while they attend: each token sees only its own sentence.
    fn mask(
        &self,
        sentences: &[Range<usize>],
        slice: usize,
        rounds: usize,
    ) -> Result<Buffer<bf16>> {
        let (tokens, len) = (self.grid.tokens(), self.grid.tokens() * DEPTH);
        let mut mask = vec![bf16::from_f32(-UNMASKED); rounds * ROUND * len];
        mask.chunks_mut(len).for_each(|firing| firing[PANEL_LEN] = bf16::ZERO);
        for query in 0..tokens {
            let own = sentences.iter().find(|it| it.contains(&(slice * tokens + query)));
            for key in own.cloned().unwrap_or_default() {
                let (packet, first) = self.grid.key_place(key / tokens);
                let (firing, place) = (&mut mask[packet * len..], first + key % tokens);
                firing[(query / GROUP * DEPTH + place) * GROUP + query % GROUP] =
                    bf16::from_f32(UNMASKED);
                firing[PANEL_LEN] = bf16::ONE;
            }
        }
        Ok(self.design.device().pool().copy_from(&mask)?)
    }
}

fn whole(buffer: &Buffer<bf16>) -> Result<Route> {
    Ok((buffer.slice(..)?, Pattern::of::<bf16>(&[buffer.len()], &[1])?))
}

fn pool(tokens: &Range<usize>, value: impl Fn(usize, usize) -> f32) -> Result<Vec<f32>> {
    let sum = |feature| tokens.clone().map(|token| value(token, feature)).sum::<f32>();
    let sums = Vec::from_iter((0..FEATURES).map(sum));
    let length = sums.iter().map(|sum| sum * sum).sum::<f32>().sqrt();
    ensure!(length.is_normal(), "the model's weights give an embedding of length {length}");
    Ok(sums.iter().map(|sum| sum / length).collect())
}
