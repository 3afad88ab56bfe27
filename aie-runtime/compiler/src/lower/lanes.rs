//! Vectors on the scalar unit. They lie in memory, and an operation is a loop over their lanes.
//!
//! An operation is first only noted, as a recipe for one lane. So a chain of them becomes one loop,
//! at the store that ends it.

use aie_kernel::ir::{Element, Op, Product, Shape, Type, lane};

use super::Goal;
use super::control::Home;
use super::emitter::{Address, Answer, Emitter, Question};
use super::scalar::{Lane, constant_lane, one_word};
use super::vector::{Form, LaneRecipe, Val, Vector};
use super::word::Word;

/// A recipe that weighs more than this is worked out at once, and so is one for several readers.
const HEAVY: u32 = 64;
const HEAVY_TO_REPEAT: u32 = 6;
/// So is a longer chain of the vector unit's recipes.
const DEEP: u32 = 10;
/// What a loop's own code weighs.
const LOOP_WEIGHT: u32 = 12;

/// Whether each lane of `op` reads only the same lane of the operand at `position`.
pub(super) fn is_lanewise(op: &Op, position: usize) -> bool {
    match op {
        Op::Product(product) => {
            product.shape == Shape::Lanes || position == 0 && product.accumulator.is_some()
        }
        Op::Slice { .. } | Op::Transpose { .. } | Op::Bitcast(_) => false,
        _ => true,
    }
}

fn weight(vector: &Vector) -> u32 {
    match &vector.form {
        Form::Lanes(recipe) => recipe.weight,
        _ => 0,
    }
}

impl Emitter {
    pub(super) fn on_scalar_unit(&self, op: &Op, ty: Type, operands: &[Val]) -> Vector {
        if let Op::Concat(..) = op {
            return self.concat_in_memory(&operands[0].vector(), &operands[1].vector());
        }
        let is_retyped = matches!(op, Op::Bitcast(_)) && operands[0].ty().lanes == ty.lanes;
        // Taps that were put in one by one stay in registers, and those that are zero cost nothing.
        let are_loose_taps = |at: usize, vector: &Vector| match (op, &vector.form) {
            (&Op::Product(Product { shape: Shape::Sliding { taps }, .. }), Form::Lanes(recipe)) => {
                at + 1 == operands.len()
                    && matches!(recipe.op, Op::Insert { .. })
                    && self.unrolls_terms(ty.element, taps)
            }
            _ => false,
        };
        let prepare = |(at, operand): (usize, &Val)| match operand {
            Val::Vector(vector) => self
                .for_lanes(vector, is_retyped || is_lanewise(op, at) || are_loose_taps(at, vector))
                .into(),
            Val::Scalar(word) => Val::Scalar(self.settled(*word)),
        };
        let operands: Vec<Val> = operands.iter().enumerate().map(prepare).collect();
        match op {
            Op::Slice { start, .. } => return operands[0].vector().slice(*start, ty.lanes),
            Op::Bitcast(_) if !is_retyped => {
                return Vector::new(ty, Form::Memory(self.in_memory(&operands[0].vector())));
            }
            _ => {}
        }
        let own =
            match op {
                Op::Product(Product {
                    shape: Shape::Matrix { .. } | Shape::Sliding { .. },
                    ..
                }) => HEAVY * 3 / 4,
                Op::Product(_) | Op::Binary(..) if ty.element.is_float() => {
                    if self.goal == Goal::Size { 8 } else { 24 }
                }
                Op::Narrow { .. } | Op::Product(_) | Op::Convert(_) if ty.element.bits() >= 32 => 4,
                Op::Narrow { .. } | Op::Transpose { .. } => 4,
                _ => 1,
            };
        let weight = own + operands.iter().map(|it| weight(&it.vector())).sum::<u32>();
        let is_uniform = |(at, it): (usize, &Val)| {
            (is_retyped || is_lanewise(op, at)) && it.vector().is_uniform()
        };
        let is_uniform =
            !matches!(op, Op::Insert { .. }) && operands.iter().enumerate().all(is_uniform);
        let recipe = LaneRecipe { op: op.clone(), operands, weight };
        match is_uniform && ty.element != Element::I64 {
            true => Vector::splat(ty, self.follow(&recipe, ty, 0.into())[0]),
            false => Vector::new(ty, Form::Lanes(recipe)),
        }
    }

    fn concat_in_memory(&self, a: &Vector, b: &Vector) -> Vector {
        let whole = a.concat(b);
        if matches!(whole.form, Form::Constant(_) | Form::Splat(_) | Form::Memory(_)) {
            return whole;
        }
        let address = self.temporary(whole.bytes());
        self.store(address, a);
        self.store(address.plus(a.bytes() as i32), b);
        Vector::new(whole.ty, Form::Memory(address))
    }

