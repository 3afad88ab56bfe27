//! Running the tree.

use std::rc::Rc;

use super::item::{Closure, Item, Place, UNIT};
use super::size::Need;
use super::{Flow, Frame, Interrupt, Lowering, slice};
use crate::ir::{Binary, Comparison, Location, Value, lane};
use crate::syntax::{Definition, Expr, Fact, Layout, Number, Operator, Pattern};

/// Limits that keep a runaway kernel within the host's stack and memory.
const DEEPEST: usize = 250;
const MOST_VALUES: usize = 400_000;

impl Lowering {
    pub(super) fn evaluate(&mut self, expr: &'static Expr) -> Flow<Item> {
        if self.depth == DEEPEST {
            return self.fail("calls nest too deeply. A kernel cannot recurse; write a loop");
        }
        if self.emit.facts.len().max(self.slots.len()) > MOST_VALUES {
            return self.fail("the kernel is far too long for a core; unroll less");
        }
        self.depth += 1;
        let outcome = self.step(expr);
        self.depth -= 1;
        outcome
    }

    pub(super) fn step(&mut self, expr: &'static Expr) -> Flow<Item> {
        match *expr {
            Expr::At(line, inner) => self.at(line, |this| this.evaluate(inner)),
            Expr::Block(statements) => {
                statements.iter().try_fold(UNIT, |_, next| self.evaluate(next))
            }
            Expr::If(condition, then, otherwise) => self.number(condition).and_then(|condition| {
                self.branch(condition, &mut |this, truth| {
                    this.evaluate(if truth { then } else { otherwise })
                })
            }),
            Expr::Match(item, arms) => {
                self.evaluate(item).and_then(|item| self.choose_arm(&item, arms))
            }
            Expr::Labelled(block) => self.target(|this| this.evaluate(block)),
            Expr::Loop(round) => self.repeat(None, false, &mut |this, _| this.evaluate(round)),
            Expr::For { ref pattern, items, round, unroll } => {
                self.each(pattern, items, round, unroll)
            }
            Expr::Exit(passed, result) => {
                let result = result.map_or(Ok(UNIT), |result| self.evaluate(result));
                result.and_then(|result| self.exit(passed, result))
            }
            Expr::Let(ref pattern, item) => {
                let item = item.map_or(Ok(Item::Unset), |item| self.evaluate(item));
                item.and_then(|item| self.bind(pattern, item)).map(|_| UNIT)
            }
            Expr::Assign(to, from) => self.evaluate(from).and_then(|item| self.assign(to, item)),
            Expr::Update(operator, fact, to, by) => {
                self.update(operator, fact, to, by).map(|()| UNIT)
            }
            Expr::Size(fact, inner) => self.sized(fact, inner, Need::All),
            Expr::Origin(fact) => match self.definition().facts[fact] {
                Fact::Origin(function) => self.ensure_standard(function),
                _ => Err(Interrupt::Exit),
            },
            Expr::Binary(operator, a, b) => self.operation(operator, a, b).map(Item::Value),
            Expr::Local(_) | Expr::Dereference(_) | Expr::Index(..) | Expr::Field(..) => {
                self.place(expr).and_then(|place| self.read(&place))
            }
            Expr::Reference(to) => self.place(to).map(Item::Reference),
            Expr::Tuple(parts) => self.list(parts).map(Item::Parts),
            Expr::Repeat(item, fact) => {
                self.evaluate(item).and_then(|item| self.copies(&item, fact))
            }
            Expr::Range(start, end, inclusive) => self.range(start, end, inclusive),
            Expr::Literal(number, fact) => self.literal(number, fact).map(Item::Value),
            Expr::Constant(fact) => match &self.definition().facts[fact] {
                Fact::Constant(constant) => self.constant(constant),
                _ => Err(Interrupt::Exit),
            },
            Expr::Closure(parameters, body) => {
                Ok(Item::Closure(Closure { parameters, body, frame: self.frame }))
            }
            Expr::Apply(closure, arguments) => self.evaluate(closure).and_then(|closure| {
                self.list(arguments).and_then(|arguments| self.apply(closure, arguments))
            }),
            Expr::Call(fact, arguments) => match self.definition().facts[fact] {
                Fact::Helper(helper) => {
                    self.list(arguments).and_then(|arguments| self.call(helper(), arguments, false))
                }
                _ => Err(Interrupt::Exit),
            },
            Expr::Method(name, fact, arguments) => self.method(name, fact, arguments),
            Expr::Assert(condition, message) => self.assert(condition, message),
            Expr::AssertEqual(equal, sides, message) => self.assert_equal(equal, sides, message),
            Expr::Ignore => Ok(UNIT),
        }
    }

    fn definition(&self) -> Rc<Definition> {
        self.frames[self.frame].definition.clone()
    }

    fn layout(&self, fact: usize) -> Layout {
        match &self.frames[self.frame].definition.facts[fact] {
            Fact::Layout(layout) => layout.clone(),
            &Fact::Size(ty) => Layout::Value(ty),
            _ => Layout::Reference,
        }
    }

