//! Recipes for legal graphs, each made into a graph and into steps for direct evaluation.

use std::fmt::Write;

use aie_runtime::TileId;
use aie_runtime::graph::{Code, Fifo, Graph};

/// The objects of each input in a job. Every FIFO's rate divides it.
pub(crate) const FULL_RATE: usize = 6;

/// Numbers choose among the FIFOs written so far, modulo how many there are.
#[derive(Clone, Debug)]
pub(crate) enum Reading {
    Window(usize, usize),
    /// Of any FIFO at all, which makes cycles.
    Delayed(usize, usize),
    /// One of the parts of one element.
    Part(usize, usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stream {
    pub(crate) len: usize,
    /// Objects in a job.
    pub(crate) rate: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    Kernel { reads: Vec<Reading>, writes: Vec<Stream>, in_rust: bool, pin: Option<TileId> },
    Join(Vec<usize>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub(crate) inputs: Vec<usize>,
    pub(crate) stages: Vec<Stage>,
    /// For each FIFO, any depth to set, counted from the least that its readers need.
    pub(crate) depths: Vec<Option<usize>>,
    pub(crate) frame: Option<usize>,
    pub(crate) allows_rust: bool,
    pub(crate) for_npu: bool,
}

/// One argument: a FIFO, how many objects ago, and which element if not all.
type Tap = (usize, usize, Option<usize>);

/// One stage as direct evaluation sees it.
struct Step {
    taps: Vec<Tap>,
    writes: Vec<usize>,
    /// Firings in a job.
    rate: usize,
    is_join: bool,
}

pub(crate) struct Cooked {
    pub(crate) graph: Graph,
    pub(crate) streams: Vec<Stream>,
    /// The FIFOs that go to the host.
    pub(crate) outputs: Vec<usize>,
    steps: Vec<Step>,
    frame: Option<usize>,
}

/// What every kernel computes: a hash of all that it reads, in order, and then a run from there.
pub(crate) fn compute(reads: &[Vec<i32>], lens: impl Iterator<Item = usize>) -> Vec<Vec<i32>> {
    let mut hash =
        reads.iter().flatten().fold(1i32, |hash, &value| hash.wrapping_mul(31).wrapping_add(value));
    let mut next = || {
        hash = hash.wrapping_add(1);
        hash
    };
    lens.map(|len| (0..len).map(|_| next()).collect()).collect()
}

pub(crate) fn add(sum: &mut [i32], more: &[i32]) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.wrapping_add(*more));
}

/// `writes` has each output's length, and whether the kernel adds to it.
pub(crate) fn code(reads: usize, writes: Vec<(usize, bool)>, in_rust: bool, for_npu: bool) -> Code {
    if in_rust {
        return Code::rust(move |firing| {
            let objects = (0..reads).map(|n| firing.read(n)).collect::<Result<Vec<_>, _>>()?;
            for (n, mut object) in (reads..).zip(compute(&objects, writes.iter().map(|it| it.0))) {
                if writes[n - reads].1 {
                    add(&mut object, &firing.read(n)?);
                }
                firing.write(n, &object)?;
            }
            Ok(())
        });
    }
    let load = if for_npu { "movx" } else { "mov.s12" };
    let in_place = if for_npu { ", #0" } else { "" };
    let mut source = format!("{load} r8, #1\n{load} r9, #31\n");
    for n in 0..reads + writes.len() {
        let body = match n.checked_sub(reads).map(|write| writes[write].1) {
            None => format!("lda r10, [p{n}], #4\nmul r8, r8, r9\nadd r8, r8, r10"),
            Some(false) => format!("add r8, r8, #1\nst r8, [p{n}], #4"),
            Some(true) => format!(
                "add r8, r8, #1\nlda r10, [p{n}{in_place}]\nadd r10, r10, r8\nst r10, [p{n}], #4"
            ),
        };
        writeln!(source, "mov lc, r{n}\n.loop\n{body}\n.endloop").unwrap();
    }
    Code::assembly(&source)
}

/// A graph in the making.
struct Kitchen {
    graph: Graph,
    fifos: Vec<Fifo<i32>>,
    streams: Vec<Stream>,
    /// The FIFOs that have a writer yet.
    known: Vec<usize>,
    /// How many FIFOs the host and the kernels write.
    declared: usize,
}

impl Kitchen {
    fn pick(&self, choice: usize) -> usize {
        self.known[choice % self.known.len()]
    }

