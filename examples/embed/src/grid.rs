//! The design, and the ways that its ports take through matrices.
//!
//! A column of four cores takes a *slice* of the tokens, and a row of cores makes one share of
//! their features. So a column's cores all read the same inputs, a row's the same packets, and a
//! column's outputs are joined into whole tokens. Tokens that do not fit take another *pass*.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::{Description, TileKind};
use aie_runtime::kernel::bf16;
use aie_runtime::{Buffer, Bytes, Pattern, Row, TileId};
use anyhow::{Result, ensure};

use crate::kernel::{DEPTH, GROUP, MOST_GROUPS, PANEL, SHARE, encoder, packet};
use crate::model::MOST_TOKENS;
use crate::packets::{ROUND, SHARES};

const CORE_MEMORY: Bytes = Bytes(64 * 1024);

/// How the tokens lie on the array.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    chip: &'static Description,
    pub(crate) columns: usize,
    /// The groups of tokens in a slice.
    pub(crate) groups: usize,
}

/// Part of a buffer, and the order in which a port moves it.
pub(crate) type Route = (Buffer<bf16>, Pattern);

impl Grid {
    pub(crate) fn check(chip: &'static Description) -> Result<()> {
        let memory = chip.data_memory(TileKind::Core);
        ensure!(
            memory >= CORE_MEMORY,
            "the design needs cores with {CORE_MEMORY} of memory, and those of {chip} have \
             {memory}; try --device virtual:npu1 or virtual:npu2"
        );
        Ok(())
    }

    /// Spreads `tokens` over as many cores as they can keep busy.
    pub(crate) fn new(chip: &'static Description, tokens: usize) -> Self {
        let most = chip.shim_dma_columns().count().min(MOST_TOKENS / (MOST_GROUPS * GROUP));
        let all = tokens.div_ceil(GROUP);
        let passes = all.div_ceil(most * MOST_GROUPS);
        let groups = all.div_ceil(most * passes);
        Self { chip, columns: all.div_ceil(groups * passes), groups }
    }

    pub(crate) fn by_tiles(&self) -> bool {
        Code::has_matrix_mode::<bf16>(self.chip)
    }

    /// The tokens of a slice.
    pub(crate) fn tokens(&self) -> usize {
        self.groups * GROUP
    }

    /// The slices of the whole passes that `tokens` take.
    pub(crate) fn slices(&self, tokens: usize) -> usize {
        tokens.div_ceil(self.tokens()).next_multiple_of(self.columns)
    }

    /// The design, with the ports `packets[SHARE]`, `inputs[COLUMN]` and `outputs[COLUMN]`.
    pub(crate) fn graph(&self) -> Graph {
        let (mut graph, code, chip) = (Graph::new(), Code::kernel::<encoder>(), self.chip);
        let packets: [_; SHARES] = std::array::from_fn(|share| {
            graph.input::<bf16>(&format!("packets[{share}]"), packet::LEN)
        });
        for (column, col) in (0..self.columns).zip(chip.shim_dma_columns()) {
            let inputs = graph.input::<bf16>(&format!("inputs[{column}]"), DEPTH * self.tokens());
            let shares: [_; SHARES] = std::array::from_fn(|share| {
                let name = format!("[{share},{column}]");
                let output = graph.fifo::<bf16>(&format!("share{name}"), SHARE * self.tokens());
                graph.set_depth(output, 1);
                graph
                    .kernel(&format!("encoder{name}"), &code)
                    .reads(inputs)
                    .reads(packets[share])
                    .accumulates(output, ROUND)
                    .constant("by_tiles", self.by_tiles().into())
                    .scratch_variables()
                    .at(TileId::new(col, Row(chip.first_core_row().0 + share as u8)));
                output
            });
            let outputs = graph.join(&format!("tokens[{column}]"), &shares);
            graph.output(&format!("outputs[{column}]"), outputs);
        }
        graph
    }

    /// Sends the last `features` of a `slice` of `matrix`, so many `times`.
    pub(crate) fn read(
        &self,
        matrix: &Matrix,
        slice: usize,
        features: usize,
        times: usize,
    ) -> Result<Route> {
        let (row, run) = (matrix.features * GROUP, DEPTH * GROUP);
        let start = slice * self.groups * row + row - features * GROUP;
        let sizes = [times, features / DEPTH, self.groups, run];
        Ok((matrix.buffer.slice(start..)?, Pattern::of::<bf16>(&sizes, &[0, run, row, 1])?))
    }

    /// Fills a `slice` of `matrix`, with 384 features from each round.
    pub(crate) fn write(&self, matrix: &Matrix, slice: usize) -> Result<Route> {
        let (row, run) = (matrix.features * GROUP, SHARE * GROUP);
        let pattern = Pattern::of::<bf16>(&[row / run, self.groups, run], &[run, row, 1])?;
        Ok((matrix.buffer.slice(slice * self.groups * row..)?, pattern))
    }

    /// The packet that has the keys of a `slice`, and the first of its 32 tokens that they are.
    pub(crate) fn key_place(&self, slice: usize) -> (usize, usize) {
        let together = PANEL / self.tokens();
        (slice / together, slice % together * self.tokens())
    }

    /// Fills in a `slice`'s keys and then its values. `packets` has those of each share in turn.
    pub(crate) fn write_keys(&self, packets: &Buffer<bf16>, slice: usize) -> Result<Route> {
        let (number, token) = self.key_place(slice);
        let start = number * packet::LEN + packet::BODY + token * SHARE;
        let sizes = [2, SHARES, self.tokens() * SHARE];
        let pattern = Pattern::of::<bf16>(&sizes, &[PANEL * SHARE, packets.len() / SHARES, 1])?;
        Ok((packets.slice(start..)?, pattern))
    }
}

/// Activations on the device, as `[group][feature][token]`.
pub(crate) struct Matrix {
    pub(crate) buffer: Buffer<bf16>,
    pub(crate) features: usize,
}

impl Matrix {
    /// Where a `feature` of a `token` lies.
    pub(crate) fn index(&self, token: usize, feature: usize) -> usize {
        (token / GROUP * self.features + feature) * GROUP + token % GROUP
    }
}