    /// Whether a sum of so many products is written out, and is no loop of its own.
    fn unrolls_terms(&self, element: Element, terms: u32) -> bool {
        match element {
            Element::I32 => terms <= 8,
            Element::I64 if self.goal == Goal::Speed => terms <= 4,
            _ => terms == 1,
        }
    }

    /// `vector` in a form that suits so many readers.
    pub(super) fn keep(&self, vector: Vector, readers: u32) -> Vector {
        let is_heavy = weight(&vector) > if readers > 1 { HEAVY_TO_REPEAT } else { HEAVY };
        if !is_heavy && vector.depth <= DEEP {
            return vector;
        }
        let form = match self.home_of(&vector.clone().into()) {
            Home::Registers(class, chunk) => {
                Form::Registers(self.in_registers(&vector, class, chunk), chunk)
            }
            _ => Form::Memory(self.in_memory(&vector)),
        };
        Vector::new(vector.ty, form)
    }

    /// `vector` in a form that [`Self::lane`] can read. That is a recipe only if `may_be_recipe`.
    pub(super) fn for_lanes(&self, vector: &Vector, may_be_recipe: bool) -> Vector {
        match &vector.form {
            Form::Memory(address) if !address.is_aligned(vector.element().bytes().min(4)) => {
                self.copy_in_memory(&vector.cast(Element::U8)).cast(vector.element())
            }
            Form::Undefined | Form::Constant(_) | Form::Splat(_) | Form::Memory(_) => {
                vector.clone()
            }
            Form::Lanes(_) if may_be_recipe => vector.clone(),
            _ => Vector::new(vector.ty, Form::Memory(self.in_memory(vector))),
        }
    }

    pub(super) fn in_memory(&self, vector: &Vector) -> Address {
        match (&vector.form, self.recall(vector.id, Question::Memory)) {
            (Form::Memory(address), _) => *address,
            (Form::Constant(lanes), _) => self.table(lane::to_bytes(vector.element(), lanes)),
            (_, Some(Answer::Address(address))) => address,
            _ => {
                let address = self.spill(vector);
                self.remember(vector.id, Question::Memory, Answer::Address(address));
                address
            }
        }
    }

    /// A new copy.
    pub(super) fn copy_in_memory(&self, vector: &Vector) -> Vector {
        Vector::new(vector.ty, Form::Memory(self.spill(vector)))
    }

    fn spill(&self, vector: &Vector) -> Address {
        let is_for_lanes =
            self.description.vectors.is_none() || matches!(vector.form, Form::Lanes(_));
        // The vector unit stores no less than half a register.
        let lanes =
            vector.ty.lanes.max(if is_for_lanes { 0 } else { 32 / vector.element().bytes() });
        let address = self.temporary(vector.ty.with_lanes(lanes).bytes());
        let vector = if vector.element() == Element::Bool && !is_for_lanes {
            self.mask_as_bytes(vector)
        } else {
            vector.clone()
        };
        self.store(address, &vector.slice(0, lanes));
        address
    }

    pub(super) fn store_by_lanes(&self, address: Address, vector: &Vector) {
        let mut vector = self.for_lanes(vector, true);
        // Words are much quicker to store than their parts.
        let is_in_words = match &vector.form {
            Form::Memory(source) => source.is_aligned(4),
            form => matches!(form, Form::Constant(_)),
        };
        if is_in_words && address.is_aligned(4) && vector.bytes().is_multiple_of(4) {
            vector = vector.cast(Element::U32);
        }
        let (element, lanes, weight) = (vector.element(), vector.ty.lanes as i32, weight(&vector));
        let store = |index| {
            self.store_lane(
                self.indexed(address, index, element.bytes()),
                element,
                self.lane(&vector, index),
            )
        };
        if (weight + 2) * lanes as u32 <= LOOP_WEIGHT {
            return (0..lanes).for_each(|index| store(index.into()));
        }
        self.repeat_words(lanes, [], true, &|index, []| {
            store(index);
            []
        });
    }

