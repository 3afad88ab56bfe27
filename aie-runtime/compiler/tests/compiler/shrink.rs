//! Makes a kernel that shows a fault as small as it can be.

use std::collections::HashSet;

use aie_kernel::ir::{Block, Function, Op, Statement, Type, Value};

/// Makes the change with this number, of all that `block` allows. If there are fewer, it counts them off.
fn simplify(block: &mut Block, types: &[Type], number: &mut usize) -> bool {
    fn is_next(number: &mut usize) -> bool {
        std::mem::replace(number, number.wrapping_sub(1)) == 0
    }
    fn drop_one<T>(items: &mut Vec<T>, number: &mut usize) -> bool {
        (0..items.len()).rev().find(|_| is_next(number)).map(|at| items.remove(at)).is_some()
    }
    drop_one(block, number)
        || block.iter_mut().rev().any(|(statement, _)| match statement {
            Statement::Let(value, op)
                if matches!(op, Op::Constant(_)) || types[value.index()] == Type::U32 =>
            {
                false
            }
            Statement::Let(value, op) => {
                let lanes = 1..=u64::from(types[value.index()].lanes);
                is_next(number)
                    .then(|| *op = Op::Constant(lanes.map(|it| it / 3 % 2).collect()))
                    .is_some()
            }
            Statement::If { then, otherwise, merged, .. } => {
                drop_one(merged, number)
                    || simplify(then, types, number)
                    || simplify(otherwise, types, number)
            }
            Statement::For { carried, body, .. } | Statement::Loop { carried, body, .. } => {
                drop_one(carried, number) || simplify(body, types, number)
            }
            _ => false,
        })
}

pub(crate) fn shrink(mut function: Function, mut fails: impl FnMut(&Function) -> bool) -> Function {
    let (mut next, mut has_shrunk) = (0, false);
    loop {
        let mut smaller = function.clone();
        if !simplify(&mut smaller.body, &function.types, &mut { next }) {
            if !std::mem::take(&mut has_shrunk) {
                return function;
            }
            next = 0;
        } else if smaller.verify().is_ok() && fails(prune(&mut smaller)) {
            (function, has_shrunk) = (smaller, true);
        } else {
            next += 1;
        }
    }
}

/// Drops the values that nothing reads, which needs no trial.
fn prune(function: &mut Function) -> &Function {
    fn sweep(block: &mut Block, read: &mut HashSet<Value>) {
        for at in (0..block.len()).rev() {
            match &mut block[at].0 {
                Statement::Let(value, op) if read.contains(value) => read.extend(op.operands()),
                Statement::Let(..) => _ = block.remove(at),
                Statement::Store(access, value) => read.extend([access.index, *value]),
                Statement::Check { condition, .. } => read.extend([*condition]),
                Statement::If { condition, then, otherwise, merged } => {
                    read.extend(
                        merged.iter().flat_map(|it| [it.then, it.otherwise]).chain([*condition]),
                    );
                    [then, otherwise].into_iter().for_each(|block| sweep(block, read));
                }
                Statement::For { count: value, carried, body, .. }
                | Statement::Loop { repeat: value, carried, body } => {
                    read.extend(
                        carried.iter().flat_map(|it| [it.initial, it.next]).chain([*value]),
                    );
                    sweep(body, read);
                }
            }
        }
    }
    sweep(&mut function.body, &mut HashSet::new());
    function
}
