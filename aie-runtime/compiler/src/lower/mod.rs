//! From the IR to machine instructions, in one walk.
//!
//! Each value of the IR becomes a [`Val`]: a sum of registers, or a recipe for a vector. Code is
//! emitted when something needs the value in a certain place, so a load goes straight to the
//! registers that want it and a narrowing joins its store. To unroll a loop is to walk its body again.
//!
//! A vector operation goes to the vector unit if that can do it, perhaps in several steps
//! ([`lanewise`], [`product`]). If not, it becomes a loop over lanes on the scalar unit ([`lanes`]).

mod control;
mod emitter;
mod float;
mod integer;
mod lanes;
mod lanewise;
mod loops;
mod mask;
mod product;
mod registers;
mod scalar;
mod shuffle;
mod sums;
mod vector;
mod word;

use std::cell::RefCell;

use aie_isa::object::SectionKind;
use aie_kernel::ir::{self, Location, Op, Statement, Storage, Type};
use rustc_hash::FxHashMap as HashMap;

use self::emitter::{Address, Emitter, RESULT};
pub(crate) use self::float::routine;
use self::loops::Trial;
use self::scalar::{constant_lane, one_word};
use self::vector::{Form, Val, Vector};
use crate::CompileError;
use crate::machine::{Arg, Function, Inst, Kind, Line, Place, Reg};
use crate::target::{ARGUMENT_REGISTERS, Class, Target};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Speed,
    Size,
}

/// Lowering stops after this many statements, since the code could never fit.
const MOST_STATEMENTS: usize = 200_000;

struct Lowering<'a> {
    source: &'a ir::Function,
    emitter: Emitter,
    /// By the IR's numbers.
    values: RefCell<Vec<Val>>,
    buffers: Vec<Address>,
    /// How many statements read each value.
    uses: Vec<u32>,
    lines: RefCell<HashMap<Location, Line>>,
    /// By the index of each loop.
    trials: RefCell<HashMap<ir::Value, Trial>>,
    statements: std::cell::Cell<usize>,
}

pub(crate) fn lower(
    source: &ir::Function,
    target: &'static Target,
    goal: Goal,
) -> Result<Function, CompileError> {
    let emitter = Emitter::new(target, goal);
    let mut uses = vec![0; source.types.len()];
    count_uses(&source.body, &mut uses);
    let lowering = Lowering {
        source,
        buffers: declare_buffers(source, &emitter),
        emitter,
        values: vec![Val::Scalar(0.into()); source.types.len()].into(),
        uses,
        lines: RefCell::default(),
        trials: RefCell::default(),
        statements: 0.into(),
    };
    lowering.block(&source.body);
    if lowering.statements.get() > MOST_STATEMENTS {
        return Err(CompileError::TooLarge);
    }
    Ok(lowering.emitter.finish())
}

fn count_uses(block: &[(Statement, Location)], uses: &mut [u32]) {
    for (statement, _) in block {
        let read = match statement {
            Statement::Let(_, op) => op.operands(),
            Statement::Store(_, value) => vec![*value],
            Statement::Check { .. } => Vec::new(),
            Statement::If { then, otherwise, merged, .. } => {
                [then, otherwise].into_iter().for_each(|block| count_uses(block, uses));
                merged.iter().flat_map(|it| [it.then, it.otherwise]).collect()
            }
            Statement::For { carried, body, .. } | Statement::Loop { carried, body, .. } => {
                count_uses(body, uses);
                carried.iter().flat_map(|it| [it.initial, it.next]).collect()
            }
        };
        read.into_iter().for_each(|value| uses[value.index()] += 1);
    }
}

/// Gives each buffer its place, and starts the code by taking the arguments.
fn declare_buffers(source: &ir::Function, emitter: &Emitter) -> Vec<Address> {
    let mut arguments = Vec::new();
    let declare = |buffer: &ir::Buffer| {
        let zeros = |name| Place::Static { kind: SectionKind::Zeros, name, bytes: Vec::new() };
        let place = match &buffer.storage {
            Storage::Table(bytes) => return emitter.table(bytes.clone()),
            Storage::Input | Storage::Output => Place::Argument,
            Storage::State => zeros(Some(buffer.name.clone())),
            Storage::Local => zeros(None),
        };
        let is_argument = place == Place::Argument;
        let id = emitter.function().buffer(place, buffer.bytes().min(1 << 30) as u32);
        arguments.extend(is_argument.then_some(id));
        Address::start(id, buffer.storage == Storage::Input)
    };
    let buffers = source.buffers.iter().map(declare).collect();
    let pointers = (0..ARGUMENT_REGISTERS).take(arguments.len());
    let pointers: Vec<_> = pointers.map(|it| emitter.reg(Class::Argument(it))).collect();
    emitter.push(pointers.iter().fold(Inst::of(Kind::Caller), |entry, &it| entry.writes("d", it)));
    for (number, id) in arguments.into_iter().enumerate() {
        let base = match pointers.get(number) {
            Some(&pointer) => emitter.value(Class::Word, vec![Inst::copy(RESULT, pointer)]),
            None => stack_argument(emitter, (number - pointers.len()) as u32),
        };
        emitter.arguments.borrow_mut().insert(id, base);
    }
    buffers
}

/// Loads the argument with this number among those on the stack. No offset may reach past the frame.
fn stack_argument(emitter: &Emitter, number: u32) -> Reg {
    let slot = emitter.function().buffer(Place::StackArgument(number), 4);
    let offset = Inst::new(emitter.description.constants)
        .writes("d", RESULT)
        .reads("a", Arg::Address(slot, 0));
    let terms = [Inst::copy(RESULT, Arg::Named("sp")), offset];
    let [top, offset] = terms.map(|inst| emitter.word(emitter.value(Class::Word, vec![inst])));
    emitter.arguments.borrow_mut().insert(slot, emitter.in_register(emitter.sum(top, offset)));
    emitter.in_register(emitter.load_word(Address::start(slot, true), 4, false))
}

