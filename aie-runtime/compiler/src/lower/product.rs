//! Products of any shape and type, from the modes that the multiplier has.

use aie_kernel::ir::{Element, Shape, Type};

use super::emitter::{Emitter, RESULT};
use super::registers::x;
use super::vector::{Form, Vector};
use crate::machine::Inst;
use crate::target::{Class, Multiplier, Pattern, VECTOR_BYTES};

#[derive(Clone)]
pub(super) struct Factors {
    pub(super) shape: Shape,
    pub(super) a: Vector,
    pub(super) b: Vector,
    pub(super) subtract: bool,
}

/// What a product is added to.
#[derive(Clone)]
enum Start {
    Zero,
    Sum(Vector),
    /// Lanes of 64 bits, moved 16 bits to the left.
    Shifted(Vector),
}

impl Start {
    fn map(&self, change: impl FnOnce(&Vector) -> Vector) -> Self {
        match self {
            Self::Zero => Self::Zero,
            Self::Sum(sum) => Self::Sum(change(sum)),
            Self::Shifted(sum) => Self::Shifted(change(sum)),
        }
    }
}

impl Factors {
    fn with(&self, shape: Shape, a: Vector, b: Vector) -> Self {
        Self { shape, a, b, subtract: self.subtract }
    }
}

/// A mask of so many lanes.
fn mask(lanes: u32, is_set: impl Fn(u32) -> bool) -> Vector {
    Vector::new(
        Type::vector(Element::Bool, lanes),
        Form::Constant((0..lanes).map(|it| is_set(it).into()).collect()),
    )
}

/// `vector` with each group of so many lanes `times` times in a row.
fn repeated(vector: &Vector, group: u32, times: u32) -> Vector {
    (0..times.ilog2()).fold(vector.clone(), |it, _| it.concat(&it).transposed(2, group))
}

impl Emitter {
    pub(super) fn product(&self, ty: Type, sum: Option<&Vector>, factors: &Factors) -> Vector {
        let start =
            sum.filter(|sum| !sum.is_zero()).map_or(Start::Zero, |sum| Start::Sum(sum.clone()));
        let Factors { shape, a, b, .. } = factors;
        match *shape == Shape::Lanes && a.is_uniform() {
            true => self.accumulate(ty, &start, &factors.with(*shape, b.clone(), a.clone())),
            false => self.accumulate(ty, &start, factors),
        }
    }

