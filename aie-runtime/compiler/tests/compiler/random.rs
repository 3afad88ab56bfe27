//! Random kernels. Their floats are small whole numbers, so that every result is exact.

use aie_kernel::ir::{
    Access, Binary, BufferId, Builder, Comparison, Element, Function, Location, Op, Product,
    Rounding, Shape, Statement, Storage, Type, Unary, Value, lane,
};

const INTEGERS: [Element; 6] =
    [Element::I8, Element::U8, Element::I16, Element::U16, Element::I32, Element::U32];
const COMPARISONS: [Comparison; 4] =
    [Comparison::Eq, Comparison::Ne, Comparison::Lt, Comparison::Le];
const BUFFER_LEN: u32 = 256;
/// Above every loop's count.
const MOST_ROUNDS: u32 = 40;

pub(crate) struct Noise(pub(crate) u64);

impl Noise {
    pub(crate) fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: u32) -> u32 {
        (self.word() % u64::from(limit)) as u32
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// Often small, or at an end of the range.
    pub(crate) fn lane(&mut self, element: Element) -> u64 {
        let ((least, greatest), any) = (element.range(), i128::from(self.word()));
        lane::from_integer(
            element,
            self.pick(&[least, greatest, 0, -1, any % 9 - 4, any % 300, any, any, any]),
        )
    }
}

struct Writer {
    noise: Noise,
    builder: Builder,
    /// The integers and masks in scope.
    values: Vec<Value>,
    /// The indices of the loops around, and their greatest values.
    indices: Vec<(Value, u32)>,
    /// The statements that may still be written.
    budget: u32,
    /// The share of vectors, in eighths.
    vectors: u32,
    /// Most vectors have this many lanes, so that they meet.
    lanes: u32,
}

pub(crate) fn kernel(seed: u64) -> Function {
    let mut noise = Noise(seed);
    let mut builder = Builder::new(&format!("random{seed}"));
    let arguments = noise.pick(&[2, 3, 3, 4, 8]);
    for number in 0..arguments + noise.below(3) {
        let element = noise.pick(&INTEGERS);
        let table = lane::to_bytes(
            element,
            &(0..BUFFER_LEN).map(|_| noise.lane(element)).collect::<Vec<_>>(),
        );
        let storage = match (number < arguments, number == 0 || noise.below(2) == 0) {
            (true, true) => Storage::Output,
            (true, false) => Storage::Input,
            (false, true) => Storage::State,
            (false, false) => Storage::Table(table),
        };
        builder.buffer(&format!("buffer{number}"), element, BUFFER_LEN, storage);
    }
    let (vectors, lanes) = (noise.pick(&[0, 2, 6, 8]), noise.pick(&[4, 8, 16, 16, 32, 32, 64]));
    let budget = noise.pick(&[2, 4, 8, 12, 20]) * if vectors == 0 { 3 } else { 1 };
    let mut writer =
        Writer { noise, builder, values: Vec::new(), indices: Vec::new(), budget, vectors, lanes };
    while writer.budget > 0 {
        writer.statement();
    }
    writer.store_recent(0, 12);
    writer.builder.finish().unwrap()
}

impl Writer {
    fn op(&mut self, ty: Type, op: Op) -> Value {
        self.builder.op(ty, op)
    }

    fn number(&mut self, value: u32) -> Value {
        self.builder.integer(Type::U32, value.into())
    }

    fn any_lanes(&mut self) -> u32 {
        match self.noise.below(8) < self.vectors {
            true => self.vector_lanes(),
            false => 1,
        }
    }

    fn vector_lanes(&mut self) -> u32 {
        if self.noise.below(4) > 0 { self.lanes } else { 2 << self.noise.below(6) }
    }

    fn any_type(&mut self) -> Type {
        let recent = self.values.iter().rev().take(4).map(|&it| self.builder.type_of(it));
        let recent: Vec<_> = recent.filter(|ty| ty.element.is_integer()).collect();
        match self.noise.below(3) {
            0 | 1 if !recent.is_empty() => self.noise.pick(&recent),
            _ => Type::vector(self.noise.pick(&INTEGERS), self.any_lanes()),
        }
    }

    /// A word below `limit`, which is a power of two. It may be a constant.
    fn bounded(&mut self, limit: u32) -> Value {
        if self.noise.below(3) > 0 {
            let value = self.noise.below(limit);
            return self.number(value);
        }
        let (value, mask) = (self.value(Type::U32), self.number(limit - 1));
        self.builder.binary(Binary::And, value, mask)
    }