    pub(super) fn at<T>(&mut self, line: u32, run: impl FnOnce(&mut Self) -> T) -> T {
        let (frame, outer) = (&self.frames[self.frame], self.emit.builder.location);
        if !frame.is_builtin {
            self.emit.builder.location = Location { file: frame.definition.file, line };
        }
        let result = run(self);
        self.emit.builder.location = outer;
        result
    }

    pub(super) fn number(&mut self, expr: &'static Expr) -> Flow<Value> {
        self.evaluate(expr).and_then(|item| self.value(item))
    }

    fn list(&mut self, exprs: &'static [Expr]) -> Flow<Vec<Item>> {
        exprs.iter().map(|expr| self.evaluate(expr)).collect()
    }

    pub(super) fn place(&mut self, expr: &'static Expr) -> Flow<Place> {
        match *expr {
            Expr::At(line, inner) => self.at(line, |this| this.place(inner)),
            Expr::Local(local) => {
                Ok(Place::Variable(self.frames[self.frame].locals[local], Vec::new()))
            }
            Expr::Dereference(reference) => match self.evaluate(reference)? {
                Item::Reference(place) => Ok(place),
                other => Ok(self.temporary(other)),
            },
            Expr::Field(whole, field) => {
                let whole = self.place(whole).and_then(|whole| self.resolve(whole))?;
                let field = self.emit.index(field);
                Ok(self.item_at(&whole, field))
            }
            Expr::Index(array, index) => {
                let array = self.place(array).and_then(|array| self.resolve(array))?;
                match self.evaluate(index)? {
                    Item::Range { start, end, inclusive } => {
                        let start = start.unwrap_or_else(|| self.emit.index(0));
                        let end = match end {
                            Some(last) if inclusive => self
                                .checked_item(&array, last)
                                .map(|_| self.emit.with(Binary::Add, last, 1))?,
                            Some(end) => end,
                            None => self.len(&array)?,
                        };
                        self.subslice(&array, start, end)
                    }
                    index => self.value(index).and_then(|index| self.checked_item(&array, index)),
                }
            }
            _ => self.evaluate(expr).map(|item| self.temporary(item)),
        }
    }

    fn assign(&mut self, to: &'static Expr, item: Item) -> Flow<Item> {
        match *to {
            Expr::Ignore => {}
            Expr::Tuple(places) => {
                for (to, part) in places.iter().zip(self.destructure(item, places.len())?) {
                    self.assign(to, part)?;
                }
            }
            _ => self.place(to).and_then(|place| self.write(&place, item))?,
        }
        Ok(UNIT)
    }

    fn operation(&mut self, operator: Operator, a: &'static Expr, b: &'static Expr) -> Flow<Value> {
        let a = self.number(a)?;
        match operator {
            Operator::And | Operator::Or => self.short_circuit(a, operator == Operator::And, b),
            _ => self.number(b).and_then(|b| self.operator(operator, a, b)),
        }
    }

    /// `second` if `first` is `goes_on`, and otherwise `first`.
    pub(super) fn short_circuit(
        &mut self,
        first: Value,
        goes_on: bool,
        second: &'static Expr,
    ) -> Flow<Value> {
        let result = self.branch(first, &mut |this, truth| {
            if truth == goes_on {
                this.evaluate(second)
            } else {
                Ok(Item::Value(this.emit.boolean(truth)))
            }
        })?;
        self.value(result)
    }

    fn each(
        &mut self,
        pattern: &Pattern,
        items: &'static Expr,
        round: &'static Expr,
        unroll: bool,
    ) -> Flow<Item> {
        let items = self.evaluate(items).and_then(|items| self.sequence(items))?;
        self.repeat(Some(items.count), unroll, &mut |this, index| {
            let item = this.nth(&items, index)?;
            this.bind(pattern, item)?;
            this.evaluate(round)
        })
    }

    fn range(
        &mut self,
        start: Option<&'static Expr>,
        end: Option<&'static Expr>,
        inclusive: bool,
    ) -> Flow<Item> {
        let start = start.map(|start| self.number(start)).transpose()?;
        Ok(Item::Range { start, end: end.map(|end| self.number(end)).transpose()?, inclusive })
    }

    fn literal(&mut self, number: Number, fact: usize) -> Flow<Value> {
        let Layout::Value(ty) = self.layout(fact) else { return Err(Interrupt::Exit) };
        let (least, greatest) = ty.element.range();
        let whole = match number {
            Number::Float { whole, .. } if least == 0 => whole.max(0),
            Number::Integer(whole) | Number::Float { whole, .. } => whole,
        };
        if self.size_type(fact).is_some() && !(least..=greatest).contains(&whole) {
            return self.too_wide(whole);
        }
        let bits = match number {
            Number::Integer(n) if ty.element.is_float() => lane::from_float(ty.element, n as f32),
            Number::Integer(n) => lane::from_integer(ty.element, n),
            Number::Float { bits, .. } if ty.element.is_float() => bits.into(),
            Number::Float { whole, .. } => lane::saturate(ty.element, whole),
        };
        Ok(self.emit.constant(ty, vec![bits]))
    }