    fn join(&mut self, name: &str, choices: &[usize]) -> Step {
        let suits =
            |&part: &usize| self.streams[part].len < 64 && self.streams[part].rate == FULL_RATE;
        let parts: Vec<usize> =
            choices.iter().map(|&it| self.pick(it)).filter(suits).chain([0]).collect();
        let fifos: Vec<_> = parts.iter().map(|&part| self.fifos[part]).collect();
        self.fifos.push(self.graph.join(name, &fifos));
        let len = parts.iter().map(|&part| self.streams[part].len).sum();
        self.streams.push(Stream { len, rate: FULL_RATE });
        let taps = parts.iter().map(|&part| (part, 0, None)).collect();
        Step { taps, writes: vec![self.fifos.len() - 1], rate: FULL_RATE, is_join: true }
    }

    fn kernel(
        &mut self,
        name: &str,
        (reads, writes): (&[Reading], Vec<usize>),
        code: impl FnOnce(usize, Vec<(usize, bool)>) -> Code,
        pin: Option<TileId>,
    ) -> Step {
        let resolve = |reading: &Reading| match *reading {
            Reading::Window(fifo, objects) => (self.pick(fifo), objects, 0, None),
            Reading::Delayed(fifo, firings) => (fifo % self.declared, 1, firings, None),
            Reading::Part(fifo, part) => {
                (self.pick(fifo), 1, 0, Some(part % self.streams[self.pick(fifo)].len))
            }
        };
        let mut reads: Vec<(usize, usize, usize, Option<usize>)> =
            reads.iter().map(resolve).collect();
        let rates = || {
            reads.iter().map(|read| read.0).chain(writes.clone()).map(|it| self.streams[it].rate)
        };
        let rate = (1..=FULL_RATE).find(|rate| rates().all(|it| rate % it == 0)).unwrap();
        let firings = |fifo: usize| rate / self.streams[fifo].rate;
        for (_, window, delay, _) in reads.iter_mut().filter(|read| firings(read.0) > 1) {
            (*window, *delay) = (1, 0);
        }

        let ages = |&(fifo, window, delay, part): &(usize, usize, usize, _)| {
            (delay..delay + window).rev().map(move |age| (fifo, age, part))
        };
        let taps: Vec<Tap> = reads.iter().flat_map(ages).collect();
        let mut view = |&(fifo, .., part): &(usize, usize, usize, Option<usize>)| {
            let whole = self.fifos[fifo];
            part.map_or(whole, |part| self.graph.split(whole, self.streams[fifo].len)[part])
        };
        let views: Vec<_> = reads.iter().map(&mut view).collect();
        let outputs = writes.iter().map(|&fifo| (self.streams[fifo].len, firings(fifo) > 1));
        let mut node = self.graph.kernel(name, &code(taps.len(), outputs.collect()));
        for (view, &(fifo, window, delay, _)) in views.into_iter().zip(&reads) {
            node = match (firings(fifo), delay) {
                (1, 0) => node.reads_window(view, window),
                (1, _) => node.reads_delayed(view, delay),
                (firings, _) => node.reads_held(view, firings),
            };
        }
        for &fifo in &writes {
            node = match firings(fifo) {
                1 => node.writes(self.fifos[fifo]),
                firings => node.accumulates(self.fifos[fifo], firings),
            };
        }
        if let Some(tile) = pin {
            node.at(tile);
        }
        Step { taps, writes, rate, is_join: false }
    }
}

impl Recipe {
    pub(crate) fn cook(&self) -> Cooked {
        let mut graph = Graph::new();
        self.frame.into_iter().for_each(|frame| graph.set_frame(frame));
        let mut streams: Vec<Stream> =
            self.inputs.iter().map(|&len| Stream { len, rate: FULL_RATE }).collect();
        for stage in &self.stages {
            if let Stage::Kernel { writes, .. } = stage {
                streams.extend(writes);
            }
        }
        let declare = |(n, stream): (usize, &Stream)| match n < self.inputs.len() {
            true => graph.input(&format!("x{n}"), stream.len),
            false => graph.fifo(&format!("f{n}"), stream.len),
        };
        let fifos = streams.iter().enumerate().map(declare).collect();
        let (known, declared) = ((0..self.inputs.len()).collect(), streams.len());
        let mut kitchen = Kitchen { graph, fifos, streams, known, declared };

        let (mut unwritten, mut steps) = (self.inputs.len().., Vec::new());
        for (number, stage) in self.stages.iter().enumerate() {
            let step = match stage {
                Stage::Join(parts) => kitchen.join(&format!("j{number}"), parts),
                Stage::Kernel { reads, writes, in_rust, pin } => kitchen.kernel(
                    &format!("k{number}"),
                    (reads, unwritten.by_ref().take(writes.len()).collect()),
                    |reads, writes| code(reads, writes, *in_rust && self.allows_rust, self.for_npu),
                    *pin,
                ),
            };
            kitchen.known.extend(&step.writes);
            steps.push(step);
        }

        let (Kitchen { mut graph, fifos, streams, known, .. }, mut outputs) = (kitchen, Vec::new());
        for (n, &fifo) in fifos.iter().enumerate() {
            let taps = steps.iter().flat_map(|step| &step.taps);
            let oldest = taps.filter(|tap| tap.0 == n).map(|tap| tap.1).max();
            if let Some(&Some(spare)) = self.depths.get(n) {
                graph.set_depth(fifo, oldest.unwrap_or(0) + 1 + spare);
            }
            if oldest.is_none() || n % 5 == 4 || Some(&n) == known.last() {
                graph.output(&format!("y{n}"), fifo);
                outputs.push(n);
            }
        }
        Cooked { graph, streams, outputs, steps, frame: self.frame }
    }
}

impl Cooked {
    /// Every FIFO's objects after `jobs` jobs, given those of the inputs; or `None` if some stage
    /// can never fire, however much room there is.
    pub(crate) fn evaluate(&self, inputs: &[Vec<i32>], jobs: usize) -> Option<Vec<Vec<Vec<i32>>>> {
        let mut objects = vec![Vec::new(); self.streams.len()];
        for ((objects, values), stream) in objects.iter_mut().zip(inputs).zip(&self.streams) {
            objects.extend(values.chunks(stream.len).map(<[i32]>::to_vec));
        }
        let mut sums: Vec<Vec<i32>> = self.streams.iter().map(|it| vec![0; it.len]).collect();
        let mut fired = vec![0; self.steps.len()];
        while fired.iter().zip(&self.steps).any(|(&fired, step)| fired < jobs * step.rate) {
            let mut ready = self
                .steps
                .iter()
                .zip(&mut fired)
                .filter(|(step, fired)| **fired < jobs * step.rate);
            let (step, fired, reads) = ready.find_map(|(step, fired)| {
                let reads: Option<Vec<_>> =
                    step.taps.iter().map(|tap| self.read(&objects, step, *fired, tap)).collect();
                Some((step, fired, reads?))
            })?;
            *fired += 1;
            let results = match step.is_join {
                true => vec![reads.concat()],
                false => compute(&reads, step.writes.iter().map(|&fifo| self.streams[fifo].len)),
            };
            for (&fifo, result) in step.writes.iter().zip(results) {
                add(&mut sums[fifo], &result);
                if *fired % (step.rate / self.streams[fifo].rate) == 0 {
                    objects[fifo].push(std::mem::replace(&mut sums[fifo], vec![0; result.len()]));
                }
            }
        }
        Some(objects)
    }

    fn read(
        &self,
        objects: &[Vec<Vec<i32>>],
        step: &Step,
        firing: usize,
        &(fifo, age, part): &Tap,
    ) -> Option<Vec<i32>> {
        let Stream { len, rate } = self.streams[fifo];
        let newest = firing / (step.rate / rate);
        let object = match age > self.frame.map_or(newest, |frame| newest % frame) {
            true => vec![0; len],
            false => objects[fifo].get(newest - age)?.clone(),
        };
        Some(part.map_or(object.clone(), |part| vec![object[part]]))
    }
}
