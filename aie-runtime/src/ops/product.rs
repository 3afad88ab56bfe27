//! A matrix product on a grid of cores.
//!
//! Each core sums one block of the result. A row of cores shares its blocks of `a`, and a column
//! its blocks of `b`. The shims cut the blocks from the row-major matrices, memory tiles make the
//! kernel's tiles of them, and the results of a column are joined on their way back.

use std::marker::PhantomData;

use aie_hal::mem::Element;
use aie_hal::tile::{Description, TileKind};
use aie_hal::{Row, TileId};
use aie_kernel::library;
use aie_program::graph::{Code, Graph};
use aie_program::{Instructions, Program, Typed, bf16};

use super::rows::Rows;
use crate::{Buffer, Bytes, Design, Error, Pattern, Result};

/// The most rows and columns of cores. Each has a port, and no more streams can come down a column.
const GRID: [usize; 2] = [4, 8];
/// What a block's sides are a multiple of. That suits every shim, and all but the widest tiles.
const UNIT: usize = 16;

/// An element type whose matrices can be multiplied.
pub trait Factor: Typed + Element + sealed::Tiled {
    /// That of the result. Integers wrap.
    type Sum: Typed + Element;
}

mod sealed {
    pub trait Tiled {
        /// Into how many a block of sums is cut. Smaller ones leave sooner at the end of a job, but
        /// only a slow multiplier is kept fed with them.
        const CUTS: usize;

        /// The rows of a tile of `a`, its columns, and the columns of a tile of `b`. Then the kernel
        /// that adds a product of such tiles to its output.
        fn tiling(chip: &super::Description) -> ([usize; 3], super::Code);
    }
}

macro_rules! factors {
    ($($factor:ty => $sum:ty, $cuts:literal, |$chip:pat_param| $tiling:expr;)*) => {$(
        impl Factor for $factor {
            type Sum = $sum;
        }

        impl sealed::Tiled for $factor {
            const CUTS: usize = $cuts;

            fn tiling($chip: &Description) -> ([usize; 3], Code) {
                $tiling
            }
        }
    )*};
}

factors! {
    i8 => i32, 1, |_| ([8, 8, 8], Code::kernel::<library::matmul_i8<true>>());
    i16 => i32, 2, |_| ([4, 4, 4], Code::kernel::<library::matmul_i16<true>>());
    bf16 => f32, 1, |chip| match multiplies_floats_by_lanes(chip) {
        true => ([4, 4, 32], Code::kernel::<library::matmul_bf16_wide<f32, true>>()),
        false => ([4, 8, 4], Code::kernel::<library::matmul_bf16<f32, true>>()),
    };
}

/// Whether `chip` has a vector multiplier, but no matrix mode of that for `bf16`.
fn multiplies_floats_by_lanes(chip: &Description) -> bool {
    Code::has_matrix_mode::<i16>(chip) && !Code::has_matrix_mode::<bf16>(chip)
}

/// The design of a product with one inner size. Each job has as many rows and columns as it likes.
#[derive(Clone, Debug)]
pub struct Product<T> {
    chip: &'static Description,
    inner: usize,
    /// Rows and columns of cores.
    grid: [usize; 2],
    /// The rows, inner size and columns of one firing.
    block: [usize; 3],
    factor: PhantomData<T>,
}

impl<T: Factor> Product<T> {
    /// One that suits matrices of `rows` by `inner` and `inner` by `columns` on `chip`.
    pub fn new(
        chip: &'static Description,
        sizes @ [rows, inner, columns]: [usize; 3],
    ) -> Result<Self> {
        if sizes.iter().any(|&size| size == 0 || u32::try_from(size).is_err()) {
            return Err(Error::Invalid(format!("a product cannot have the sizes {sizes:?}")));
        }
        // Two blocks of sums take up to half of a core's memory.
        let memory = chip.data_memory(TileKind::Core).0 as usize;
        let side = 1 << ((memory / 4 / size_of::<T::Sum>()).ilog2() / 2);
        let cores =
            [usize::from(chip.rows() - chip.first_core_row().0), chip.shim_dma_columns().count()];
        let share = |size: usize, cores: usize, most: usize| {
            let blocks = size.div_ceil(cores * most) * cores;
            let block = size.div_ceil(blocks).next_multiple_of(UNIT);
            (block, cores.min(size.div_ceil(block)))
        };
        let (high, down) = share(rows, cores[0].min(GRID[0]), side);
        let (wide, across) = share(columns, cores[1].min(GRID[1]), side / T::CUTS);
        let wide = wide.next_multiple_of(T::tiling(chip).0[2]);
        let across = across.min(columns.div_ceil(wide));
        // Each factor's two blocks get a bank, as far as the sums and the stack leave room.
        let room = (memory / 16 * 15 - 2 * high * wide * size_of::<T::Sum>()) / (high + wide);
        let most = room.min(memory / 4 / high.max(wide)) / 2 / size_of::<T>() / UNIT * UNIT;
        // One that divides the inner size spares a copy.
        let mut depths = (most / 2..=most).rev().filter(|deep| deep.is_multiple_of(UNIT));
        let deep =
            depths.find(|&deep| inner.is_multiple_of(deep)).unwrap_or(share(inner, 1, most).0);
        let (grid, block) = ([down, across], [high, deep, wide]);
        Ok(Self { chip, inner, grid, block, factor: PhantomData })
    }

