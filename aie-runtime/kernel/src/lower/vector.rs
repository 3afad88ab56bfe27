//! The methods that only vectors and masks have.

use super::item::Item;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Element, Op, Product, Rounding, Shape, Type, Value};

impl Lowering {
    /// `ty` is that of the result if rustc's inference was needed, and otherwise the receiver's.
    pub(super) fn vector_method(
        &mut self,
        name: &str,
        values: &[Value],
        ty: Type,
    ) -> Flow<Option<Item>> {
        let lanes = ty.lanes;
        let value = match (name, values) {
            ("splat", &[a]) => self.broadcast(a, lanes)?,
            ("reduce_sum", &[a]) => self.reduce(Binary::Add, a)?,
            ("reduce_min", &[a]) => self.reduce(Binary::Min, a)?,
            ("reduce_max", &[a]) => self.reduce(Binary::Max, a)?,
            ("simd_eq", &[a, b]) => self.lanewise(Comparison::Eq, a, b)?,
            ("simd_ne", &[a, b]) => self.lanewise(Comparison::Ne, a, b)?,
            ("simd_lt", &[a, b]) => self.lanewise(Comparison::Lt, a, b)?,
            ("simd_le", &[a, b]) => self.lanewise(Comparison::Le, a, b)?,
            ("simd_gt", &[a, b]) => self.lanewise(Comparison::Lt, b, a)?,
            ("simd_ge", &[a, b]) => self.lanewise(Comparison::Le, b, a)?,
            ("any" | "all", &[mask]) => self.summarise(mask, name == "all")?,
            ("select", &[condition, then, otherwise]) => {
                let (then, otherwise) =
                    (self.broadcast(then, lanes)?, self.broadcast(otherwise, lanes)?);
                self.op(self.emit.ty(then), Op::Select { condition, then, otherwise })?
            }
            ("widening_mul", &[a, b]) => self.product(name, None, a, b, ty)?,
            ("mac" | "msc" | "mac_matrix" | "mac_sliding", &[total, a, b]) => {
                self.product(name, Some(total), a, b, ty)?
            }
            ("shift_saturate", &[a, by]) => self.narrow(a, by, Rounding::Down, ty)?,
            ("shift_round_saturate", &[a, by]) => self.narrow(a, by, Rounding::HalfUp, ty)?,
            ("shift_round_even_saturate", &[a, by]) => {
                self.narrow(a, by, Rounding::HalfEven, ty)?
            }
            ("concat", &[a, b]) => {
                self.concat(a, b).and_then(|both| self.op(ty, Op::Bitcast(both)))?
            }
            ("part", &[a, start]) => self.slice(a, start, lanes)?,
            ("slide", &[a, b, by]) => {
                self.concat(a, b).and_then(|both| self.slice(both, by, lanes))?
            }
            ("transpose", &[vector, rows, columns]) => {
                let (rows, columns) =
                    (self.required(rows, "the rows")?, self.required(columns, "the columns")?);
                let items = rows.saturating_mul(columns);
                if !lanes.is_multiple_of(items) {
                    return self
                        .fail(format!("{lanes} lanes are not a matrix of {rows} x {columns}"));
                }
                self.op(ty, Op::Transpose { vector, rows, columns, group: lanes / items })?
            }
            ("reversed", &[a]) => {
                let mut lanes = self.scatter(a)?;
                lanes.reverse();
                self.gather(lanes)?
            }
            ("to_array", &[a]) => return self.scatter(a).map(|lanes| Some(Item::Parts(lanes))),
            ("interleave" | "deinterleave", &[a, b]) => {
                let (rows, columns) = if name == "interleave" { (2, lanes) } else { (lanes, 2) };
                let vector = self.concat(a, b)?;
                let vector = self
                    .op(self.emit.ty(vector), Op::Transpose { vector, rows, columns, group: 1 })?;
                let halves = [0, lanes]
                    .map(|start| Item::Value(self.emit.op(ty, Op::Slice { vector, start })));
                return Ok(Some(Item::Parts(halves.into())));
            }
            _ => return Ok(None),
        };
        Ok(Some(Item::Value(value)))
    }

    fn concat(&mut self, a: Value, b: Value) -> Flow<Value> {
        let ty = self.emit.ty(a);
        self.op(ty.with_lanes(2 * ty.lanes), Op::Concat(a, b))
    }

    fn slice(&mut self, vector: Value, start: Value, lanes: u32) -> Flow<Value> {
        let (ty, start) = (self.emit.ty(vector), self.required(start, "the first lane")?);
        let inside = self.emit.boolean(start.saturating_add(lanes) <= ty.lanes);
        self.check(inside, |_| {
            format!("{lanes} lanes from {start} on do not lie within {}", ty.lanes)
        })?;
        self.op(ty.with_lanes(lanes), Op::Slice { vector, start })
    }

