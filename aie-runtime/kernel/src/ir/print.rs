//! A function as text, for people.

use std::fmt;

use super::{Access, Block, Carried, Function, Location, Op, Statement, Storage, Value, lane};

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b{}[{}, a multiple of {}]", self.buffer.0, self.index, self.multiple)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "kernel {}", self.name)?;
        for (id, buffer) in self.buffers.iter().enumerate() {
            write!(f, "  b{id} `{}`: [{}; {}], ", buffer.name, buffer.element, buffer.len)?;
            match &buffer.storage {
                Storage::Table(_) => writeln!(f, "Table")?,
                storage => writeln!(f, "{storage:?}")?,
            }
        }
        self.write_block(f, &self.body, 2)
    }
}

fn list<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(", ")
}

impl Function {
    fn write_block(&self, f: &mut fmt::Formatter<'_>, block: &Block, indent: usize) -> fmt::Result {
        for (statement, location) in block {
            writeln!(f, "{:indent$}{}  // {}", "", self.headline(statement), location.line)?;
            match statement {
                Statement::If { then, otherwise, .. } => {
                    self.write_block(f, then, indent + 2)?;
                    writeln!(f, "{:indent$}else", "")?;
                    self.write_block(f, otherwise, indent + 2)?;
                }
                Statement::For { body, .. } | Statement::Loop { body, .. } => {
                    self.write_block(f, body, indent + 2)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A statement without its blocks.
    pub(super) fn headline(&self, statement: &Statement) -> String {
        let variables = |carried| {
            list(carried, |Carried { initial, current, next, result }| {
                format!("{result} = {current} from {initial} then {next}")
            })
        };
        match statement {
            Statement::Let(value, op) => match self.types.get(value.index()) {
                Some(ty) => format!("{value}: {ty} = {}", describe(op, ty.element)),
                None => format!("{value} = {op:?}"),
            },
            Statement::Store(access, value) => format!("{access} = {value}"),
            Statement::Check { condition, message } => format!("check {condition}, {message:?}"),
            Statement::If { condition, merged, .. } => {
                let merged =
                    list(merged, |m| format!("{} = {} or {}", m.result, m.then, m.otherwise));
                format!("if {condition} ({merged})")
            }
            Statement::For { count, index, carried, .. } => {
                format!("for {index} in 0..{count} ({})", variables(carried))
            }
            Statement::Loop { carried, repeat, .. } => {
                format!("loop while {repeat} ({})", variables(carried))
            }
        }
    }
}

fn describe(op: &Op, element: super::Element) -> String {
    let name = match op {
        Op::Constant(lanes) => {
            let same = lanes.windows(2).all(|pair| pair[0] == pair[1]);
            return list(&lanes[..if same { lanes.len().min(1) } else { lanes.len() }], |&bits| {
                if element.is_float() {
                    lane::float(element, bits).to_string()
                } else {
                    lane::integer(element, bits).to_string()
                }
            });
        }
        Op::Load(access) => return access.to_string(),
        Op::Unary(op, _) => format!("{op:?}"),
        Op::Binary(op, ..) => format!("{op:?}"),
        Op::Compare(comparison, ..) => format!("{comparison:?}"),
        Op::Select { .. } => "Select".into(),
        Op::Convert(_) => "Convert".into(),
        Op::Bitcast(_) => "Bitcast".into(),
        Op::Splat(_) => "Splat".into(),
        Op::Extract { .. } => "Extract".into(),
        Op::Insert { .. } => "Insert".into(),
        Op::Concat(..) => "Concat".into(),
        Op::Slice { start, .. } => format!("Slice from {start} of"),
        Op::Transpose { rows, columns, group, .. } => format!("Transpose {rows}x{columns}x{group}"),
        Op::Product(p) => format!("{}Product {:?}", if p.subtract { "-" } else { "" }, p.shape),
        Op::Narrow { rounding, .. } => format!("Narrow {rounding:?}"),
    };
    format!("{name} {}", list(&op.operands(), Value::to_string))
}
