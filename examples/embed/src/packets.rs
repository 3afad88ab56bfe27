//! The model as packets for the cores: weights in their order, and what to do with them.
//!
//! A *round* is six packets. In it 384 input features pass a core, and one output leaves it, which
//! holds nothing unless the round ends by sending.

use aie_runtime::kernel::bf16;

use crate::kernel::product::weight_index;
use crate::kernel::{DEPTH, PANEL, SHARE, packet, step};
use crate::model::{FEATURES, HEADS, Layer, Linear, Norm};

/// The packets of a round.
pub(crate) const ROUND: usize = FEATURES / DEPTH;
/// How many cores make the features of one token.
pub(crate) const SHARES: usize = FEATURES / SHARE;

type Packet = [bf16; packet::LEN];

/// Whole rounds of packets for the cores of one share.
pub(crate) struct Packets {
    share: usize,
    by_tiles: bool,
    all: Vec<Packet>,
}

impl Packets {
    pub(crate) fn new(share: usize, by_tiles: bool) -> Self {
        Self { share, by_tiles, all: Vec::new() }
    }

    pub(crate) fn elements(&self) -> &[bf16] {
        self.all.as_flattened()
    }

    /// Two rounds, which each read the layer's input and send the keys and the values.
    pub(crate) fn keys_and_values(&mut self, norm: &Norm, layer: &Layer) {
        self.project(norm, &layer.key, 1.0, step::SEND);
        self.project(norm, &layer.value, 1.0, step::SEND);
    }

    /// A round that reads the layer's input, and leaves the queries in the cores.
    pub(crate) fn queries(&mut self, norm: &Norm, layer: &Layer) {
        self.project(norm, &layer.query, ((FEATURES / HEADS) as f32).sqrt().recip(), 0);
    }

    /// Rounds that read masks, and send the context. Their bodies are for keys and values.
    pub(crate) fn attend(&mut self, rounds: usize) {
        let packets = self.push(rounds, step::ATTEND);
        add_steps(&mut packets[0], step::START | step::CLEAR);
        add_steps(&mut packets[rounds * ROUND - 1], step::AVERAGE | step::SEND);
    }

    /// A round for each 384 outputs of `linear`, whose input is the `norm` of what it reads.
    pub(crate) fn project(&mut self, norm: &Norm, linear: &Linear, scale: f32, ending: u16) {
        let (share, by_tiles) = (self.share, self.by_tiles);
        for round in 0..linear.bias.len() / FEATURES {
            // All rounds of a job read the same tokens.
            let is_first = self.all.is_empty();
            let packets = self.push(1, step::MULTIPLY);
            if is_first {
                measure(packets, norm);
            }
            for output in 0..SHARE {
                let number = round * FEATURES + share * SHARE + output;
                let row = &linear.weights[number * FEATURES..][..FEATURES];
                let (row, offset) = fold(norm, row, scale);
                place(packets, output, &row, by_tiles);
                let bias = scale * linear.bias[number] + offset;
                packets[ROUND - 1][packet::BIAS + output] = bf16::from_f32(bias);
            }
            add_steps(&mut packets[0], step::CLEAR);
            add_steps(&mut packets[ROUND - 1], step::PROJECT | ending);
        }
    }

    /// A round that leaves the `norm` of what it reads in the cores.
    pub(crate) fn normalise(&mut self, norm: &Norm, ending: u16) {
        let first = self.share * SHARE;
        let packets = self.push(1, step::KEEP);
        measure(packets, norm);
        for (number, packet) in packets.iter_mut().enumerate() {
            let panel = (number * DEPTH / PANEL).wrapping_sub(first / PANEL);
            packet[packet::FIRST_PANEL] = bf16::from_bits(panel as u16);
        }
        let last = &mut packets[ROUND - 1];
        add_steps(last, step::NORMALISE | ending);
        for own in 0..SHARE {
            last[packet::BIAS + own] = bf16::from_f32(norm.bias[first + own]);
            last[packet::BODY + own] = bf16::from_f32(norm.gain[first + own] * unit_length());
        }
    }

    /// A round for each 384 inputs of `linear`, which add its output to a norm and send that.
    pub(crate) fn add(&mut self, linear: &Linear) {
        let (first, by_tiles) = (self.share * SHARE, self.by_tiles);
        let inputs = linear.weights.len() / FEATURES;
        let (packets, last) = (self.push(inputs / FEATURES, step::MULTIPLY), inputs / DEPTH - 1);
        for output in 0..SHARE {
            let row = &linear.weights[(first + output) * inputs..][..inputs];
            place(packets, output, row, by_tiles);
            packets[last][packet::BIAS + output] = bf16::from_f32(linear.bias[first + output]);
        }
        add_steps(&mut packets[0], step::CLEAR);
        add_steps(&mut packets[last], step::ADD | step::SEND);
    }

    fn push(&mut self, rounds: usize, steps: u16) -> &mut [Packet] {
        let (start, mut packet) = (self.all.len(), [bf16::ZERO; packet::LEN]);
        add_steps(&mut packet, steps);
        self.all.resize(start + rounds * ROUND, packet);
        &mut self.all[start..]
    }
}

fn add_steps(packet: &mut Packet, steps: u16) {
    packet[packet::STEPS] = bf16::from_bits(packet[packet::STEPS].to_bits() | steps);
}

/// Deals the weights of one `output` to the packets.
fn place(packets: &mut [Packet], output: usize, row: &[f32], by_tiles: bool) {
    for (packet, weights) in packets.iter_mut().zip(row.chunks(DEPTH)) {
        for (input, &weight) in weights.iter().enumerate() {
            packet[packet::BODY + weight_index(output, input, by_tiles)] = bf16::from_f32(weight);
        }
    }
}

/// The length of a token whose variance is 1. The cores scale tokens to a length of 1.
fn unit_length() -> f32 {
    (FEATURES as f32).sqrt()
}

/// Has a `round` find what `norm` needs to know of the tokens that it reads.
fn measure(round: &mut [Packet], norm: &Norm) {
    round.iter_mut().for_each(|packet| add_steps(packet, step::MEASURE));
    add_steps(&mut round[0], step::START);
    add_steps(&mut round[ROUND - 1], step::SETTLE);
    round[ROUND - 1][packet::EPSILON] = bf16::from_f32(norm.epsilon * FEATURES as f32);
}

/// Moves the gain, the centring and the bias of `norm` into a `row` of weights that reads it.
/// Gives the new row, and what to add to its bias.
fn fold(norm: &Norm, row: &[f32], scale: f32) -> (Vec<f32>, f32) {
    let factor = scale * unit_length();
    let mut folded = Vec::from_iter(row.iter().zip(&norm.gain).map(|(a, b)| a * b * factor));
    let mean = folded.iter().sum::<f32>() / FEATURES as f32;
    folded.iter_mut().for_each(|weight| *weight -= mean);
    (folded, scale * row.iter().zip(&norm.bias).map(|(a, b)| a * b).sum::<f32>())
}
