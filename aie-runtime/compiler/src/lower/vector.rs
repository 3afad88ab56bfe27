//! Vectors as recipes, which are followed when something needs the lanes in a certain place.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use aie_kernel::ir::{Comparison, Element, Op, Type, lane};

use super::emitter::{Address, Emitter};
use super::word::Word;
use crate::machine::{BufferId, Reg};

#[derive(Clone)]
pub(super) enum Val {
    Scalar(Word),
    Vector(Vector),
}

#[derive(Clone)]
pub(super) struct Vector(Rc<Node>);

pub(super) struct Node {
    pub(super) id: usize,
    pub(super) ty: Type,
    pub(super) form: Form,
    /// The longest chain of recipes that ends with it.
    pub(super) depth: u32,
}

/// How lanes get narrower.
#[derive(Clone, Copy)]
pub(super) struct Narrowing {
    pub(super) shift: Word,
    /// As the control register has it.
    pub(super) rounding: i32,
    pub(super) saturates: bool,
}

/// An operation that the scalar unit does lane by lane.
pub(super) struct LaneRecipe {
    pub(super) op: Op,
    pub(super) operands: Vec<Val>,
    /// About how much code a lane takes, with the recipes among the operands.
    pub(super) weight: u32,
}

pub(super) enum Form {
    /// Any lanes will do.
    Undefined,
    Constant(Vec<u64>),
    Splat(Word),
    /// Memory that does not change while the vector is in use.
    Memory(Address),
    Lanes(LaneRecipe),
    // The rest need a vector unit.
    /// Memory as it was at a time of the emitter's clock, and a copy for when it has changed.
    Loaded(Address, usize, Vector),
    /// Vector registers or accumulators, with so many bytes in each.
    Registers(Vec<Reg>, u32),
    /// From a byte of another vector on, as any type. It may reach past the end of that.
    Bytes(Vector, u32),
    Concat(Vector, Vector),
    /// Items of so many bytes from two vectors in turn.
    Zip(Vector, Vector, u32),
    /// Every second item of so many bytes, from the first or the second on.
    Unzip(Vector, u32, bool),
    /// One mode of `vshuffle`, and the next for a second register.
    Shuffled(Vector, u32),
    /// The transpose of the first, by its rows and the bytes of an item, which the second makes.
    Transposed(Vector, [u32; 2], Vector),
    /// To the lanes of an accumulator, shifted left.
    Widened(Vector, Word),
    /// From the lanes of an accumulator.
    Narrowed(Vector, Narrowing),
    /// From bytes to 16 bits.
    Unpacked(Vector),
    Compared(Comparison, Vector, Vector),
    /// A mask that an operation makes of masks.
    Logic(Op, Vec<Val>),
}

impl Deref for Vector {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl From<Vector> for Val {
    fn from(vector: Vector) -> Self {
        Self::Vector(vector)
    }
}

impl Val {
    /// A scalar counts as a word.
    pub(super) fn ty(&self) -> Type {
        match self {
            Self::Scalar(_) => Type::U32,
            Self::Vector(vector) => vector.ty,
        }
    }

    /// The IR's verifier has made sure that it is a scalar.
    pub(super) fn word(&self) -> Word {
        match self {
            Self::Scalar(word) => *word,
            Self::Vector(_) => 0.into(),
        }
    }

    /// Likewise, a vector.
    pub(super) fn vector(&self) -> Vector {
        match self {
            Self::Scalar(word) => Vector::new(Type::U32, Form::Splat(*word)),
            Self::Vector(vector) => vector.clone(),
        }
    }

    pub(super) fn constant(&self, ty: Type) -> Option<Vec<u64>> {
        match self {
            Self::Scalar(word) => Some(vec![lane::from_integer(ty.element, word.known()?.into())]),
            Self::Vector(vector) => vector.lanes().map(<[u64]>::to_vec),
        }
    }