    /// Mostly a sum of multiples of the loops' indices, so that accesses meet from round to round.
    fn access(&mut self, buffer: BufferId, lanes: u32) -> Access {
        let multiple = self.noise.pick(&[1, 2, lanes, lanes, lanes]);
        let mut room = (BUFFER_LEN - lanes) / multiple;
        let (mut terms, mut start) = (Vec::new(), 0);
        if self.noise.below(6) == 0 {
            let limit = 1 << room.ilog2();
            terms.push((self.bounded(limit), 1, Binary::Add));
            room -= limit - 1;
        }
        for (index, last) in self.indices.clone().into_iter().rev() {
            let step = self.noise.pick(&[0, 1, 1, 1, 2, 3, 8]).min(room / last.max(1));
            let op = self.noise.pick(&[Binary::Add, Binary::Add, Binary::Add, Binary::Sub]);
            terms.push((index, step, op));
            room -= step * last;
            start += if op == Binary::Sub { step * last } else { 0 };
        }
        let spread = self.noise.pick(&[1, 3, 6, BUFFER_LEN]).min(room + 1);
        start += self.noise.below(spread);
        let start = self.number(start * multiple);
        let index = terms.into_iter().fold(start, |sum, (term, step, op)| {
            let step = self.number(step * multiple);
            let term = self.builder.binary(Binary::Mul, term, step);
            self.builder.binary(op, sum, term)
        });
        Access { buffer, index, multiple }
    }

    fn buffer(&mut self, is_wanted: impl Fn(&aie_kernel::ir::Buffer) -> bool) -> Option<BufferId> {
        let buffers = (0..).zip(&self.builder.function().buffers).filter(|(_, it)| is_wanted(it));
        let ids: Vec<_> = buffers.map(|(id, _)| BufferId(id)).collect();
        (!ids.is_empty()).then(|| self.noise.pick(&ids))
    }

    fn converted(&mut self, value: Value, element: Element) -> Value {
        let ty = self.builder.type_of(value);
        if ty.element == element {
            value
        } else {
            self.op(ty.with_element(element), Op::Convert(value))
        }
    }

    /// An old value of this type, or a new one.
    fn value(&mut self, ty: Type) -> Value {
        let old = self.values.iter().copied().filter(|&it| self.builder.type_of(it) == ty);
        let old: Vec<Value> = old.collect();
        match self.noise.below(10) {
            0..3 if !old.is_empty() => old[old.len() - 1],
            0..6 if !old.is_empty() => self.noise.pick(&old),
            _ if ty.element == Element::Bool => {
                let compared = ty.with_element(self.noise.pick(&INTEGERS));
                let (a, b) = (self.value(compared), self.value(compared));
                self.builder.compare(self.noise.pick(&COMPARISONS), a, b)
            }
            6 => {
                let mut lanes: Vec<u64> =
                    (0..ty.lanes).map(|_| self.noise.lane(ty.element)).collect();
                if self.noise.below(2) == 0 {
                    lanes = vec![lanes[0]; lanes.len()];
                }
                self.op(ty, Op::Constant(lanes))
            }
            7 if !ty.is_scalar() && ty.element != Element::I64 => {
                let scalar = self.value(ty.with_lanes(1));
                self.op(ty, Op::Splat(scalar))
            }
            _ => {
                let buffer = self
                    .buffer(|it| it.element == ty.element)
                    .or_else(|| self.buffer(|_| true))
                    .unwrap();
                let access = self.access(buffer, ty.lanes);
                let loaded = self.builder.load(access, ty.lanes);
                self.converted(loaded, ty.element)
            }
        }
    }

    /// Floats from -8 to 7.
    fn floats(&mut self, ty: Type) -> Value {
        let (words, by) = (self.value(ty.with_element(Element::I32)), self.number(28));
        let small = self.builder.binary(Binary::Shr, words, by);
        let floats = self.converted(small, Element::F32);
        self.converted(floats, ty.element)
    }

    fn whole_numbers(&mut self, floats: Value) -> Value {
        let floats = self.converted(floats, Element::F32);
        self.converted(floats, Element::I32)
    }

    fn float_expression(&mut self, lanes: u32) -> Value {
        let ty = Type::vector(self.noise.pick(&[Element::F32, Element::Bf16]), lanes);
        let (a, b) = (self.floats(ty), self.floats(ty));
        let op = match self.noise.below(8) {
            0 => return self.builder.compare(self.noise.pick(&COMPARISONS), a, b),
            1 => Op::Unary(self.noise.pick(&[Unary::Neg, Unary::Abs]), a),
            _ => Op::Binary(
                self.noise.pick(&[Binary::Add, Binary::Sub, Binary::Mul, Binary::Min, Binary::Max]),
                a,
                b,
            ),
        };
        let result = self.op(ty, op);
        self.whole_numbers(result)
    }

