//! Random graphs that use every feature give what plain Rust gives, or are refused by name.
//!
//! Each step adds a FIFO, and computes at once all that it will carry in [`JOBS`] jobs.

use aie_runtime::graph::{Edge, Fifo, Graph, Transport};
use aie_runtime::hal::tile::Generation;
use aie_runtime::{Device, Program};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::LONG;
use crate::random::config;
use crate::recipe::{add, code, compute};

const JOBS: usize = 2;
/// How many objects a FIFO may carry in a job.
const RATES: [usize; 5] = [1, 2, 3, 6, 6];

/// The numbers that decide one step.
struct Dice(std::vec::IntoIter<u16>);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % limit
    }

    fn among<T: Clone>(&mut self, choices: impl IntoIterator<Item = T>) -> T {
        let choices = Vec::from_iter(choices);
        choices[self.below(choices.len())].clone()
    }

    fn divisor(&mut self, of: usize) -> usize {
        self.among((1..=of).filter(|&it| of.is_multiple_of(it)))
    }
}

#[derive(Clone)]
struct Stream {
    fifo: Fifo<i32>,
    objects: Vec<Vec<i32>>,
}

impl Stream {
    fn len(&self) -> usize {
        self.objects[0].len()
    }

    fn rate(&self) -> usize {
        self.objects.len() / JOBS
    }
}

/// The rows of `image`, with `radius` more above and below.
fn bordered(image: &[Vec<i32>], radius: usize, edge: Edge) -> Vec<Vec<i32>> {
    let [top, bottom] = [&image[0], &image[image.len() - 1]].map(|row| {
        vec![if edge == Edge::Repeat { row.clone() } else { vec![0; row.len()] }; radius]
    });
    [&top, image, &bottom].concat()
}

#[derive(Default)]
struct Network {
    graph: Graph,
    is_for_npu: bool,
    is_in_rust: bool,
    streams: Vec<Stream>,
    /// For each stream, its readers, and whether a core's own port could carry it so far.
    uses: Vec<(usize, bool)>,
    /// For each stream, the kernel that writes it.
    writers: Vec<Option<String>>,
    fused: Vec<Vec<String>>,
    inputs: Vec<usize>,
}

impl Network {
    fn name(&self) -> String {
        format!("f{}", self.streams.len())
    }

    fn add(&mut self, fifo: Fifo<i32>, objects: Vec<Vec<i32>>) {
        self.streams.push(Stream { fifo, objects });
        self.uses.push((0, false));
        self.writers.push(None);
    }

    /// Objects that no other stream has.
    fn noise(&self, len: usize, count: usize) -> Vec<Vec<i32>> {
        let words = aie_tests::words(self.streams.len() as u64, len * count);
        words.chunks(len).map(|it| it.iter().map(|&word| word as i32).collect()).collect()
    }

    fn input(&mut self, dice: &mut Dice) {
        let len = dice.among([1, 4, 6, 12, 16, 300]);
        let (fifo, rate) = (self.graph.input(&self.name(), len), dice.among(RATES));
        self.inputs.push(self.streams.len());
        self.add(fifo, self.noise(len, JOBS * rate));
    }

    fn weights(&mut self, dice: &mut Dice) {
        let (len, rate) = (dice.among([1, 5, 8]), dice.among(RATES));
        let values = self.noise(len, dice.divisor(rate));
        let fifo = self.graph.weights(&self.name(), &values.concat(), len);
        self.add(fifo, values.iter().cycle().take(JOBS * rate).cloned().collect());
    }

    /// One of the streams with `rate`, or any, and mostly a late one.
    fn pick(&self, dice: &mut Dice, rate: Option<usize>) -> usize {
        let suits = |&n: &usize| rate.is_none_or(|rate| self.streams[n].rate() == rate);
        let all = (0..self.streams.len()).rev().filter(suits);
        let few = all.take(dice.among([1, 3, usize::MAX]));
        dice.among(few)
    }