    /// Its graph, with the ports `a[ROW]`, `b[COLUMN]` and `c[COLUMN]`.
    pub fn graph(&self) -> Graph {
        let Self { chip, grid: [down, across], block: [high, deep, wide], .. } = *self;
        let (mut graph, ([r, s, t], code)) = (Graph::new(), T::tiling(chip));
        let mut tiled = |name: String, [rows, columns]: [usize; 2], tile| {
            let input = graph.input::<T>(&name, rows * columns);
            graph.tiled(&format!("{name}.tiles"), input, columns, tile)
        };
        let a =
            Vec::from_iter((0..down).map(|row| tiled(format!("a[{row}]"), [high, deep], [r, s])));
        let b =
            Vec::from_iter((0..across).map(|it| tiled(format!("b[{it}]"), [deep, wide], [s, t])));
        for (column, col) in (0..across).zip(chip.shim_dma_columns()) {
            let block = |row: usize| {
                let sums = graph.fifo::<T::Sum>(&format!("sums[{row},{column}]"), high * wide);
                let node = graph.kernel(&self.kernel_name(row, column), &code);
                let node = node
                    .reads(a[row])
                    .reads(b[column])
                    .accumulates(sums, self.inner.div_ceil(deep));
                let node = node.constant("inner", deep as i32);
                // With no tile to spare, only this arrangement leaves wires for all.
                if chip.is_npu() {
                    node.at(TileId::new(col, Row(chip.first_core_row().0 + row as u8)));
                }
                graph.untiled(&format!("rows[{row},{column}]"), sums, wide, [r, t])
            };
            let blocks = Vec::from_iter((0..down).map(block));
            let joined = graph.join(&format!("c[{column}]"), &blocks);
            graph.output(&format!("c[{column}]"), joined);
        }
        graph
    }

    fn kernel_name(&self, row: usize, column: usize) -> String {
        let [high, deep, wide] = self.block;
        format!("product {high}x{deep}x{wide}[{row},{column}]")
    }

    /// Another product's design could take the same transfers, and would mix them up.
    fn is_built_as(&self, design: &Design) -> bool {
        let Self { grid: [down, across], block: [high, ..], .. } = *self;
        let round = Bytes((high * self.padded(1, 1)[1] * size_of::<T>()) as u64);
        let parts = design.config.dataflow.iter().flat_map(|it| &it.components);
        let last = self.kernel_name(down - 1, across - 1);
        design.ports().len() == down + 2 * across
            && design.ports()[0].object_size() == Some(round)
            && parts.flat_map(|it| &it.kernels).any(|it| it.name == last)
    }

    /// What its jobs round `rows`, its inner size and `columns` up to. Matrices of these sizes go
    /// to the array as they are, and any others through copies in the device's memory.
    pub fn padded(&self, rows: usize, columns: usize) -> [usize; 3] {
        let Self { inner, grid: [down, across], block: [high, deep, wide], .. } = *self;
        let up = |size: usize, unit| size.checked_next_multiple_of(unit).unwrap_or(usize::MAX);
        [up(rows, down * high), up(inner, deep), up(columns, across * wide)]
    }

