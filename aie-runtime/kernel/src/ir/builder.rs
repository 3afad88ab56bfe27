//! Writes a function, one statement after another.

use super::{
    Access, Binary, Block, Buffer, BufferId, Carried, Comparison, Element, Function, Location,
    Malformed, Merged, Op, Statement, Storage, Type, Value, lane,
};

/// Appends statements just as they are given. [`Self::finish`] checks them.
#[derive(Debug)]
pub struct Builder {
    /// Its body is the block that is being written.
    function: Function,
    /// The source of the statements that follow.
    pub location: Location,
}

impl Builder {
    /// An empty function.
    pub fn new(name: &str) -> Self {
        let function = Function { name: name.into(), ..Function::default() };
        Self { function, location: Location::default() }
    }

    /// The types and buffers so far.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// The type of `value`.
    pub fn type_of(&self, value: Value) -> Type {
        self.function.type_of(value)
    }

    /// Adds a buffer.
    pub fn buffer(&mut self, name: &str, element: Element, len: u32, storage: Storage) -> BufferId {
        self.function.buffers.push(Buffer { name: name.into(), element, len, storage });
        BufferId(self.function.buffers.len() as u32 - 1)
    }

    /// A value that a statement is still to define.
    pub fn declare(&mut self, ty: Type) -> Value {
        self.function.types.push(ty);
        Value(self.function.types.len() as u32 - 1)
    }

    /// Appends a statement.
    pub fn statement(&mut self, statement: Statement) {
        self.function.body.push((statement, self.location));
    }

    /// Goes on writing in `block`, and gives back the one that was being written.
    pub fn replace_block(&mut self, block: Block) -> Block {
        std::mem::replace(&mut self.function.body, block)
    }

    /// Defines a value.
    pub fn op(&mut self, ty: Type, op: Op) -> Value {
        let value = self.declare(ty);
        self.statement(Statement::Let(value, op));
        value
    }

    /// The low bits of `value` in every lane.
    pub fn integer(&mut self, ty: Type, value: i128) -> Value {
        self.op(ty, Op::Constant(vec![lane::from_integer(ty.element, value); ty.lanes as usize]))
    }

    /// An operation whose result has the type of `a`.
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.op(self.type_of(a), Op::Binary(op, a, b))
    }

    /// A condition, or a mask.
    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        self.op(self.type_of(a).with_element(Element::Bool), Op::Compare(comparison, a, b))
    }

    /// Reads so many lanes.
    pub fn load(&mut self, access: Access, lanes: u32) -> Value {
        self.op(Type::vector(self.function.buffer(access.buffer).element, lanes), Op::Load(access))
    }

    /// Writes all lanes of `value`.
    pub fn store(&mut self, access: Access, value: Value) {
        self.statement(Statement::Store(access, value));
    }

    /// A branch. `arm` is called with true and then with false, and gives the results of each block.
    pub fn branch(
        &mut self,
        condition: Value,
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let (then, first) = self.nested(|builder| arm(builder, true));
        let (otherwise, second) = self.nested(|builder| arm(builder, false));
        let results = self.declare_like(&first);
        let merged = (first.into_iter().zip(second).zip(&results))
            .map(|((then, otherwise), &result)| Merged { then, otherwise, result })
            .collect();
        self.statement(Statement::If { condition, then, otherwise, merged });
        results
    }

    /// A counted loop. `round` takes the index and the variables, and gives their next values.
    pub fn counted(
        &mut self,
        count: Value,
        initial: &[Value],
        round: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let (index, current) = (self.declare(Type::U32), self.declare_like(initial));
        let (body, next) = self.nested(|builder| round(builder, index, &current));
        let (carried, results) = self.carry(initial, &current, &next);
        self.statement(Statement::For { count, index, carried, body });
        results
    }

    /// A loop that runs at least once. `round` takes the variables, and gives their next values and
    /// whether to go on.
    pub fn repeated(
        &mut self,
        initial: &[Value],
        round: impl FnOnce(&mut Self, &[Value]) -> (Vec<Value>, Value),
    ) -> Vec<Value> {
        let current = self.declare_like(initial);
        let (body, (next, repeat)) = self.nested(|builder| round(builder, &current));
        let (carried, results) = self.carry(initial, &current, &next);
        self.statement(Statement::Loop { carried, body, repeat });
        results
    }

    /// The function, if it is well formed.
    pub fn finish(self) -> Result<Function, Malformed> {
        self.function.verify().map(|()| self.function)
    }

    fn nested<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let outer = self.replace_block(Block::new());
        let result = write(self);
        (self.replace_block(outer), result)
    }

    fn declare_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.declare(self.type_of(value))).collect()
    }

    fn carry(
        &mut self,
        initial: &[Value],
        current: &[Value],
        next: &[Value],
    ) -> (Vec<Carried>, Vec<Value>) {
        let results = self.declare_like(initial);
        let carried = (initial.iter().zip(current).zip(next).zip(&results))
            .map(|(((&initial, &current), &next), &result)| Carried {
                initial,
                current,
                next,
                result,
            })
            .collect();
        (carried, results)
    }
}