    /// If there is a `sum`, the product has its type and is added to it.
    fn product(&mut self, sum: Option<Value>) -> Value {
        let ty = sum.map(|it| self.builder.type_of(it)).unwrap_or_else(|| {
            Type::vector(
                self.noise.pick(&[
                    Element::I32,
                    Element::I32,
                    Element::I64,
                    Element::I64,
                    Element::F32,
                ]),
                self.vector_lanes(),
            )
        });
        let (m, taps) = (
            self.noise.pick(&[1, 2, 4, 4, 4, 8, 8]).min(ty.lanes).max(ty.lanes / 16),
            1 + self.noise.below(12),
        );
        let (k, n) = (self.noise.pick(&[2, 4, 4, 8, 8]), ty.lanes / m);
        let (shape, lanes) = match self.noise.below(4) {
            0 => (
                Shape::Sliding { taps },
                [ty.lanes + taps - 1, taps.max(2)].map(u32::next_power_of_two),
            ),
            1 | 2 => (Shape::Matrix { m, k, n }, [m * k, k * n]),
            _ => (Shape::Lanes, [ty.lanes; 2]),
        };
        let [a, b] = lanes.map(|lanes| match ty.element {
            Element::F32 => self.floats(Type::vector(Element::Bf16, lanes)),
            _ => {
                let element =
                    self.noise.pick(&INTEGERS[..if ty.element == Element::I64 { 6 } else { 4 }]);
                self.value(Type::vector(element, lanes))
            }
        });
        let accumulator = sum.or_else(|| match (self.noise.below(2), ty.element) {
            (0, _) => None,
            (_, Element::F32) => Some(self.floats(ty)),
            _ => Some(self.value(ty)),
        });
        let subtract = self.noise.below(4) == 0;
        self.op(ty, Op::Product(Product { shape, accumulator, a, b, subtract }))
    }

    fn lanewise(&mut self, a: Value) -> Value {
        use Binary::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        let ty = self.builder.type_of(a);
        let op = match self.noise.below(12) {
            0 if ty == Type::U32 => Op::Unary(Unary::LeadingZeros, a),
            0 if ty.element.is_signed() => Op::Unary(Unary::Abs, a),
            1 => Op::Unary(self.noise.pick(&[Unary::Neg, Unary::Not]), a),
            2 | 3 => Op::Binary(self.noise.pick(&[Shl, Shr]), a, self.bounded(ty.element.bits())),
            4 if ty.is_scalar() => {
                let (divisor, one) = (self.value(ty), self.builder.integer(ty, 1));
                Op::Binary(self.noise.pick(&[Div, Rem]), a, self.builder.binary(Or, divisor, one))
            }
            5 => {
                let condition =
                    Type::vector(Element::Bool, self.noise.pick(&[1, ty.lanes, ty.lanes]));
                Op::Select { condition: self.value(condition), then: a, otherwise: self.value(ty) }
            }
            _ => {
                let ops = [Add, Add, Sub, And, Or, Xor, Mul, Mul, Min, Max];
                Op::Binary(
                    self.noise.pick(&ops[..if ty.element == Element::I64 { 6 } else { 10 }]),
                    a,
                    self.value(ty),
                )
            }
        };
        self.op(ty, op)
    }