    /// All of stream `source`, or a part with or without an overlap.
    fn read(&mut self, dice: &mut Dice, source: usize) -> Stream {
        let whole = self.streams[source].clone();
        self.uses[source].0 += 1;
        if dice.below(3) != 0 {
            return whole;
        }
        self.uses[source].1 = false;
        let (parts, overlap) = (dice.divisor(whole.len()), dice.among([0, 0, 1, 3]));
        let (part, len) = (dice.below(parts), whole.len() / parts);
        let cut = |object: &Vec<i32>| {
            [&vec![0; overlap], &object[..], &vec![0; overlap]].concat()[part * len..]
                [..len + 2 * overlap]
                .to_vec()
        };
        let fifo = self.graph.split_overlapping(whole.fifo, parts, overlap)[part];
        Stream { fifo, objects: whole.objects.iter().map(cut).collect() }
    }

    fn join(&mut self, dice: &mut Dice) {
        let rate = self.streams[self.pick(dice, None)].rate();
        let mut parts = Vec::new();
        for _ in 0..dice.among([1, 2, 3, 5]) {
            let source = self.pick(dice, Some(rate));
            parts.push(self.read(dice, source));
            self.uses[source].1 = false;
        }
        let fifo = self.graph.join(&self.name(), &Vec::from_iter(parts.iter().map(|it| it.fifo)));
        let object = |n: usize| parts.iter().flat_map(|it| it.objects[n].clone()).collect();
        self.add(fifo, (0..JOBS * rate).map(object).collect());
    }

    /// A kernel for each part of a split, and a join of what they write.
    fn split(&mut self, dice: &mut Dice) {
        let source = self.pick(dice, None);
        let whole = self.streams[source].clone();
        self.uses[source] = (self.uses[source].0 + 1, false);
        let count = dice.among((1..=8).filter(|&it| whole.len().is_multiple_of(it)));
        let share = whole.len() / count;
        let (columns, edge) = (dice.divisor(share), dice.among([Edge::Zeros, Edge::Repeat]));
        let radius = dice.among([0, 0, 0, 1, 2]).min(whole.len() / columns);
        let parts = self.graph.split_stencil(whole.fifo, count, [columns, radius], edge);
        let (code, mut written) =
            (code(1, vec![(2, false)], self.is_in_rust, self.is_for_npu), vec![]);
        for (n, part) in parts.into_iter().enumerate() {
            written.push(self.graph.fifo(&format!("{}.{n}th", self.name()), 2));
            let name = format!("k{}.{n}", self.streams.len());
            self.graph.kernel(&name, &code).reads(part).writes(written[n]);
        }
        let joined = |object: &Vec<i32>| {
            let image = Vec::from_iter(object.chunks(columns).map(<[i32]>::to_vec));
            let rows = bordered(&image, radius, edge).concat();
            let parts = rows.windows(share + 2 * radius * columns).step_by(share);
            parts.flat_map(|part| compute(&[part.into()], [2].into_iter()).concat()).collect()
        };
        let fifo = self.graph.join(&self.name(), &written);
        self.add(fifo, whole.objects.iter().map(joined).collect());
    }

    fn stencil(&mut self, dice: &mut Dice) {
        let source = self.pick(dice, None);
        let stream = self.read(dice, source);
        self.uses[source].1 = false;
        let rows = if dice.below(3) == 0 { dice.divisor(stream.rate()) } else { stream.rate() };
        let (radius, edge) = (dice.among([1, 1, 2]), dice.among([Edge::Zeros, Edge::Repeat]));
        let (name, fifo) = (format!("k{}", self.streams.len()), self.graph.fifo(&self.name(), 3));
        let code = code(2 * radius + 1, vec![(3, false)], self.is_in_rust, self.is_for_npu);
        self.graph
            .kernel(&name, &code)
            .reads_stencil(stream.fifo, [rows, radius], edge)
            .writes(fifo);
        let mut objects = Vec::new();
        for image in stream.objects.chunks(rows) {
            let rows = bordered(image, radius, edge);
            objects
                .extend(rows.windows(2 * radius + 1).flat_map(|it| compute(it, [3].into_iter())));
        }
        self.add(fifo, objects);
        let last = self.streams.len() - 1;
        (self.uses[last].1, self.writers[last]) = (true, Some(name));
    }