    /// `[item; N]`
    fn copies(&mut self, item: &Item, fact: usize) -> Flow<Item> {
        let layout = self.layout(fact);
        if let Some(memory) = self.room_for(&layout)? {
            return self.fill(&Place::Memory(memory.clone()), item).map(|()| Item::Array(memory));
        }
        self.array_from(&layout, &mut |this, _| this.duplicate(item.clone(), false))
    }

    /// A new array, with each item from its index.
    pub(super) fn array_from(&mut self, layout: &Layout, item: super::loops::Round) -> Flow<Item> {
        const MOST_IN_REGISTERS: usize = 256;
        let len = if let Layout::Array(_, len) = *layout { len } else { layout.elements() };
        if let Some(memory) = self.room_for(layout)? {
            let count = self.emit.index(len);
            self.repeat(Some(count), false, &mut |this, index| {
                let to = Place::Memory(this.memory_at(&memory, index));
                item(this, index).and_then(|item| this.write(&to, item)).map(|()| UNIT)
            })?;
            return Ok(Item::Array(memory));
        }
        if len > MOST_IN_REGISTERS {
            return self.fail(
                "an array of this length can hold only numbers; write an array for each field",
            );
        }
        let part = |index| {
            let index = self.emit.index(index);
            item(self, index)
        };
        (0..len).map(part).collect::<Flow<_>>().map(Item::Parts)
    }

    pub(super) fn call(
        &mut self,
        definition: Definition,
        arguments: Vec<Item>,
        is_builtin: bool,
    ) -> Flow<Item> {
        let is_builtin = is_builtin || self.frames.get(self.frame).is_some_and(|f| f.is_builtin);
        let (locals, definition) = (vec![0; definition.locals], Rc::new(definition));
        self.frames.push(Frame { definition: definition.clone(), locals, is_builtin });
        let patterns = definition.parameters.iter().map(|parameter| parameter.pattern);
        self.enter(self.frames.len() - 1, patterns.zip(arguments).collect(), definition.tree)
    }

    pub(super) fn apply(&mut self, closure: Item, arguments: Vec<Item>) -> Flow<Item> {
        match closure {
            Item::Closure(Closure { parameters, body, frame }) => {
                self.enter(frame, parameters.iter().zip(arguments).collect(), body)
            }
            Item::Reference(place) => {
                self.read(&place).and_then(|item| self.apply(item, arguments))
            }
            _ => self.fail("a kernel calls only closures and `#[kernel]` functions"),
        }
    }

    fn enter(
        &mut self,
        frame: usize,
        arguments: Vec<(&Pattern, Item)>,
        body: &'static Expr,
    ) -> Flow<Item> {
        let caller = std::mem::replace(&mut self.frame, frame);
        let outcome = self.target(|this| {
            for (pattern, argument) in arguments {
                this.bind(pattern, argument)?;
            }
            this.evaluate(body)
        });
        self.frame = caller;
        outcome
    }

    fn method(
        &mut self,
        name: &str,
        fact: Option<usize>,
        arguments: &'static [Expr],
    ) -> Flow<Item> {
        let result = fact.map(|fact| self.layout(fact));
        match arguments {
            [number] if name == "as" => {
                let Some(Layout::Value(ty)) = result else { return self.unknown_method(name) };
                let narrows = ty.element.is_integer() && ty.element.bits() <= 32;
                let number =
                    self.operand(number, if narrows { Need::LowBits } else { Need::All })?;
                self.convert(number, ty.element).map(Item::Value)
            }
            [receiver, rest @ ..] if slice::borrows_receiver(name) => {
                let lanes = result.map_or(1, |vector| vector.elements() as u32);
                let (receiver, rest) = (self.place(receiver)?, self.list(rest)?);
                self.slice_method(name, receiver, rest, lanes)
            }
            _ => self.list(arguments).and_then(|all| self.value_method(name, all, result.as_ref())),
        }
    }

    fn assert(&mut self, condition: Option<&'static Expr>, message: &str) -> Flow<Item> {
        let condition = match condition {
            Some(condition) => self.number(condition)?,
            None => self.emit.boolean(false),
        };
        self.check(condition, |_| message.into()).map(|()| UNIT)
    }

    fn assert_equal(
        &mut self,
        equal: bool,
        sides: &'static [Expr; 2],
        message: &str,
    ) -> Flow<Item> {
        let (a, b) = (self.number(&sides[0])?, self.number(&sides[1])?);
        let holds = self.comparison(if equal { Comparison::Eq } else { Comparison::Ne }, a, b)?;
        self.check(holds, |this| match this.emit.integer(a).zip(this.emit.integer(b)) {
            Some((a, b)) => format!("{message}: {a} and {b}"),
            None => message.into(),
        })?;
        Ok(UNIT)
    }
}