    /// Whether its recipe reads `buffer`. If `by_lane`, it does not count when each lane reads only
    /// the same lane.
    pub(super) fn reads(&self, buffer: BufferId, by_lane: bool) -> bool {
        let Self::Vector(vector) = self else { return false };

        match &vector.form {
            Form::Memory(address) => {
                address.buffer == buffer && !(by_lane && address.offset.known() == Some(0))
            }
            Form::Lanes(LaneRecipe { op, operands, .. }) => {
                (operands.iter().enumerate()).any(|(at, it)| {
                    it.reads(
                        buffer,
                        by_lane
                            && super::lanes::is_lanewise(op, at)
                            && it.ty().bytes() == vector.ty.bytes(),
                    )
                })
            }
            form => form.inputs().into_iter().any(|it| Self::from(it.clone()).reads(buffer, false)),
        }
    }
}

impl Form {
    /// The vectors that the vector unit makes it from.
    fn inputs(&self) -> Vec<&Vector> {
        match self {
            Self::Logic(_, operands) => operands
                .iter()
                .filter_map(|it| if let Val::Vector(it) = it { Some(it) } else { None })
                .collect(),
            Self::Concat(a, b) | Self::Zip(a, b, _) | Self::Compared(_, a, b) => vec![a, b],
            Self::Bytes(a, _)
            | Self::Unzip(a, ..)
            | Self::Shuffled(a, _)
            | Self::Transposed(a, ..)
            | Self::Widened(a, _)
            | Self::Narrowed(a, _)
            | Self::Unpacked(a) => vec![a],
            _ => Vec::new(),
        }
    }
}

impl Vector {
    pub(super) fn new(ty: Type, form: Form) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let depth = form.inputs().iter().map(|it| it.depth + 1).max().unwrap_or(0);
        Self(Rc::new(Node { id: COUNT.fetch_add(1, Ordering::Relaxed), ty, form, depth }))
    }

    /// The low bits of `value` in every lane.
    pub(super) fn filled(ty: Type, value: i128) -> Self {
        Self::new(
            ty,
            Form::Constant(vec![lane::from_integer(ty.element, value); ty.lanes as usize]),
        )
    }

    pub(super) fn splat(ty: Type, word: Word) -> Self {
        word.known()
            .map_or_else(|| Self::new(ty, Form::Splat(word)), |it| Self::filled(ty, it.into()))
    }

    pub(super) fn bytes(&self) -> u32 {
        self.ty.bytes()
    }

    pub(super) fn element(&self) -> Element {
        self.ty.element
    }

    pub(super) fn lanes(&self) -> Option<&[u64]> {
        match &self.form {
            Form::Constant(lanes) => Some(lanes),
            _ => None,
        }
    }

    pub(super) fn is_zero(&self) -> bool {
        self.lanes().is_some_and(|lanes| lanes.iter().all(|&it| it == 0))
    }

    /// Whether all lanes are known to be the same.
    pub(super) fn is_uniform(&self) -> bool {
        matches!(self.form, Form::Splat(_))
            || self.lanes().is_some_and(|it| it.iter().all(|&lane| lane == it[0]))
    }

    /// Its bytes from `start` on, as `ty`. Those past its end are undefined.
    pub(super) fn view(&self, start: u32, ty: Type) -> Self {
        let (end, size) = (start + ty.bytes(), self.bytes());
        let form = match &self.form {
            _ if start == 0 && ty == self.ty => return self.clone(),
            _ if start >= size => Form::Undefined,
            Form::Undefined => Form::Undefined,
            Form::Constant(lanes) => {
                let bytes = lane::to_bytes(self.element(), lanes);
                let bytes: Vec<u8> = bytes
                    .into_iter()
                    .cycle()
                    .skip(start as usize)
                    .take(ty.bytes() as usize)
                    .collect();
                Form::Constant(lane::from_bytes(ty.element, &bytes))
            }
            Form::Splat(word)
                if ty.element == self.element() && start.is_multiple_of(ty.element.bytes()) =>
            {
                Form::Splat(*word)
            }
            Form::Memory(address) if end <= size => Form::Memory(address.plus(start as i32)),
            Form::Loaded(address, time, copy) if end <= size => {
                Form::Loaded(address.plus(start as i32), *time, copy.view(start, ty))
            }
            Form::Bytes(whole, first) if end <= size || *first == 0 => {
                return whole.view(first + start, ty);
            }
            Form::Concat(a, _) if end <= a.bytes() => return a.view(start, ty),
            Form::Concat(a, b) if start >= a.bytes() => return b.view(start - a.bytes(), ty),
            _ => Form::Bytes(self.clone(), start),
        };
        Self::new(ty, form)
    }