    /// Swaps the two outer loops of three over a block, and repeats that.
    fn rearrange(&mut self, dice: &mut Dice) {
        let source = self.pick(dice, None);
        let stream = self.read(dice, source);
        self.uses[source].1 = false;
        let batch = dice.divisor(stream.rate());
        let (block, blocks) = (batch * stream.len(), stream.rate() / batch);
        let run = dice.divisor(block);
        let across = dice.divisor(block / run);
        let (down, repeats) = (block / run / across, dice.among([1, 1, 2, 3, 12]));
        let repeats = if block * repeats > 1000 { 1 } else { repeats };
        let counts = (1..=6).filter(|n| 6 % (n * blocks) == 0 && (block * repeats) % n == 0);
        let len = block * repeats / dice.among(counts);
        let (sizes, strides) = ([repeats, across, down, run], [0, run, across * run, 1]);
        let fifo = self.graph.rearrange(&self.name(), stream.fifo, &sizes, &strides, len);
        let mut sent = Vec::new();
        for block in stream.objects.concat().chunks(block) {
            for column in (0..repeats).flat_map(|_| 0..across) {
                sent.extend(block.chunks(run).skip(column).step_by(across).flatten());
            }
        }
        self.add(fifo, sent.chunks(len).map(<[i32]>::to_vec).collect());
    }

    fn kernel(&mut self, dice: &mut Dice) {
        let sources = Vec::from_iter((0..1 + dice.below(2)).map(|_| self.pick(dice, None)));
        let reads = Vec::from_iter(sources.iter().map(|&source| self.read(dice, source)));
        let rate = (1..=6).find(|n| reads.iter().all(|it| n % it.rate() == 0)).unwrap();
        let (len, kept) = (
            dice.among([1, 3, 6, 16, 16]),
            if dice.below(4) == 0 { dice.divisor(rate) } else { 1 },
        );
        // For each, the firings for which it is held, its window and its delay.
        let mut mode = |it: &Stream| match rate / it.rate() {
            1 => dice.among([(1, 1, 0), (1, 1, 0), (1, 1, 0), (1, 2, 0), (1, 1, 1)]),
            held => (held, 1, 0),
        };
        let modes = Vec::from_iter(reads.iter().map(&mut mode));
        let mut objects = vec![vec![0; len]; JOBS * rate / kept];
        for firing in 0..JOBS * rate {
            let seen = reads.iter().zip(&modes).flat_map(|(stream, &(held, window, delay))| {
                (delay..delay + window).rev().map(move |age| {
                    match (firing / held).checked_sub(age) {
                        Some(object) => stream.objects[object].clone(),
                        None => vec![0; stream.len()],
                    }
                })
            });
            add(&mut objects[firing / kept], &compute(&Vec::from_iter(seen), [len].into_iter())[0]);
        }

        let (name, fifo) = (format!("k{}", self.streams.len()), self.graph.fifo(&self.name(), len));
        let arguments = modes.iter().map(|mode| mode.1).sum();
        let code = code(arguments, vec![(len, kept > 1)], self.is_in_rust, self.is_for_npu);
        let mut node = self.graph.kernel(&name, &code);
        for ((stream, &mode), &source) in reads.iter().zip(&modes).zip(&sources) {
            self.uses[source].1 &= mode == (1, 1, 0) && source == sources[0];
            node = match mode {
                (1, window, 0) => node.reads_window(stream.fifo, window),
                (1, _, delay) => node.reads_delayed(stream.fifo, delay),
                (held, ..) => node.reads_held(stream.fifo, held),
            };
        }
        _ = if kept == 1 { node.writes(fifo) } else { node.accumulates(fifo, kept) };

        // It may join the core of a kernel that feeds it.
        if let Some(feeder) = self.writers[sources[0]].clone().filter(|_| dice.below(3) == 0) {
            match self.fused.iter_mut().find(|group| group.contains(&feeder)) {
                Some(group) => group.push(name.clone()),
                None => self.fused.push(vec![feeder, name.clone()]),
            }
        }
        self.add(fifo, objects);
        let last = self.streams.len() - 1;
        (self.uses[last].1, self.writers[last]) = (kept == 1, Some(name));
    }