    fn rearranged(&mut self, vector: Value) -> Value {
        let (ty, other) = (self.builder.type_of(vector), self.noise.pick(&INTEGERS));
        let power = |this: &mut Self, most: u32| 1 << this.noise.below(most.ilog2() + 1);
        let (ty, op) = match self.noise.below(7) {
            0 if ty.element != Element::I64 => {
                (ty.with_lanes(1), Op::Extract { vector, lane: self.bounded(ty.lanes) })
            }
            1 if ty.element != Element::I64 => (
                ty,
                Op::Insert {
                    vector,
                    lane: self.bounded(ty.lanes),
                    scalar: self.value(ty.with_lanes(1)),
                },
            ),
            2 if (2..=64).contains(&(ty.bytes() / other.bytes())) => {
                (Type::vector(other, ty.bytes() / other.bytes()), Op::Bitcast(vector))
            }
            3 | 4 => {
                let second = self.value(ty);
                let whole = self.op(ty.with_lanes(2 * ty.lanes), Op::Concat(vector, second));
                let rows = power(self, 2 * ty.lanes);
                let group = power(self, 2 * ty.lanes / rows);
                let transpose = Op::Transpose {
                    vector: whole,
                    rows,
                    columns: 2 * ty.lanes / rows / group,
                    group,
                };
                let vector = if self.noise.below(2) == 0 {
                    whole
                } else {
                    self.op(ty.with_lanes(2 * ty.lanes), transpose)
                };
                let anywhere = self.noise.below(ty.lanes);
                (ty, Op::Slice { vector, start: self.noise.pick(&[0, ty.lanes, anywhere]) })
            }
            5 => {
                let lanes = power(self, ty.lanes).max(2);
                (
                    ty.with_lanes(lanes),
                    Op::Slice { vector, start: self.noise.below(ty.lanes - lanes + 1) },
                )
            }
            _ => {
                let rows = power(self, ty.lanes);
                (ty, Op::Transpose { vector, rows, columns: ty.lanes / rows, group: 1 })
            }
        };
        self.op(ty, op)
    }

    fn narrowed(&mut self, vector: Value, element: Element) -> Value {
        let rounding = self.noise.pick(&[Rounding::Down, Rounding::HalfUp, Rounding::HalfEven]);
        let narrow = Op::Narrow { vector, shift: self.bounded(32), rounding };
        self.op(self.builder.type_of(vector).with_element(element), narrow)
    }

    fn expression(&mut self) -> Value {
        let (ty, other) = (self.any_type(), self.noise.pick(&INTEGERS));
        let a = self.value(ty);
        match self.noise.below(16) {
            0 => self.float_expression(ty.lanes),
            1 => self.converted(a, if ty.is_scalar() { other } else { Element::I64 }),
            2 => self.converted(a, other),
            3 => {
                let mask = ty.with_element(Element::Bool);
                let (a, b, op) = (
                    self.value(mask),
                    self.value(mask),
                    self.noise.pick(&[Binary::And, Binary::Or, Binary::Xor]),
                );
                let op = if self.noise.below(4) == 0 {
                    Op::Unary(Unary::Not, a)
                } else {
                    Op::Binary(op, a, b)
                };
                self.op(mask, op)
            }
            4..7 if !ty.is_scalar() => self.rearranged(a),
            7..9 if !ty.is_scalar() => {
                let product = self.product(None);
                if self.builder.type_of(product).element.is_float() {
                    self.whole_numbers(product)
                } else {
                    product
                }
            }
            9 | 10 if !ty.is_scalar() && matches!(ty.element, Element::I32 | Element::I64) => {
                self.narrowed(a, other)
            }
            _ => self.lanewise(a),
        }
    }

    fn store(&mut self, mut value: Value) {
        let ty = self.builder.type_of(value);
        let is_writable =
            |it: &aie_kernel::ir::Buffer| matches!(it.storage, Storage::Output | Storage::State);
        let buffer = self
            .buffer(|it| is_writable(it) && it.element == ty.element)
            .or_else(|| self.buffer(is_writable))
            .unwrap();
        let element = self.builder.function().buffer(buffer).element;
        if ty.element == Element::Bool {
            let [then, otherwise] =
                [3, 5].map(|it| self.builder.integer(ty.with_element(element), it));
            value =
                self.op(ty.with_element(element), Op::Select { condition: value, then, otherwise });
        } else if matches!(ty.element, Element::I32 | Element::I64)
            && !ty.is_scalar()
            && self.noise.below(2) == 0
        {
            value = self.narrowed(value, element);
        }
        let (value, access) = (self.converted(value, element), self.access(buffer, ty.lanes));
        self.builder.store(access, value);
    }

    /// Stores some of the values from `first` on, which keeps them all live until here.
    fn store_recent(&mut self, first: usize, most: usize) {
        let scalars = if self.vectors == 0 { 4 } else { 1 };
        for at in (first..self.values.len()).rev().take(most * scalars) {
            self.store(self.values[at]);
        }
    }