    /// The modes for results of `element` whose factors are wide enough.
    fn modes(
        &self,
        element: Element,
        factors: &Factors,
    ) -> impl Iterator<Item = &'static Multiplier> {
        let [a, b] = [&factors.a, &factors.b].map(|it| it.element().bits());
        let modes = self.description.vectors.iter().flat_map(|vectors| vectors.multipliers);
        let fits = move |mode: u32, ours: u32| mode == ours || (mode, ours) == (16, 8);
        modes.filter(move |it| {
            it.is_float == element.is_float()
                && it.bits[2] == element.bits()
                && fits(it.bits[0], a)
                && fits(it.bits[1], b)
        })
    }

    fn accumulate(&self, ty: Type, start: &Start, factors: &Factors) -> Vector {
        let cost = |mode: &&Multiplier| cost(mode, ty, factors);
        if let Some(mode) =
            self.modes(ty.element, factors).filter(|it| cost(it).is_some()).min_by_key(cost)
        {
            let [a, b] =
                [(&factors.a, mode.bits[0]), (&factors.b, mode.bits[1])].map(|(it, bits)| {
                    if it.element().bits() < bits { self.unpacked(it) } else { it.clone() }
                });
            return self.in_mode(mode, ty, start, &factors.with(factors.shape, a, b));
        }
        let Factors { shape, a, b, .. } = factors;
        match *shape {
            _ if a.element().bits().max(b.element().bits()) == 32 => {
                self.add_to(start, &self.by_half_words(ty, factors, usize::MAX), false)
            }
            Shape::Matrix { m, k, n } if n * b.element().bytes() >= VECTOR_BYTES => {
                self.matrix_by_rows(ty, start, factors, [m, k, n])
            }
            Shape::Matrix { m, k, n } => self.matrix_by_lanes(ty, start, factors, [m, k, n]),
            Shape::Sliding { taps } => {
                let add_tap = |start: &Start, tap| {
                    let factor = Vector::splat(
                        b.ty.with_lanes(ty.lanes),
                        self.extract(b.clone(), (tap as i32).into()),
                    );
                    self.accumulate(
                        ty,
                        start,
                        &factors.with(Shape::Lanes, a.slice(tap, ty.lanes), factor),
                    )
                };
                (1..taps).fold(add_tap(start, 0), |sum, tap| add_tap(&Start::Sum(sum), tap))
            }
            Shape::Lanes => {
                // Each product is exact in 32 bits.
                let is_signed = a.element().is_signed() || b.element().is_signed();
                let exact = self.multiply_lanes(Element::I32, None, a, b).cast(if is_signed {
                    Element::I32
                } else {
                    Element::U32
                });
                self.add_to(start, &self.widened(&exact, ty.element, 0.into()), factors.subtract)
            }
        }
    }

    fn add_to(&self, start: &Start, terms: &Vector, subtract: bool) -> Vector {
        match start {
            Start::Zero if subtract => {
                self.add_sums(&Vector::filled(terms.ty, 0), terms, true, false)
            }
            Start::Zero => terms.clone(),
            Start::Sum(sum) => self.add_sums(sum, terms, subtract, false),
            Start::Shifted(sum) => self.add_sums(sum, terms, subtract, true),
        }
    }

    /// Lanes of 64 bits whose low words are those of the products of words, if a mode makes such lanes.
    pub(super) fn low_words(&self, factors: &Factors) -> Option<Vector> {
        let ([a, _], [b, _]) = (self.half_words(&factors.a), self.half_words(&factors.b));
        let (ty, halves) = (a.ty.with_element(Element::I64), factors.with(factors.shape, a, b));
        self.modes(ty.element, &halves).find_map(|mode| cost(mode, ty, &halves))?;
        Some(self.by_half_words(ty, factors, 2))
    }

    /// Long multiplication with digits of 16 bits, as far as the lowest `places` of them.
    fn by_half_words(&self, ty: Type, factors: &Factors, places: usize) -> Vector {
        let digits = |it: &Vector| {
            if it.element().bits() == 32 { self.half_words(it).to_vec() } else { vec![it.clone()] }
        };
        let (left, right) = (digits(&factors.a), digits(&factors.b));
        let mut sum = Start::Zero;
        let mut result = factors.a.clone();
        for place in (0..places.min(left.len() + right.len() - 1)).rev() {
            for (a, b) in left
                .iter()
                .enumerate()
                .filter_map(|(at, a)| Some((a, right.get(place.checked_sub(at)?)?)))
            {
                result =
                    self.accumulate(ty, &sum, &factors.with(factors.shape, a.clone(), b.clone()));
                sum = Start::Sum(result.clone());
            }
            sum = Start::Shifted(result.clone());
        }
        result
    }

    /// Adds each row of `b`, times one lane of `a`, to a row of the result. That takes no shuffles.
    fn matrix_by_rows(
        &self,
        ty: Type,
        start: &Start,
        factors: &Factors,
        [m, k, n]: [u32; 3],
    ) -> Vector {
        let Factors { a, b, .. } = factors;
        let add = |start: &Start, row: u32, step: u32| {
            let lane = self.extract(a.clone(), ((row * k + step) as i32).into());
            let (line, factor) = (b.slice(step * n, n), Vector::splat(a.ty.with_lanes(n), lane));
            self.accumulate(ty.with_lanes(n), start, &factors.with(Shape::Lanes, line, factor))
        };
        let first = |row| add(&start.map(|sum| sum.slice(row * n, n)), row, 0);
        let rows = (1..k).fold(Vec::from_iter((0..m).map(first)), |rows, step| {
            (0..).zip(rows).map(|(row, sum)| add(&Start::Sum(sum), row, step)).collect()
        });
        Vector::joined(&rows)
    }

    /// Lays the factors out so that each lane has one product, with the terms of a sum `m * n` apart.
    fn matrix_by_lanes(
        &self,
        ty: Type,
        start: &Start,
        factors: &Factors,
        [m, k, n]: [u32; 3],
    ) -> Vector {
        let (a, b) = (repeated(&factors.a.transposed(m, 1), 1, n), repeated(&factors.b, n, m));
        let wide = ty.with_lanes(
            (self.usual_chunk(ty.element) / ty.element.bytes()).clamp(m * n, m * n * k),
        );
        let add = |start: &Start, at| {
            self.accumulate(
                wide,
                start,
                &factors.with(Shape::Lanes, a.slice(at, wide.lanes), b.slice(at, wide.lanes)),
            )
        };
        let first = add(if wide == ty { start } else { &Start::Zero }, 0);
        let later = (wide.lanes..m * n * k).step_by(wide.lanes as usize);
        let mut sum = later.fold(first, |sum, at| add(&Start::Sum(sum), at));
        if wide == ty {
            return sum;
        }
        while sum.ty != ty {
            let [low, high] = sum.halves();
            sum = self.add_sums(&low, &high, false, false);
        }
        self.add_to(start, &sum, false)
    }

    fn in_mode(&self, mode: &Multiplier, ty: Type, start: &Start, factors: &Factors) -> Vector {
        let Factors { a, b, .. } = factors;
        // The result in pieces of so many lanes, each from the lane that it starts at.
        let in_pieces = |lanes: usize, piece: &dyn Fn(u32, Type, Start) -> Vector| {
            let whole = ty.with_lanes(lanes as u32);
            let piece = |at| piece(at, whole, start.map(|sum| sum.slice(at, whole.lanes)));
            Vector::joined(&(0..ty.lanes).step_by(lanes).map(piece).collect::<Vec<_>>())
                .slice(0, ty.lanes)
        };
        let issue = |ty, start: &Start, a, b| {
            self.issue(mode, ty, start, &factors.with(factors.shape, a, b))
        };
        match (mode.pattern, factors.shape) {
            (Pattern::Matrix(tile), Shape::Matrix { m, k, n }) => {
                self.tiled(mode, tile.map(|it| it as u32), ty, start, factors, [m, k, n])
            }
            (Pattern::Matrix([rows, side, _]), Shape::Sliding { taps }) => {
                self.sliding_by_matrices(mode, [rows as u32, side as u32, taps], ty, start, factors)
            }
            (Pattern::Matrix([rows, side, _]), Shape::Lanes) => {
                let (side, lanes) = (side as u32, (side * side) as u32);
                let all = Vector::splat(b.ty.with_lanes(lanes), self.lane(b, 0.into())[0]);
                let diagonal = self.selected(
                    &mask(lanes, |it| it % (side + 1) == 0),
                    &all,
                    &Vector::filled(all.ty, 0),
                );
                in_pieces(rows * side as usize, &|at, ty, start| {
                    issue(ty, &start, a.slice(at, ty.lanes), diagonal.clone())
                })
            }
            (Pattern::Sliding { lanes, taps: most }, Shape::Sliding { taps }) => {
                let most = most as u32;
                let b = if taps.is_multiple_of(most) {
                    b.clone()
                } else {
                    self.first_lanes(b, taps).padded(taps.next_multiple_of(most))
                };
                in_pieces(lanes, &|at, ty, start| {
                    let span = |tap| ty.lanes + most.min(taps - tap) - 1;
                    let step = |start: &Start, tap| {
                        issue(ty, start, a.slice(at + tap, span(tap)), b.slice(tap, most))
                    };
                    (most..taps)
                        .step_by(most as usize)
                        .fold(step(&start, 0), |sum, tap| step(&Start::Sum(sum), tap))
                })
            }
            (Pattern::LanePairs(lanes), _) => in_pieces(lanes, &|at, ty, start| {
                let [a, b] = [a, b].map(|it| it.slice(at, ty.lanes));
                let [a, b] = [a, b].map(|it| {
                    Vector::new(
                        it.ty.with_lanes(2 * ty.lanes),
                        Form::Concat(it.clone(), Vector::filled(it.ty, 0)),
                    )
                });
                issue(ty, &start, a, b)
            }),
            (Pattern::Lanes(lanes) | Pattern::Sliding { lanes, .. }, _) => {
                in_pieces(lanes, &|at, ty, start| {
                    issue(ty, &start, a.slice(at, ty.lanes), b.slice(at, ty.lanes))
                })
            }
        }
    }

    /// Column c of each tile of `b` is the taps moved down by c. A row of `a` then gives as many
    /// neighbouring results as a tile has columns.
    fn sliding_by_matrices(
        &self,
        mode: &Multiplier,
        [rows, side, taps]: [u32; 3],
        ty: Type,
        start: &Start,
        factors: &Factors,
    ) -> Vector {
        let (Factors { a, b, .. }, piece) = (factors, ty.with_lanes(rows * side));
        let steps = (taps + side - 1).div_ceil(side);
        let (length, lead) =
            ((steps * side).next_power_of_two(), VECTOR_BYTES / b.element().bytes());
        let line = Vector::filled(b.ty.with_lanes(lead), 0)
            .concat(&self.first_lanes(b, taps).padded(length));
        let columns: Vec<_> = (0..side).map(|column| line.slice(lead - column, length)).collect();
        let tiles = Vector::joined(&columns).transposed(side, 1);
        let tile = |step| self.in_own_half(&tiles.slice(step * side * side, side * side));
        let tiles: Vec<Vector> = (0..steps).map(tile).collect();
        let firsts = (0..ty.lanes).step_by(piece.lanes as usize);
        let mut sums: Vec<Start> =
            firsts.map(|at| start.map(|sum| sum.slice(at, piece.lanes))).collect();
        let mut results = vec![a.clone(); sums.len()];
        // All that need one stretch of `a` take it in a row.
        for stretch in 0..steps + rows * (sums.len() as u32 - 1) {
            let samples = a.slice(stretch * side, piece.lanes);
            for (at, sum) in sums.iter_mut().enumerate() {
                if let Some(tile) = tiles.get(stretch.wrapping_sub(rows * at as u32) as usize) {
                    let factors = factors.with(factors.shape, samples.clone(), tile.clone());
                    results[at] = self.issue(mode, piece, sum, &factors);
                    *sum = Start::Sum(results[at].clone());
                }
            }
        }
        Vector::joined(&results).slice(0, ty.lanes)
    }

    /// `vector` with zeros from lane `count` on. It may get shorter.
    fn first_lanes(&self, vector: &Vector, count: u32) -> Vector {
        let vector = vector.slice(0, count.next_power_of_two());
        match vector.lanes() {
            _ if count == vector.ty.lanes => vector,
            Some(lanes) => Vector::new(
                vector.ty.with_lanes(count),
                Form::Constant(lanes[..count as usize].to_vec()),
            )
            .padded(vector.ty.lanes),
            None => self.selected(
                &mask(vector.ty.lanes, |it| it < count),
                &vector,
                &Vector::filled(vector.ty, 0),
            ),
        }
    }

    /// Halves or doubles a matrix product until it has the shape of `tile`.
    fn tiled(
        &self,
        mode: &Multiplier,
        tile: [u32; 3],
        ty: Type,
        start: &Start,
        factors: &Factors,
        [m, k, n]: [u32; 3],
    ) -> Vector {
        let Factors { a, b, shape, .. } = factors;
        let part = |start: &Start, a: &Vector, b: &Vector, size: [u32; 3]| {
            self.tiled(
                mode,
                tile,
                ty.with_lanes(size[0] * size[2]),
                start,
                &factors.with(*shape, a.clone(), b.clone()),
                size,
            )
        };
        // A matrix of so many rows as its left half and then its right, and the reverse.
        let split = |it: &Vector, rows: u32| it.transposed(rows, it.ty.lanes / rows / 2);
        let merge = |it: &Vector, rows: u32| it.transposed(2, it.ty.lanes / rows / 2);
        let doubled = |it: &Vector| it.slice(0, 2 * it.ty.lanes);
        if n > tile[2] {
            let (start, b) = (start.map(|sum| split(sum, m)), split(b, k).halves());
            let half = |it: usize| {
                part(&start.map(|sum| sum.halves()[it].clone()), a, &b[it], [m, k, n / 2])
            };
            merge(&half(0).concat(&half(1)), m)
        } else if n < tile[2] {
            let wide = part(
                &start.map(|sum| merge(&doubled(sum), m)),
                a,
                &merge(&doubled(b), k),
                [m, k, 2 * n],
            );
            split(&wide, m).slice(0, ty.lanes)
        } else if m > tile[0] {
            let half = |it: usize| {
                part(&start.map(|sum| sum.halves()[it].clone()), &a.halves()[it], b, [m / 2, k, n])
            };
            half(0).concat(&half(1))
        } else if m < tile[0] {
            part(&start.map(doubled), &doubled(a), b, [2 * m, k, n]).slice(0, ty.lanes)
        } else if k > tile[1] {
            let (a, b) = (split(a, m).halves(), b.halves());
            part(&Start::Sum(part(start, &a[0], &b[0], [m, k / 2, n])), &a[1], &b[1], [m, k / 2, n])
        } else if k < tile[1] {
            part(start, &merge(&a.padded(2 * m * k), m), &b.padded(2 * k * n), [m, 2 * k, n])
        } else {
            self.issue(mode, ty, start, factors)
        }
    }

    /// One operation of the multiplier.
    fn issue(&self, mode: &Multiplier, ty: Type, start: &Start, factors: &Factors) -> Vector {
        let class = self.sums_class(ty.element);
        let [a, b] = [&factors.a, &factors.b].map(|it| self.window(it, 0, VECTOR_BYTES));
        let signs = u32::from(factors.a.element().is_signed()) << 9
            | u32::from(factors.b.element().is_signed()) << 8;
        let configuration =
            mode.configuration | signs | u32::from(matches!(start, Start::Shifted(_))) << 10;
        let sum = match start {
            Start::Sum(sum) | Start::Shifted(sum) if !sum.is_zero() => {
                Some(self.whole(self.in_sums(sum, 0, ty.bytes(), class)))
            }
            _ => None,
        };
        let name = [["vmul", "vnegmul"], ["vmac", "vmsc"]][usize::from(sum.is_some())]
            [usize::from(factors.subtract)];
        let inst = if mode.is_float { Inst::new(format!("{name}.f")) } else { Inst::new(name) };
        let inst = inst
            .writes("d", RESULT.part(0, self.target.bytes(class)))
            .reads("a", x(a))
            .reads("b", x(b));
        let inst = inst.reads("c", self.constant(Class::Word, configuration as i32));
        let inst = sum.into_iter().fold(inst, |inst, sum| inst.reads("e", sum));
        Vector::new(ty, Form::Registers(vec![self.value(class, vec![inst])], ty.bytes()))
    }
}