    pub(super) fn slice(&self, first: u32, lanes: u32) -> Self {
        self.view(first * self.element().bytes(), self.ty.with_lanes(lanes))
    }

    pub(super) fn halves(&self) -> [Self; 2] {
        [0, 1].map(|it| self.slice(it * self.ty.lanes / 2, self.ty.lanes / 2))
    }

    pub(super) fn cast(&self, element: Element) -> Self {
        self.view(0, Type::vector(element, self.bytes() / element.bytes()))
    }

    pub(super) fn concat(&self, other: &Self) -> Self {
        let ty = self.ty.with_lanes(self.ty.lanes + other.ty.lanes);
        let follows = |a: &Address, b: &Address| {
            a.buffer == b.buffer && a.offset.plus(self.bytes() as i32) == b.offset
        };
        let form = match (&self.form, &other.form) {
            (_, Form::Undefined) => return self.view(0, ty),
            (Form::Constant(a), Form::Constant(b)) => Form::Constant([&a[..], b].concat()),
            (Form::Splat(a), Form::Splat(b)) if a == b => Form::Splat(*a),
            (Form::Memory(a), Form::Memory(b)) if follows(a, b) => Form::Memory(*a),
            (Form::Bytes(a, first), Form::Bytes(b, second))
                if a.id == b.id && first + self.bytes() == *second =>
            {
                return a.view(*first, ty);
            }
            _ => Form::Concat(self.clone(), other.clone()),
        };
        Self::new(ty, form)
    }

    /// `parts` end to end. There is at least one.
    pub(super) fn joined(parts: &[Self]) -> Self {
        match parts.split_at(parts.len() / 2) {
            ([], rest) => rest[0].clone(),
            (first, rest) => Self::joined(first).concat(&Self::joined(rest)),
        }
    }

    /// So many lanes: its own, and then zeros.
    pub(super) fn padded(&self, lanes: u32) -> Self {
        match lanes.saturating_sub(self.ty.lanes) {
            0 => self.slice(0, lanes),
            more => self.concat(&Self::filled(self.ty.with_lanes(more), 0)),
        }
    }
}

impl Emitter {
    /// What a well-formed `op` makes of `operands`, if that is a vector.
    pub(super) fn vector_op(&self, op: &Op, ty: Type, operands: &[Val]) -> Vector {
        if let Op::Splat(_) = op {
            return Vector::splat(ty, operands[0].word());
        }
        let native =
            self.description.vectors.as_ref().and_then(|_| self.on_vector_unit(op, ty, operands));
        native.unwrap_or_else(|| self.on_scalar_unit(op, ty, operands))
    }

    pub(super) fn load(&self, address: Address, ty: Type) -> Vector {
        let vector = Vector::new(ty, Form::Memory(address));
        match self.description.vectors {
            _ if address.is_constant => vector,
            Some(_) => Vector::new(
                ty,
                Form::Loaded(address, self.now(), self.in_vector_registers(&vector)),
            ),
            None => self.copy_in_memory(&vector),
        }
    }

    pub(super) fn store(&self, address: Address, vector: &Vector) {
        if self.description.vectors.is_none()
            || self.store_by_vector_unit(address, vector).is_none()
        {
            self.store_by_lanes(address, vector);
        }
    }

    pub(super) fn extract(&self, vector: Vector, lane: Word) -> Word {
        let native = self
            .description
            .vectors
            .as_ref()
            .and_then(|_| self.extract_from_register(&vector, lane));
        native
            .unwrap_or_else(|| self.lane(&self.for_lanes(&vector, lane.known().is_some()), lane)[0])
    }
}
