//! The assembler.

mod code;
mod cursor;
mod directive;
mod hazards;
mod operation;
mod symbols;

use std::ops::Range;

use self::code::Code;
use self::cursor::{Constants, Cursor, Expression};
use self::symbols::{Fixup, Symbols};
use crate::object::{Section, SectionKind};
use crate::table::{Table, Value};
use crate::{Bundle, Generation, Object, RelocationKind};

const PROGRAM_BYTES: usize = 16 * 1024;

/// A mistake in assembly text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
#[non_exhaustive]
pub struct AssembleError {
    /// The line, counted from 1.
    pub line: usize,
    /// The column, in characters, counted from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
}

type Result<T, E = AssembleError> = std::result::Result<T, E>;

/// Assembles a program for one core.
///
/// A line holds `label:`, a directive or one bundle, whose operations are joined by `;`. Comments
/// start with `//`. Each bundle acts as if all earlier ones had finished, and a branch acts at once:
/// the assembler adds the no-ops and the alignment for that.
///
/// | Directive | Does |
/// |---|---|
/// | `.text` | goes on with the code, which starts at address 0 |
/// | `.data [ADDRESS]`, `.bss [ADDRESS]` | starts data, or zeros that take no room in the file |
/// | `.rodata [ADDRESS]` | starts constants, which the code must not change |
/// | `.word`, `.half`, `.byte`, `.zero COUNT` | lays down data |
/// | `.align BYTES` | pads with zeros or no-ops |
/// | `.equ NAME, VALUE` | names a number |
/// | `.global NAME`, `.extern NAME` | exports a label; imports a symbol that the linker resolves |
/// | `.loop` to `.endloop` | a hardware loop, whose body runs `lc` times |
/// | `.raw` to `.endraw` | keeps the bundles exactly as written |
pub fn assemble(isa: Generation, source: &str) -> Result<Object> {
    let mut assembler = Assembler {
        isa,
        table: Table::of(isa),
        code: Code::new(isa),
        sections: vec![Section::new(SectionKind::Code, 0)],
        current: 0,
        raw: false,
        open_loop: None,
        constants: Constants::new(),
        symbols: Symbols::default(),
    };
    let lines = source.lines().flat_map(|line| line.split('\r'));
    for (index, line) in lines.enumerate() {
        assembler.line(Cursor::new(index + 1, line))?;
    }
    if let Some(open) = assembler.open_loop {
        return Err(open.at.error("this `.loop` has no `.endloop`"));
    }
    assembler.sections[0].size = assembler.code.bytes.len() as u32;
    assembler.sections[0].bytes = assembler.code.bytes;
    assembler.symbols.link(isa, assembler.sections)
}

/// The addresses at which a core sees data memory, and where data goes unless the source says.
fn data_space(isa: Generation) -> (Range<u32>, u32) {
    let space = isa.data_space();
    let east_window = space.end - (space.end - space.start) / 4;
    (space, east_window)
}

#[derive(Clone, Copy)]
struct OpenLoop<'a> {
    at: Cursor<'a>,
    /// The address of the bundle that sets `le`.
    sets_end: usize,
    set_up_in_cycle: i64,
}

struct Assembler<'a> {
    isa: Generation,
    table: &'static Table,
    code: Code,
    /// The first stands for `code`.
    sections: Vec<Section>,
    current: usize,
    raw: bool,
    open_loop: Option<OpenLoop<'a>>,
    constants: Constants<'a>,
    symbols: Symbols<'a>,
}

impl<'a> Assembler<'a> {
    fn line(&mut self, mut cursor: Cursor<'a>) -> Result<()> {
        let start = cursor.skip_blanks();
        loop {
            let (at, mut after) = (cursor.skip_blanks(), cursor);
            match after.name() {
                Ok(name) if after.eat(':') => self.label(name, at)?,
                _ => break,
            }
            cursor = after;
        }
        if cursor.rest().starts_with('.') {
            self.directive(&mut cursor)?;
        } else if !cursor.at_end() {
            self.bundle(&mut cursor)?;
        }
        if !cursor.at_end() {
            return Err(cursor.error("expected the end of the line"));
        }
        if self.code.bytes.len() > PROGRAM_BYTES {
            let message = format!("the code outgrows the {PROGRAM_BYTES} bytes of program memory");
            return Err(start.error(message));
        }
        Ok(())
    }

    fn label(&mut self, name: &'a str, at: Cursor<'a>) -> Result<()> {
        if self.constants.contains_key(name) {
            return Err(at.error(format!("`{name}` is already defined")));
        }
        if self.current == 0 && !self.raw {
            self.code.prepare_target();
        }
        self.symbols.define(name, self.current, self.address(), at)
    }

    /// Where the next thing in the current section goes.
    fn address(&self) -> u32 {
        match self.current {
            0 => self.code.bytes.len() as u32,
            section => self.sections[section].end(),
        }
    }

    fn need_text(&self, at: Cursor<'a>) -> Result<()> {
        if self.current == 0 { Ok(()) } else { Err(at.error("code must follow `.text`")) }
    }

    /// Reads a bundle, and the expressions that some of its operations wait for.
    fn parse_bundle<'s>(
        &self,
        cursor: &mut Cursor<'s>,
    ) -> Result<(Bundle, Vec<(RelocationKind, Expression<'s>)>)> {
        let start = *cursor;
        let mut parsed = vec![operation::parse(self.table, cursor, &self.constants)?];
        while cursor.eat(';') && parsed.len() < self.table.slots.len() {
            parsed.push(operation::parse(self.table, cursor, &self.constants)?);
        }
        let choices: Vec<_> = parsed.iter().map(|one| one.choices.as_slice()).collect();
        let (bundle, positions) = Bundle::pack(self.table, &choices, 0)
            .ok_or_else(|| start.error("no bundle format has a slot for each of these"))?;
        let waiting = parsed.iter().zip(positions).filter_map(|(one, position)| {
            one.symbolic.map(|expression| (RelocationKind::operand(position), expression))
        });
        Ok((bundle, waiting.collect()))
    }

    fn bundle(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let start = *cursor;
        self.need_text(start)?;
        let (bundle, waiting) = self.parse_bundle(cursor)?;
        let address = if self.raw {
            self.code.push(&bundle)
        } else if sets_loop_end(&bundle) {
            return Err(start.error("set `le` with `.loop`, or between `.raw` and `.endraw`"));
        } else {
            self.code.schedule(&bundle).map_err(|message| start.error(message))?
        } as u32;
        for (relocation, expression) in waiting {
            self.symbols.refer(Fixup { section: 0, address, relocation, expression });
        }
        Ok(())
    }
}

/// Whether `bundle` makes a backward edge that the scheduler cannot see.
fn sets_loop_end(bundle: &Bundle) -> bool {
    bundle.operations().iter().flat_map(|operation| operation.operands()).any(|(operand, value)| {
        operand.stages.write.is_some() && matches!(value, Value::Register(r) if r.name == "le")
    })
}