    /// Joins the upper half to the lower until one lane is left.
    pub(super) fn reduce(&mut self, op: Binary, mut vector: Value) -> Flow<Value> {
        while !self.emit.ty(vector).is_scalar() {
            let half = self.emit.ty(vector).with_lanes(self.emit.ty(vector).lanes / 2);
            let mut part = |start| match half.is_scalar() {
                true => {
                    let lane = self.emit.index(start);
                    self.op(half, Op::Extract { vector, lane })
                }
                false => self.op(half, Op::Slice { vector, start }),
            };
            let (low, high) = (part(0)?, part(half.lanes)?);
            vector = self.op(half, Op::Binary(op, low, high))?;
        }
        Ok(vector)
    }

    fn product(
        &mut self,
        name: &str,
        accumulator: Option<Value>,
        a: Value,
        mut b: Value,
        ty: Type,
    ) -> Flow<Value> {
        let sizes = (self.emit.ty(a).lanes, self.emit.ty(b).lanes);
        let shape = match name {
            "mac_sliding" if ty.lanes + sizes.1 - 1 > sizes.0 => {
                let needed = ty.lanes + sizes.1 - 1;
                return self
                    .fail(format!("these lanes and taps need {needed} samples, not {}", sizes.0));
            }
            "mac_sliding" => Shape::Sliding { taps: sizes.1 },
            "mac_matrix" => match Shape::matrix(sizes.0, sizes.1, ty.lanes) {
                Some(shape) => shape,
                None => {
                    let (a, b, result) = (sizes.0, sizes.1, ty.lanes);
                    return self
                        .fail(format!("no product of matrices of {a} and {b} lanes has {result}"));
                }
            },
            _ => {
                b = self.broadcast(b, ty.lanes)?;
                Shape::Lanes
            }
        };
        self.op(ty, Op::Product(Product { shape, accumulator, a, b, subtract: name == "msc" }))
    }

    fn narrow(&mut self, vector: Value, shift: Value, rounding: Rounding, ty: Type) -> Flow<Value> {
        let is_short = self.emit.compare_with(Comparison::Lt, shift, 32);
        self.check(is_short, |_| "the shift must be less than 32".into())?;
        let is_long = matches!(self.emit.ty(vector).element, Element::U32 | Element::I64);
        let vector = self.convert(vector, if is_long { Element::I64 } else { Element::I32 })?;
        self.op(ty, Op::Narrow { vector, shift, rounding })
    }

    fn scatter(&mut self, vector: Value) -> Flow<Vec<Item>> {
        let place = self.temporary(Item::Value(vector));
        self.items(&place, self.emit.ty(vector).lanes)
    }

    /// A vector of scalars. Those that are constants cost nothing.
    pub(super) fn gather(&mut self, scalars: Vec<Item>) -> Flow<Value> {
        let scalars = scalars.into_iter().map(|item| self.value(item)).collect::<Flow<Vec<_>>>()?;
        let Some(&first) = scalars.first() else { return self.fail("a vector needs lanes") };
        let ty = self.emit.ty(first).with_lanes(scalars.len() as u32);
        if scalars.iter().all(|&scalar| scalar == first) {
            return self.broadcast(first, ty.lanes);
        }
        self.ensure_lanes(ty)?;
        let known = scalars.iter().map(|&scalar| self.emit.lanes(scalar).map_or(0, |bits| bits[0]));
        let mut vector = self.emit.constant(ty, known.collect());
        for (lane, scalar) in scalars.into_iter().enumerate() {
            if self.emit.lanes(scalar).is_none() {
                let lane = self.emit.index(lane);
                vector = self.op(ty, Op::Insert { vector, lane, scalar })?;
            }
        }
        Ok(vector)
    }

    pub(super) fn swizzle(&mut self, vector: Item, lanes: Item) -> Flow<Item> {
        let (vector, lanes) = (self.temporary(vector), self.sequence(lanes)?);
        let vector = self.resolve(vector)?;
        let count = self.required(lanes.count, "the length")?;
        let pick = |index| {
            let index = self.emit.index(index);
            let lane = self.nth(&lanes, index).and_then(|lane| self.value(lane))?;
            self.checked_item(&vector, lane).and_then(|lane| self.read(&lane))
        };
        let scalars = (0..count).map(pick).collect::<Flow<_>>()?;
        self.gather(scalars).map(Item::Value)
    }
}