/// About how many cycles `mode` takes for a product, if it can make it.
fn cost(mode: &Multiplier, ty: Type, factors: &Factors) -> Option<u32> {
    let pieces = |lanes: usize| ty.lanes.div_ceil(lanes as u32);
    let unpacks = [&factors.a, &factors.b]
        .iter()
        .zip(mode.bits)
        .filter(|(it, bits)| it.element().bits() < *bits)
        .count() as u32;
    // Only a mode whose rows of `a` are as long as those of the result reads `a` as one line.
    let is_square = |[_, k, n]: [usize; 3]| k == n && !mode.is_float && mode.bits[..2] == [16; 2];
    Some(
        (2 + unpacks)
            * match (mode.pattern, factors.shape) {
                (Pattern::Lanes(lanes) | Pattern::LanePairs(lanes), Shape::Lanes) => pieces(lanes),
                (Pattern::Sliding { lanes, taps: most }, Shape::Sliding { taps }) => {
                    pieces(lanes) * taps.div_ceil(most as u32)
                }
                (Pattern::Matrix(tile), Shape::Matrix { m, k, n }) => {
                    let [rows, inner, columns] = tile.map(|it| it as u32);
                    let shuffles = 1 + u32::from(k != inner) + 3 * u32::from(n != columns);
                    m.div_ceil(rows) * k.div_ceil(inner) * n.div_ceil(columns) * shuffles
                }
                (Pattern::Matrix(tile), Shape::Sliding { taps }) if is_square(tile) => {
                    2 * pieces(tile[0] * tile[2])
                        * (taps + tile[1] as u32 - 1).div_ceil(tile[1] as u32)
                }
                (Pattern::Matrix(tile), Shape::Lanes)
                    if is_square(tile) && factors.b.is_uniform() && ty.element == Element::I64 =>
                {
                    2 * pieces(tile[0] * tile[2])
                }
                _ => return None,
            },
    )
}