    /// Writes a few statements in a scope of their own, and gives new values for `old`.
    fn scope(&mut self, builder: &mut Builder, old: &[Value], known: &[Value]) -> Vec<Value> {
        std::mem::swap(&mut self.builder, builder);
        let mark = self.values.len();
        self.values
            .extend(known.iter().filter(|&&it| !self.builder.type_of(it).element.is_float()));
        for _ in 0..self.noise.pick(&[0, 1, 2, 3, 6, 20]).min(self.budget) {
            self.statement();
        }
        let most = self.noise.pick(&[0, 1, 1, 2, 4]);
        self.store_recent(mark, most);
        let next = old.iter().map(|&it| {
            let ty = self.builder.type_of(it);
            let is_sum = !ty.is_scalar() && matches!(ty.element, Element::I32 | Element::I64);
            match self.noise.below(4) {
                _ if ty.element.is_float() => self.product(Some(it)),
                0 | 1 if is_sum => self.product(Some(it)),
                0..3 if ty.element != Element::Bool => self.lanewise(it),
                _ => self.value(ty),
            }
        });
        let next = next.collect();
        self.values.truncate(mark);
        std::mem::swap(&mut self.builder, builder);
        next
    }

    fn control(&mut self) {
        let variable = |this: &mut Self| match (this.any_type(), this.noise.below(8)) {
            (ty, 0) if !ty.is_scalar() && this.indices.is_empty() => {
                this.floats(ty.with_element(Element::F32))
            }
            (ty, 1) => this.value(ty.with_element(Element::Bool)),
            (ty, 2) if !ty.is_scalar() => this.value(ty.with_element(Element::I64)),
            (ty, _) => this.value(ty),
        };
        let mut initial: Vec<Value> = (0..self.noise.below(4)).map(|_| variable(self)).collect();
        let most = if self.indices.is_empty() { MOST_ROUNDS } else { 8 };
        let (count, last) = match self.noise.below(4) {
            0 => (self.bounded(most.min(32)), most.min(32) - 1),
            _ => {
                let count = self.noise.pick(&[0, 1, 2, 3, 4, 5, 7, 8, 16, 17, 33]).min(most);
                (self.number(count), count.max(1) - 1)
            }
        };
        let (kind, condition) = (self.noise.below(6), self.value(Type::BOOL));
        if kind == 1 {
            initial.push(self.number(0));
        }
        let mut builder = std::mem::replace(&mut self.builder, Builder::new(""));
        let results = match kind {
            0 => builder.branch(condition, |builder, _| self.scope(builder, &initial, &[])),
            1 => builder.repeated(&initial, |builder, current| {
                let (&index, current) = current.split_last().unwrap();
                self.indices.push((index, last));
                let mut next = self.scope(builder, current, current);
                self.indices.pop();
                let one = builder.integer(Type::U32, 1);
                next.push(builder.binary(Binary::Add, index, one));
                let again = builder.compare(Comparison::Lt, next[current.len()], count);
                (next, again)
            }),
            _ => builder.counted(count, &initial, |builder, index, current| {
                self.indices.push((index, last));
                let next = self.scope(builder, current, &[&[index], current].concat());
                self.indices.pop();
                next
            }),
        };
        self.builder = builder;
        for result in results {
            let is_float = self.builder.type_of(result).element.is_float();
            let result = if is_float { self.whole_numbers(result) } else { result };
            self.values.push(result);
        }
    }

    /// Two loops with nothing between them, and much in the inner one.
    fn nest(&mut self, depth: u32) {
        if depth == 0 {
            let mark = self.values.len();
            for _ in 0..if self.vectors == 0 { 14 } else { 5 } {
                let value = self.expression();
                self.values.push(value);
                self.store(value);
            }
            return self.values.truncate(mark);
        }
        let rounds = self.noise.pick(&[2, 3, 4, 5]);
        let (count, mut builder) =
            (self.number(rounds), std::mem::replace(&mut self.builder, Builder::new("")));
        builder.counted(count, &[], |builder, index, _| {
            std::mem::swap(&mut self.builder, builder);
            self.indices.push((index, rounds - 1));
            self.nest(depth - 1);
            self.indices.pop();
            std::mem::swap(&mut self.builder, builder);
            Vec::new()
        });
        self.builder = builder;
    }

    fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        self.builder.location =
            Location { file: "random.rs", line: self.builder.location.line + 1 };
        match self.noise.below(40) {
            0..9 if self.indices.len() < 3 => self.control(),
            9..14 if !self.values.is_empty() => self.store_recent(0, 1),
            15 if self.indices.is_empty() => self.nest(2),
            14 => {
                let (a, b) = (self.value(Type::U32), self.value(Type::U32));
                let condition = self.builder.compare(Comparison::Ne, a, b);
                self.builder
                    .statement(Statement::Check { condition, message: "they are equal".into() });
            }
            _ => {
                let value = self.expression();
                self.values.push(value);
            }
        }
    }
}