impl Lowering<'_> {
    fn get(&self, value: ir::Value) -> Val {
        self.values.borrow()[value.index()].clone()
    }

    fn get_all(&self, values: impl Iterator<Item = ir::Value>) -> Vec<Val> {
        values.map(|value| self.get(value)).collect()
    }

    fn set(&self, value: ir::Value, to: Val) {
        self.values.borrow_mut()[value.index()] = to;
    }

    fn set_all(&self, values: impl Iterator<Item = ir::Value>, to: Vec<Val>) {
        values.zip(to).for_each(|(value, to)| self.set(value, to));
    }

    fn go_to(&self, location: Location) {
        let line = *self.lines.borrow_mut().entry(location).or_insert_with(|| {
            let lines = &mut self.emitter.function().lines;
            lines.push((location.file.into(), location.line));
            lines.len() as Line - 1
        });
        self.emitter.line.set(line);
    }

    fn block(&self, block: &[(Statement, Location)]) {
        for (statement, location) in block {
            self.statements.set(self.statements.get() + 1);
            self.go_to(*location);
            self.statement(statement, *location);
        }
    }

    fn statement(&self, statement: &Statement, location: Location) {
        let emitter = &self.emitter;
        match statement {
            Statement::Let(value, op) => self.set(*value, self.define(*value, op)),
            Statement::Store(access, value) => match self.get(*value) {
                Val::Vector(vector) => emitter.store(self.address(access), &vector),
                Val::Scalar(word) => {
                    emitter.store_lane(
                        self.address(access),
                        self.source.type_of(*value).element,
                        one_word(word),
                    );
                }
            },
            Statement::Check { condition, message } => {
                let text = format!("{location}: {message}");
                let mut function = emitter.function();
                let index =
                    function.failures.iter().position(|it| *it == text).unwrap_or_else(|| {
                        function.failures.push(text);
                        function.failures.len() - 1
                    });
                drop(function);
                emitter.branch(self.get(*condition).word(), false, Arg::Failure(index));
            }
            Statement::If { condition, then, otherwise, merged } => {
                let results = emitter.choose(self.get(*condition).word(), |is_first| {
                    self.block(if is_first { then } else { otherwise });
                    self.get_all(
                        merged.iter().map(|it| if is_first { it.then } else { it.otherwise }),
                    )
                });
                self.set_all(merged.iter().map(|it| it.result), results);
            }
            Statement::For { count, index, carried, body } => {
                self.counted(&loops::For { count: *count, index: *index, carried, body });
            }
            Statement::Loop { carried, body, repeat } => {
                let initial = self.get_all(carried.iter().map(|it| it.initial));
                let homes: Vec<_> = initial.iter().map(|it| emitter.home_of(it)).collect();
                let variables = emitter.variables(&initial, &homes);
                emitter.repeat_while(&variables, |current| {
                    self.set_all(carried.iter().map(|it| it.current), current);
                    self.block(body);
                    (self.get_all(carried.iter().map(|it| it.next)), self.get(*repeat).word())
                });
                self.set_all(carried.iter().map(|it| it.result), emitter.all_current(&variables));
            }
        }
    }

    fn address(&self, access: &ir::Access) -> Address {
        let (start, bytes) = (
            self.buffers[access.buffer.index()],
            self.source.buffer(access.buffer).element.bytes(),
        );
        let address = self.emitter.indexed(start, self.get(access.index).word(), bytes);
        let promised = access.multiple.saturating_mul(bytes).min(start.modulus);
        if promised > address.modulus {
            Address { modulus: promised, residue: 0, ..address }
        } else {
            address
        }
    }

    fn define(&self, value: ir::Value, op: &Op) -> Val {
        let (emitter, ty) = (&self.emitter, self.source.type_of(value));
        let typed = |value| (self.source.type_of(value), self.get(value));
        let operands: Vec<(Type, Val)> = op.operands().into_iter().map(typed).collect();
        let constants: Option<Vec<_>> =
            operands.iter().map(|(ty, value)| value.constant(*ty)).collect();
        let folded = constants.and_then(|constants| {
            let values = op.operands();
            ir::evaluate(op, ty, |value| {
                let at = values.iter().position(|&it| it == value)?;
                Some((operands[at].0, &constants[at][..]))
            })
        });
        match (folded, op) {
            (Some(lanes), _) if ty.is_scalar() => {
                Val::Scalar(constant_lane(ty.element, lanes[0])[0])
            }
            (Some(lanes), _) => Vector::new(ty, Form::Constant(lanes)).into(),
            (_, Op::Load(access)) if ty.is_scalar() => {
                Val::Scalar(emitter.load_lane(self.address(access), ty.element)[0])
            }
            (_, Op::Load(access)) => emitter.load(self.address(access), ty).into(),
            (_, Op::Extract { .. }) => {
                Val::Scalar(emitter.extract(operands[0].1.vector(), operands[1].1.word()))
            }
            _ if ty.is_scalar() => {
                let lanes: Vec<_> =
                    operands.iter().map(|(ty, it)| (ty.element, one_word(it.word()))).collect();
                Val::Scalar(emitter.operate_on_lanes(op, ty.element, &lanes)[0])
            }
            _ => {
                let operands: Vec<Val> = operands.into_iter().map(|it| it.1).collect();
                emitter.keep(emitter.vector_op(op, ty, &operands), self.uses[value.index()]).into()
            }
        }
    }
}
