//! The rules of types and scopes.

use super::{
    Access, Binary, Block, Carried, Element, Function, Location, Op, Product, Shape, Statement,
    Storage, Type, Unary, Value, lane,
};

/// A function that breaks a rule of the IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{location}: {reason}")]
pub struct Malformed {
    /// The statement's source.
    pub location: Location,
    /// What is wrong.
    pub reason: String,
}

impl Function {
    /// Checks that each value is defined once, is in scope where it is used, and has a fitting type.
    pub fn verify(&self) -> Result<(), Malformed> {
        for buffer in &self.buffers {
            let whole = !matches!(&buffer.storage, Storage::Table(t) if t.len() != buffer.bytes());
            if !whole || buffer.element == Element::Bool {
                let reason = format!("the buffer `{}` is malformed", buffer.name);
                return Err(Malformed { location: Location::default(), reason });
            }
        }
        let scope = vec![Scope::Undefined; self.types.len()];
        Verifier { function: self, scope, open: Vec::new() }.block(&self.body)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Undefined,
    Visible,
    Ended,
}

struct Verifier<'a> {
    function: &'a Function,
    scope: Vec<Scope>,
    /// The visible values, oldest first.
    open: Vec<Value>,
}

impl Verifier<'_> {
    fn block(&mut self, block: &Block) -> Result<(), Malformed> {
        for (statement, location) in block {
            if !self.statement(statement)? {
                let text = self.function.headline(statement);
                return Err(Malformed { location: *location, reason: format!("bad `{text}`") });
            }
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<bool, Malformed> {
        Ok(match statement {
            Statement::Let(value, op) => {
                let ty = self.function.types.get(value.index());
                op.operands().iter().all(|&operand| self.visible(operand).is_some())
                    && ty.is_some_and(|&ty| self.function.fits(op, ty))
                    && self.define(*value).is_some()
            }
            Statement::Store(access, value) => {
                self.visible(access.index).is_some()
                    && self.visible(*value).is_some_and(|ty| self.function.reaches(access, ty))
                    && !matches!(
                        self.function.buffer(access.buffer).storage,
                        Storage::Input | Storage::Table(_)
                    )
            }
            Statement::Check { condition, .. } => self.visible(*condition) == Some(Type::BOOL),
            Statement::If { condition, then, otherwise, merged } => {
                let mut types = Vec::new();
                for (block, first) in [(then, true), (otherwise, false)] {
                    let mark = self.open.len();
                    self.block(block)?;
                    let ends = merged.iter().map(|m| if first { m.then } else { m.otherwise });
                    types.push(ends.map(|value| self.visible(value)).collect::<Vec<_>>());
                    self.end(mark);
                }
                self.visible(*condition) == Some(Type::BOOL)
                    && types[0] == types[1]
                    && (merged.iter().zip(&types[0]))
                        .all(|(m, &ty)| ty.is_some() && self.define(m.result) == ty)
            }
            Statement::For { count, index, carried, body } => {
                self.visible(*count) == Some(Type::U32)
                    && self.repeated(Some(*index), carried, body, None)?
            }
            Statement::Loop { carried, body, repeat } => {
                self.repeated(None, carried, body, Some(*repeat))?
            }
        })
    }

    fn repeated(
        &mut self,
        index: Option<Value>,
        carried: &[Carried],
        body: &Block,
        repeat: Option<Value>,
    ) -> Result<bool, Malformed> {
        let mark = self.open.len();
        let types: Vec<_> = carried.iter().map(|c| self.visible(c.initial)).collect();
        let typed = || carried.iter().zip(types.iter().copied());
        if !(typed().all(|(c, ty)| ty.is_some() && self.define(c.current) == ty)
            && index.is_none_or(|index| self.define(index) == Some(Type::U32)))
        {
            return Ok(false);
        }
        self.block(body)?;
        let ends = typed().all(|(c, ty)| self.visible(c.next) == ty)
            && repeat.is_none_or(|repeat| self.visible(repeat) == Some(Type::BOOL));
        self.end(mark);
        Ok(ends && typed().all(|(c, ty)| self.define(c.result) == ty))
    }

    fn visible(&self, value: Value) -> Option<Type> {
        (self.scope.get(value.index()) == Some(&Scope::Visible))
            .then(|| self.function.type_of(value))
    }

    fn define(&mut self, value: Value) -> Option<Type> {
        *self.scope.get_mut(value.index()).filter(|s| **s == Scope::Undefined)? = Scope::Visible;
        self.open.push(value);
        Some(self.function.type_of(value)).filter(|ty| {
            ty.lanes.is_power_of_two()
                && ty.lanes <= Type::MAX_LANES
                && *ty != Type::scalar(Element::I64)
        })
    }

    fn end(&mut self, mark: usize) {
        for value in self.open.drain(mark..) {
            self.scope[value.index()] = Scope::Ended;
        }
    }
}

impl Function {
    fn reaches(&self, access: &Access, ty: Type) -> bool {
        self.buffers.get(access.buffer.index()).is_some_and(|buffer| buffer.element == ty.element)
            && self.type_of(access.index) == Type::U32
            && access.multiple.is_power_of_two()
    }

    /// Whether `op` can give a `ty` from operands of the types that it has.
    pub(crate) fn fits(&self, op: &Op, ty: Type) -> bool {
        let (of, element) = (|value| self.type_of(value), ty.element);
        let number = element != Element::Bool;
        let vector = number && !ty.is_scalar();
        match *op {
            Op::Constant(ref lanes) => {
                lanes.len() == ty.lanes as usize
                    && lanes.iter().all(|&bits| lane::from_integer(element, bits.into()) == bits)
            }
            Op::Load(ref access) => self.reaches(access, ty),
            Op::Unary(op, a) => {
                of(a) == ty
                    && match op {
                        Unary::Neg => number,
                        Unary::Abs => element.is_signed() || element.is_float(),
                        Unary::Not => !element.is_float(),
                        Unary::LeadingZeros => ty == Type::U32,
                    }
            }
            Op::Binary(op, a, b) => {
                of(a) == ty
                    && match op {
                        Binary::Shl | Binary::Shr => element.is_integer() && of(b) == Type::U32,
                        _ if of(b) != ty => false,
                        Binary::Mul | Binary::Min | Binary::Max if element == Element::I64 => false,
                        Binary::Div => number && ty.is_scalar(),
                        Binary::Rem => element.is_integer() && ty.is_scalar(),
                        Binary::And | Binary::Or | Binary::Xor => !element.is_float(),
                        _ => number,
                    }
            }
            Op::Compare(_, a, b) => {
                of(a) == of(b)
                    && !matches!(of(a).element, Element::Bool | Element::I64)
                    && of(a).with_element(Element::Bool) == ty
            }
            Op::Select { condition, then, otherwise } => {
                [Type::BOOL, ty.with_element(Element::Bool)].contains(&of(condition))
                    && [of(then), of(otherwise)] == [ty; 2]
            }
            Op::Convert(a) => {
                let from = of(a).element;
                of(a).lanes == ty.lanes
                    && match from {
                        _ if !number => false,
                        Element::Bool => ty.is_scalar() && element.is_integer(),
                        _ if from.is_float() == element.is_float() => true,
                        _ => from.bits() == 32 && element.bits() == 32,
                    }
            }
            Op::Bitcast(a) => {
                number
                    && of(a).element != Element::Bool
                    && (of(a).bytes(), of(a).is_scalar()) == (ty.bytes(), ty.is_scalar())
            }
            Op::Splat(a) => vector && of(a) == ty.with_lanes(1),
            Op::Extract { vector, lane } => {
                number
                    && !of(vector).is_scalar()
                    && [of(vector).with_lanes(1), of(lane)] == [ty, Type::U32]
            }
            Op::Insert { vector: a, lane, scalar } => {
                vector && [of(a), of(lane), of(scalar)] == [ty, Type::U32, ty.with_lanes(1)]
            }
            Op::Concat(a, b) => {
                number && ty.lanes > 2 && [of(a), of(b)] == [ty.with_lanes(ty.lanes / 2); 2]
            }
            Op::Slice { vector: a, start } => {
                vector && of(a).element == element && start.saturating_add(ty.lanes) <= of(a).lanes
            }
            Op::Transpose { vector: a, rows, columns, group } => {
                vector
                    && of(a) == ty
                    && rows.saturating_mul(columns).saturating_mul(group) == ty.lanes
            }
            Op::Product(product) => vector && self.multiplies(product, ty),
            Op::Narrow { vector: a, shift, .. } => {
                vector
                    && matches!(of(a).element, Element::I32 | Element::I64)
                    && (element.is_integer() && element.bits() <= 32)
                    && (of(a).lanes, of(shift)) == (ty.lanes, Type::U32)
            }
        }
    }

    fn multiplies(&self, product: Product, ty: Type) -> bool {
        let (a, b) = (self.type_of(product.a), self.type_of(product.b));
        let factor = |factor: Element| match ty.element {
            Element::F32 => factor == Element::Bf16,
            Element::I32 | Element::I64 => {
                factor.is_integer() && 2 * factor.bits() <= ty.element.bits()
            }
            _ => false,
        };
        let shaped = match product.shape {
            Shape::Lanes => [a.lanes, b.lanes] == [ty.lanes; 2],
            Shape::Matrix { m, k, n } => {
                [a.lanes, b.lanes, ty.lanes]
                    == [m.saturating_mul(k), k.saturating_mul(n), m.saturating_mul(n)]
            }
            Shape::Sliding { taps } => {
                (1..=b.lanes).contains(&taps) && ty.lanes + taps - 1 <= a.lanes
            }
        };
        shaped
            && [a, b].iter().all(|ty| factor(ty.element) && !ty.is_scalar())
            && product.accumulator.is_none_or(|accumulator| self.type_of(accumulator) == ty)
    }
}
