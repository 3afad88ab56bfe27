//! Runs a function on the host, as the reference for the compiler.

use std::ops::Range;

use super::{
    Access, Block, Carried, Function, Location, Malformed, Op, Statement, Storage, Type, Value,
    evaluate, lane,
};

/// Why a firing did not reach its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Stop {
    /// A [`Statement::Check`] failed, as it must on a core.
    #[error("{location}: {message}")]
    Check { location: Location, message: String },
    /// The function is at fault, and a core might do anything.
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// Runs one firing. `memory` holds the bytes of each argument and state, in the order of
/// [`Function::buffers`].
pub fn interpret(function: &Function, memory: &mut [Vec<u8>]) -> Result<(), Stop> {
    function.verify()?;
    let mut given = memory.iter();
    let mut buffers = Vec::new();
    for buffer in &function.buffers {
        let known = |bytes| lane::from_bytes(buffer.element, bytes).into_iter().map(Some).collect();
        buffers.push(match &buffer.storage {
            Storage::Local => vec![None; buffer.len as usize],
            Storage::Table(bytes) => known(bytes),
            _ => known(given.next().filter(|bytes| bytes.len() == buffer.bytes()).ok_or_else(
                || broken(Location::default(), format!("`{}` is not given", buffer.name)),
            )?),
        });
    }
    let mut machine = Machine { function, values: vec![Vec::new(); function.types.len()], buffers };
    let outcome = machine.run(&function.body);
    let buffers = function.buffers.iter().zip(machine.buffers);
    let kept = buffers.filter(|(b, _)| !matches!(b.storage, Storage::Local | Storage::Table(_)));
    for (bytes, (buffer, lanes)) in memory.iter_mut().zip(kept) {
        *bytes = lane::to_bytes(buffer.element, &lanes.into_iter().flatten().collect::<Vec<_>>());
    }
    outcome
}

fn broken(location: Location, reason: String) -> Stop {
    Malformed { location, reason }.into()
}

struct Machine<'a> {
    function: &'a Function,
    values: Vec<Vec<u64>>,
    /// Scratch memory holds `None` until it is written.
    buffers: Vec<Vec<Option<u64>>>,
}

impl Machine<'_> {
    fn run(&mut self, block: &Block) -> Result<(), Stop> {
        block.iter().try_for_each(|(statement, location)| self.step(statement, *location))
    }

    fn step(&mut self, statement: &Statement, location: Location) -> Result<(), Stop> {
        match statement {
            Statement::Let(value, op) => {
                let ty = self.function.type_of(*value);
                let lanes = if let Op::Load(access) = op {
                    let range = self.range(access, ty, location)?;
                    self.buffers[access.buffer.index()][range].iter().copied().collect()
                } else {
                    evaluate(op, ty, |v| Some((self.function.type_of(v), &self.values[v.index()])))
                };
                self.values[value.index()] =
                    lanes.ok_or_else(|| broken(location, format!("{op:?} is undefined")))?;
            }
            Statement::Store(access, value) => {
                let range = self.range(access, self.function.type_of(*value), location)?;
                let elements = &mut self.buffers[access.buffer.index()][range];
                for (element, &lane) in elements.iter_mut().zip(&self.values[value.index()]) {
                    *element = Some(lane);
                }
            }
            Statement::Check { condition, message } => {
                if self.scalar(*condition) == 0 {
                    return Err(Stop::Check { location, message: message.clone() });
                }
            }
            Statement::If { condition, then, otherwise, merged } => {
                let taken = self.scalar(*condition) == 1;
                self.run(if taken { then } else { otherwise })?;
                self.copy(merged, |m| (m.result, if taken { m.then } else { m.otherwise }));
            }
            Statement::For { count, index, carried, body } => {
                self.copy(carried, |c| (c.current, c.initial));
                for round in 0..self.scalar(*count) {
                    self.values[index.index()] = vec![round];
                    self.run(body)?;
                    self.advance(carried);
                }
                self.copy(carried, |c| (c.result, c.current));
            }
            Statement::Loop { carried, body, repeat } => {
                self.copy(carried, |c| (c.current, c.initial));
                let mut again = true;
                while again {
                    self.run(body)?;
                    again = self.scalar(*repeat) == 1;
                    self.advance(carried);
                }
                self.copy(carried, |c| (c.result, c.current));
            }
        }
        Ok(())
    }

    fn scalar(&self, value: Value) -> u64 {
        self.values[value.index()][0]
    }

    fn advance(&mut self, carried: &[Carried]) {
        self.copy(carried, |c| (c.current, c.next));
    }

    /// Makes all the assignments at once. Each is a target and a source.
    fn copy<T>(&mut self, items: &[T], assignment: impl Fn(&T) -> (Value, Value)) {
        let read = |(to, from): (Value, Value)| (to, self.values[from.index()].clone());
        for (to, lanes) in items.iter().map(assignment).map(read).collect::<Vec<_>>() {
            self.values[to.index()] = lanes;
        }
    }

    fn range(&self, access: &Access, ty: Type, location: Location) -> Result<Range<usize>, Stop> {
        let (start, buffer) = (self.scalar(access.index), self.function.buffer(access.buffer));
        let end = start + u64::from(ty.lanes);
        if end > buffer.len.into() || !start.is_multiple_of(access.multiple.into()) {
            let reason = format!("{ty} at {start} of `{}` breaks a promise", buffer.name);
            return Err(broken(location, reason));
        }
        Ok(start as usize..end as usize)
    }
}
