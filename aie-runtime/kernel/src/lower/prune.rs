//! Removes what nothing needs.

use crate::ir::{Block, BufferId, Carried, Function, Op, Statement, Storage, Value};

struct Needs {
    values: Vec<bool>,
    buffers: Vec<bool>,
    has_grown: bool,
}

pub(super) fn prune(function: &mut Function) {
    let is_seen = |storage: &Storage| !matches!(storage, Storage::Local | Storage::Table(_));
    let mut needs = Needs {
        values: vec![false; function.types.len()],
        buffers: function.buffers.iter().map(|buffer| is_seen(&buffer.storage)).collect(),
        has_grown: true,
    };
    // A loop's end can need what its start defines, so one walk backwards is not enough.
    while std::mem::take(&mut needs.has_grown) {
        needs.mark(&function.body);
    }
    let mut kept = needs.buffers.iter();
    function.buffers.retain(|_| kept.next() == Some(&true));
    needs.sweep(&mut function.body);
}

impl Needs {
    fn need(&mut self, values: impl IntoIterator<Item = Value>) {
        for value in values {
            self.has_grown |= !std::mem::replace(&mut self.values[value.index()], true);
        }
    }

    fn is_carried(&self, carried: &Carried) -> bool {
        self.values[carried.current.index()] || self.values[carried.result.index()]
    }

    /// Whether the block does anything that is needed.
    fn mark(&mut self, block: &Block) -> bool {
        block.iter().rev().fold(false, |any, (statement, _)| self.mark_statement(statement) | any)
    }

    fn mark_statement(&mut self, statement: &Statement) -> bool {
        match statement {
            Statement::Let(value, op) if self.values[value.index()] => {
                if let Op::Load(access) = op {
                    self.has_grown |=
                        !std::mem::replace(&mut self.buffers[access.buffer.index()], true);
                }
                self.need(op.operands());
            }
            Statement::Store(access, value) if self.buffers[access.buffer.index()] => {
                self.need([access.index, *value]);
            }
            Statement::Let(..) | Statement::Store(..) => return false,
            Statement::Check { condition, .. } => self.need([*condition]),
            Statement::If { condition, then, otherwise, merged } => {
                let merged: Vec<_> =
                    merged.iter().filter(|m| self.values[m.result.index()]).collect();
                self.need(merged.iter().flat_map(|m| [m.then, m.otherwise]));
                if !(self.mark(then) | self.mark(otherwise)) && merged.is_empty() {
                    return false;
                }
                self.need([*condition]);
            }
            Statement::For { count: control, carried, body, .. }
            | Statement::Loop { repeat: control, carried, body } => {
                let carried: Vec<_> = carried.iter().filter(|c| self.is_carried(c)).collect();
                self.need(carried.iter().flat_map(|c| [c.initial, c.next]));
                let always_ends = matches!(statement, Statement::For { .. });
                if !self.mark(body) && carried.is_empty() && always_ends {
                    return false;
                }
                self.need([*control]);
            }
        }
        true
    }

    fn sweep(&self, block: &mut Block) {
        let renumber = |buffer: &mut BufferId| {
            let is_needed = self.buffers[buffer.index()];
            buffer.0 = self.buffers[..buffer.index()].iter().filter(|&&kept| kept).count() as u32;
            is_needed
        };
        block.retain_mut(|(statement, _)| match statement {
            Statement::Let(value, Op::Load(access)) => {
                self.values[value.index()] && renumber(&mut access.buffer)
            }
            Statement::Let(value, _) => self.values[value.index()],
            Statement::Store(access, _) => renumber(&mut access.buffer),
            Statement::Check { .. } => true,
            Statement::If { then, otherwise, merged, .. } => {
                merged.retain(|m| self.values[m.result.index()]);
                self.sweep(then);
                self.sweep(otherwise);
                !(then.is_empty() && otherwise.is_empty() && merged.is_empty())
            }
            Statement::For { carried, body, .. } => {
                carried.retain(|c| self.is_carried(c));
                self.sweep(body);
                !(body.is_empty() && carried.is_empty())
            }
            Statement::Loop { carried, body, .. } => {
                carried.retain(|c| self.is_carried(c));
                self.sweep(body);
                true
            }
        });
    }
}
