//! Transfers of one job that touch the same bytes.
//!
//! They run at the same time. Writing what the job also reads is safe only if each byte comes no
//! earlier in the output's stream than in the input's, since the design has then read it already.

use std::collections::HashMap;
use std::ops::Range;

use aie_hal::aql::command::Channel;
use aie_hal::{Col, Direction};
use rangemap::RangeMap;
use smallvec::SmallVec;

use super::ShimPort;
use crate::backend::TransferSpec;
use crate::error::{Error, Result};

/// A transfer, and how many bytes the job moves on its channel before it.
type Placed<'t> = (&'t TransferSpec, u64);

/// The addresses of each run, and its place in the channel's stream less its address.
fn runs((transfer, before): Placed<'_>) -> impl Iterator<Item = (Range<u64>, i128)> {
    let base = transfer.memory.addresses().start;
    transfer.order.runs().scan(before, move |place, (offset, len)| {
        let start = base + offset.0;
        let skew = i128::from(std::mem::replace(place, *place + len.0)) - i128::from(start);
        Some((start..start + len.0, skew))
    })
}

fn port(channel: Channel) -> ShimPort {
    ShimPort::new(channel.col, channel.index)
}

/// Refuses transfers that would spoil each other, and returns each input and output that work in
/// place. Whether the design reads the one before it writes the other remains to be checked.
pub(super) fn check(transfers: &[TransferSpec]) -> Result<Vec<(Channel, Channel)>> {
    let addresses = |(index, it): (usize, &TransferSpec)| (it.memory.addresses(), index);
    let mut spans: SmallVec<[_; 8]> = transfers.iter().enumerate().map(addresses).collect();
    spans.sort_unstable_by_key(|(span, _)| span.start);
    if spans.array_windows().all(|[(first, _), (second, _)]| first.end <= second.start) {
        return Ok(Vec::new());
    }
    let (mut reach, mut suspects) = (0, vec![false; transfers.len()]);
    for (nth, (span, index)) in spans.iter().enumerate() {
        let next = spans.get(nth + 1).map(|(next, _)| next.start);
        suspects[*index] = span.start < reach || next.is_some_and(|next| next < span.end);
        reach = reach.max(span.end);
    }
    if !transfers.iter().zip(&suspects).any(|(it, &is_suspect)| is_suspect && it.memory.writes()) {
        return Ok(Vec::new());
    }

    let mut moved: HashMap<(Col, Direction, u8), u64> = HashMap::new();
    let placed = transfers.iter().zip(suspects).filter_map(|(transfer, is_suspect)| {
        let Channel { col, direction, index, .. } = transfer.channel;
        let moved = moved.entry((col, direction, index)).or_default();
        let before = std::mem::replace(moved, *moved + transfer.order.size().0);
        is_suspect.then_some((transfer, before))
    });
    let (outputs, inputs): (Vec<_>, Vec<_>) = placed.partition(|(it, _)| it.memory.writes());

    // The first write of each byte.
    let mut written: RangeMap<u64, (Channel, i128)> = RangeMap::new();
    for output @ (&TransferSpec { channel, .. }, _) in outputs {
        for (run, skew) in runs(output) {
            if let Some((_, &(other, _))) = written.overlapping(&run).find(|it| it.1.0 != channel) {
                return Err(Error::Invalid(format!(
                    "the job writes the same bytes from ports {} and {}, in no certain order",
                    port(other),
                    port(channel)
                )));
            }
            for gap in written.gaps(&run).collect::<Vec<_>>() {
                written.insert(gap, (channel, skew));
            }
        }
    }
    let mut in_place = Vec::new();
    for input @ (&TransferSpec { channel, .. }, _) in inputs {
        for (run, read_skew) in runs(input) {
            for (_, &(output, write_skew)) in written.overlapping(&run) {
                if write_skew < read_skew {
                    return Err(Error::Invalid(format!(
                        "the job would overwrite bytes from port {} before it has sent them to \
                         port {}: work in place must visit them in the same order, so use a \
                         second buffer",
                        port(output),
                        port(channel)
                    )));
                }
                if !in_place.contains(&(channel, output)) {
                    in_place.push((channel, output));
                }
            }
        }
    }
    Ok(in_place)
}