    /// One lane of a vector that [`Self::for_lanes`] has prepared.
    pub(super) fn lane(&self, vector: &Vector, index: Word) -> Lane {
        let element = vector.element();
        if let Some(Answer::Words(lane)) = self.recall(vector.id, Question::Lane(index)) {
            return lane;
        }
        let known = index.known().filter(|&it| (it as u32) < vector.ty.lanes);
        let lane = match (&vector.form, known) {
            (Form::Undefined, _) => return one_word(0.into()),
            (Form::Splat(word), _) => return one_word(*word),
            (Form::Constant(lanes), Some(index)) => {
                return constant_lane(element, lanes[index as usize]);
            }
            (Form::Constant(lanes), _) if vector.is_uniform() => {
                return constant_lane(element, lanes[0]);
            }
            (Form::Lanes(recipe), _) if self.recall(vector.id, Question::Memory).is_none() => {
                self.follow(recipe, vector.ty, index)
            }
            _ => self
                .load_lane(self.indexed(self.in_memory(vector), index, element.bytes()), element),
        };
        self.remember(vector.id, Question::Lane(index), Answer::Words(lane));
        lane
    }

    fn follow(&self, LaneRecipe { op, operands, .. }: &LaneRecipe, ty: Type, index: Word) -> Lane {
        let at = |operand: usize, index| self.lane(&operands[operand].vector(), index);
        match *op {
            Op::Transpose { rows, columns, group, .. } => {
                let [item, within] = self.split(index, group);
                let [column, row] = self.split(item, rows);
                let item = self.sum(self.scaled(row, columns as i32), column);
                at(0, self.sum(self.scaled(item, group as i32), within))
            }
            Op::Insert { .. } => {
                self.select_wide(self.eq(index, operands[1].word()), at(2, index), at(0, index))
            }
            Op::Product(product) => self.product_lane(product, ty.element, operands, index),
            _ => {
                let lanes =
                    (0..operands.len()).map(|it| (operands[it].ty().element, at(it, index)));
                self.operate_on_lanes(op, ty.element, &lanes.collect::<Vec<_>>())
            }
        }
    }

    /// The quotient and the remainder by a power of two.
    fn split(&self, index: Word, by: u32) -> [Word; 2] {
        [self.shr(index, by.ilog2() as i32), self.and(index, by as i32 - 1)]
    }

    fn product_lane(
        &self,
        product: Product,
        element: Element,
        operands: &[Val],
        index: Word,
    ) -> Lane {
        let [a, b] = [2, 1].map(|back| operands[operands.len() - back].vector());
        let start = match product.accumulator {
            Some(_) => self.lane(&operands[0].vector(), index),
            None => one_word(0.into()),
        };
        let (terms, first, second, step) = match product.shape {
            Shape::Lanes => (1, index, index, 0),
            Shape::Matrix { k, n, .. } => {
                let [row, column] = self.split(index, n);
                (k as i32, self.scaled(row, k as i32), column, n as i32)
            }
            Shape::Sliding { taps } => (taps as i32, index, 0.into(), 1),
        };
        let add_term = |term: Word, sum| {
            let factors =
                [(&a, self.sum(first, term)), (&b, self.sum(second, self.scaled(term, step)))];
            let factors = factors.map(|(vector, index)| self.lane(vector, index)[0]);
            self.multiply_add_lane(
                [element, a.element(), b.element()],
                sum,
                factors,
                product.subtract,
            )
        };
        match element {
            _ if self.unrolls_terms(element, terms as u32) => {
                (0..terms).fold(start, |sum, term| add_term(term.into(), sum))
            }
            Element::I64 => self.repeat_words(terms, start, true, &add_term),
            _ => one_word(
                self.repeat_words(terms, [start[0]], true, &|term, [sum]| {
                    [add_term(term, one_word(sum))[0]]
                })[0],
            ),
        }
    }

    /// An operation that works lane by lane, on one lane of each operand.
    pub(super) fn operate_on_lanes(
        &self,
        op: &Op,
        element: Element,
        operands: &[(Element, Lane)],
    ) -> Lane {
        let ((from, a), lane) = (operands[0], |at: usize| operands[at].1);
        match *op {
            Op::Unary(op, _) => self.unary_lane(op, element, a),
            Op::Binary(op, ..) => self.binary_lane(op, element, a, lane(1)),
            Op::Compare(comparison, ..) => {
                one_word(self.compare_lanes(comparison, from, a[0], lane(1)[0]))
            }
            Op::Select { .. } => self.select_wide(a[0], lane(1), lane(2)),
            Op::Convert(_) => self.convert_lane(from, element, a),
            Op::Narrow { rounding, .. } => {
                one_word(self.narrow_lane(from, element, a, lane(1)[0], rounding))
            }
            _ if element.bits() >= 32 || element.is_signed() == from.is_signed() => a,
            _ => one_word(self.wrap(a[0], element)),
        }
    }
}