    /// Gives a port to each stream that nothing reads, and returns those.
    fn finish(&mut self) -> Vec<usize> {
        for group in &self.fused {
            self.graph.fuse(&Vec::from_iter(group.iter().map(String::as_str)));
        }
        for (n, stream) in self.streams.iter().enumerate().filter(|_| self.fused.is_empty()) {
            if self.uses[n] == (1, true) {
                let is_wide = stream.len().is_multiple_of(16);
                let way = if is_wide { Transport::Cascade } else { Transport::Stream };
                self.graph.set_transport(stream.fifo, way);
            }
        }
        let unread = Vec::from_iter((0..self.streams.len()).filter(|&n| self.uses[n].0 == 0));
        unread.iter().for_each(|&n| self.graph.output(&format!("y{n}"), self.streams[n].fifo));
        unread
    }
}

fn compare(board: &str, steps: Vec<Vec<u16>>, seed: u8) -> Result<(), TestCaseError> {
    let device = Device::open(&format!("virtual:{board},seed={seed}")).unwrap();
    let (chip, is_in_rust) = (device.info().chip, seed.is_multiple_of(4));
    let mut network = Network {
        is_for_npu: chip.generation() != Generation::Aie1,
        is_in_rust,
        ..Network::default()
    };
    for step in steps {
        let dice = &mut Dice(step.into_iter());
        match dice.below(15) {
            _ if network.streams.is_empty() => network.input(dice),
            0..=5 => network.kernel(dice),
            6 | 7 => network.rearrange(dice),
            8 | 9 => network.join(dice),
            10 => network.weights(dice),
            11 | 12 => network.stencil(dice),
            13 => network.split(dice),
            _ => network.input(dice),
        }
    }
    let outputs = network.finish();
    let mut program = match network.graph.build(chip) {
        Ok(program) => program,
        Err(error) => {
            let text = error.to_string();
            let is_named = ["`f", "`k", "`y", " f"].iter().any(|start| {
                text.split(start)
                    .skip(1)
                    .any(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
            });
            prop_assert!(is_named && !text.contains("fault"), "{text}");
            return Err(TestCaseError::reject(text));
        }
    };
    if !is_in_rust {
        program = Program::from_bytes(program.to_bytes().unwrap()).unwrap();
    }

    let (design, pool) = (device.load(&program).unwrap(), device.pool());
    for job in 0..JOBS {
        let port = |name: String| design.port(&name).unwrap();
        let part = |n: usize| {
            let stream = &network.streams[n];
            stream.objects[job * stream.rate()..][..stream.rate()].concat()
        };
        let receive = |&n: &usize| pool.alloc(part(n).len()).unwrap().from(port(format!("y{n}")));
        let send = |&n: &usize| pool.copy_from(&part(n)).unwrap().to(port(format!("f{n}")));
        let transfers = outputs.iter().map(receive).chain(network.inputs.iter().map(send));
        let buffers = design.submit(Vec::from_iter(transfers)).unwrap().wait(LONG).unwrap();
        for (&n, buffer) in outputs.iter().zip(buffers) {
            prop_assert_eq!(buffer.to_vec().unwrap(), part(n), "`f{}` in job {}", n, job);
        }
    }
    prop_assert_eq!(device.incidents(), []);
    Ok(())
}

fn steps() -> impl Strategy<Value = Vec<Vec<u16>>> {
    vec(vec(any::<u16>(), 32), 2..12)
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn on_aie1(steps in steps(), seed in any::<u8>()) {
        compare("vck5000", steps, seed)?;
    }

    #[test]
    fn on_aie2(steps in steps(), seed in any::<u8>()) {
        compare(if seed < 176 { "npu1" } else { "vek280" }, steps, seed)?;
    }

    #[test]
    fn on_aie2p(steps in steps(), seed in any::<u8>()) {
        compare("npu2", steps, seed)?;
    }
}
