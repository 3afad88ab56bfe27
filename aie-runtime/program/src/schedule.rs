//! The order in which a graph can take its ports, and so in which a stream may wait for them.
//!
//! `build` simulates a round, and numbers the objects that cross the ports. That order is one way
//! to finish the round, and so is every start of it. A transfer therefore ends once the host has
//! offered all that comes before its last byte, whatever the array does in the meantime.

/// When the objects of one port move, among those of all ports of its component.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Turns {
    /// The port's name.
    pub port: String,
    /// The bytes of one object.
    pub object: u32,
    /// Each run of objects: how many turns each comes after the one before, and how many there are.
    pub runs: Vec<(u32, u32)>,
}

/// A round, a turn in it, and a byte of that turn's object.
pub(crate) type Moment = (u64, u64, u64);

impl Turns {
    /// `turns` has the rising number of each object of a round.
    pub(crate) fn new(port: String, object: u32, turns: &[u32]) -> Self {
        let earlier = [0].iter().chain(turns);
        let gaps = Vec::from_iter(turns.iter().zip(earlier).map(|(turn, before)| turn - before));
        let runs = gaps.chunk_by(u32::eq).map(|run| (run[0], run.len() as u32)).collect();
        Self { port, object, runs }
    }

    /// The bytes of a round, unless there are none or too many to count.
    pub(crate) fn round(&self) -> Option<u64> {
        let objects = self.runs.iter().try_fold(0u32, |sum, run| sum.checked_add(run.1))?;
        Some(u64::from(objects) * u64::from(self.object)).filter(|&bytes| bytes != 0)
    }

    /// Tells when the port moves each byte, counted from the start of a round.
    pub(crate) fn clock(&self) -> impl Fn(u64) -> Moment + '_ {
        let (round, object) = (self.round().unwrap_or(1), u64::from(self.object.max(1)));
        // For each run, the objects and the turns before it.
        let mut sums = (0u64, 0u64);
        let starts = Vec::from_iter(self.runs.iter().map(|&(gap, count)| {
            let (gap, count) = (u64::from(gap), u64::from(count));
            let after = (sums.0 + count, sums.1.saturating_add(gap * count));
            (std::mem::replace(&mut sums, after), gap)
        }));
        move |byte| {
            let index = byte % round / object;
            let run = starts[..starts.partition_point(|((first, _), _)| *first <= index)].last();
            let turn = run.map_or(0, |((first, turn), gap)| turn + gap * (index - first + 1));
            (byte / round, turn, byte % object)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_moves_at_the_turn_of_its_object() {
        let numbers = [0, 1, 2, 7, 12, 13];
        let turns = Turns::new("x".into(), 8, &numbers);
        assert_eq!(turns.runs, [(0, 1), (1, 2), (5, 2), (1, 1)]);
        for byte in 0..200 {
            let expected = (byte / 48, numbers[byte as usize / 8 % 6].into(), byte % 8);
            assert_eq!(turns.clock()(byte), expected);
        }
    }
}