    /// Each port of a job, and its way through the [padded](Self::padded) matrix that has its first
    /// letter.
    ///
    /// # Errors
    /// [`Error::Invalid`] or [`Error::Pattern`] if the sizes are zero or too large.
    pub fn transfers(&self, rows: usize, columns: usize) -> Result<Vec<(String, Pattern)>> {
        let Self { grid: [down, across], block: [high, deep, wide], .. } = *self;
        let [rows, inner, columns] = self.padded(rows, columns);
        if [rows, columns].iter().any(|&size| u32::try_from(size).is_err()) {
            return Err(Error::Invalid(format!(
                "a product cannot have {rows} x {columns} results"
            )));
        }
        let (band, span) = (down * high, across * wide);
        let (bands, spans) = (rows / band, columns / span);
        let a = Pattern::of::<T>(
            &[bands, spans, inner / deep, high, deep],
            &[band * inner, 0, deep, inner, 1],
        )?;
        let b = Pattern::of::<T>(&[bands, spans, inner, wide], &[0, span, columns, 1])?;
        let c = Pattern::of::<T::Sum>(
            &[bands, spans, band, wide],
            &[band * columns, span, columns, 1],
        )?;
        let matrices = [
            ("a", a, down, high * inner * size_of::<T>()),
            ("b", b, across, wide * size_of::<T>()),
            ("c", c, across, wide * size_of::<T::Sum>()),
        ];
        let ports = matrices.into_iter().flat_map(|(name, pattern, count, step)| {
            (0..count).map(move |n| {
                Ok((format!("{name}[{n}]"), pattern.clone().offset_by(Bytes((n * step) as u64))?))
            })
        });
        ports.collect()
    }

    /// The instruction stream that exports `program`, which was built from [`graph`](Self::graph),
    /// to another host. Its three buffers are `a`, `b` and the result, all row-major.
    ///
    /// # Errors
    /// If the sizes are not [padded](Self::padded) ones, since a stream makes no copies.
    pub fn instructions(
        &self,
        program: &Program,
        rows: usize,
        columns: usize,
    ) -> Result<Instructions> {
        let (sizes, padded) = ([rows, self.inner, columns], self.padded(rows, columns));
        if sizes != padded {
            return Err(Error::Invalid(format!(
                "an exported product takes whole blocks; pad the sizes {sizes:?} to {padded:?}"
            )));
        }
        let transfers = self.transfers(rows, columns)?;
        let buffers = ["a", "b", "c"].map(|matrix| {
            let own = transfers.iter().filter(|(port, _)| port.starts_with(matrix));
            Vec::from_iter(own.map(|(port, pattern)| (port.as_str(), pattern.clone())))
        });
        Ok(program.instructions_by_buffer(self.chip, &buffers.each_ref().map(Vec::as_slice))?)
    }

    /// Multiplies two row-major matrices on `design`, which was built from [`graph`](Self::graph).
    /// Their lengths tell how many rows and columns they have.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a matrix is not a whole number of rows or columns of the inner size, or
    /// if `design` is not this product's. Otherwise the job's error.
    pub fn run(&self, design: &Design, a: &Buffer<T>, b: &Buffer<T>) -> Result<Buffer<T::Sum>> {
        if !self.is_built_as(design) {
            return Err(Error::Invalid(
                "the design was not built from this product's graph".into(),
            ));
        }
        let (inner, lens) = (self.inner, [a.len(), b.len()]);
        if lens.iter().any(|&len| len == 0 || !len.is_multiple_of(inner)) {
            return Err(Error::Invalid(format!(
                "matrices of {} and {} elements do not have the inner size {inner}",
                lens[0], lens[1]
            )));
        }
        let [rows, columns] = lens.map(|len| len / inner);
        let (device, [high, deep, wide]) = (design.device(), self.padded(rows, columns));
        let transfers = self.transfers(rows, columns)?;
        let deadline = super::deadline(device, transfers.iter().map(|it| it.1.size().0).sum());
        let c = device.pool().alloc::<T::Sum>(high * wide)?;
        let (a, b) = (resized(a, inner, [high, deep])?, resized(b, columns, [deep, wide])?);
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (name, pattern) in transfers {
            let port = design.port(&name)?;
            match name.as_bytes() {
                [b'a', ..] => sends.push(a.slice(..)?.to(port).with_pattern(pattern)),
                [b'b', ..] => sends.push(b.slice(..)?.to(port).with_pattern(pattern)),
                _ => receives.push(c.slice(..)?.from(port).with_pattern(pattern)),
            }
        }
        design.submit((sends, receives))?.wait(deadline)?;
        resized(&c, wide, [rows, columns])
    }
}

/// `matrix`, whose rows have `width`, cut or filled up with zeros to `rows` by `columns`.
fn resized<T: Typed + Element>(
    matrix: &Buffer<T>,
    width: usize,
    [rows, columns]: [usize; 2],
) -> Result<Buffer<T>> {
    if width == columns && rows * columns <= matrix.len() {
        return super::aligned(&matrix.slice(..rows * columns)?);
    }
    let copy = matrix.device().pool().zeroed(rows * columns)?;
    let common = [rows.min(matrix.len() / width), width.min(columns)];
    let target = Rows { buffer: &copy, start: 0, pitch: columns };
    Rows { buffer: matrix, start: 0, pitch: width }.copy_to(&target, common)?;
    Ok(copy)
}
