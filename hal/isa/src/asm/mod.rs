//! The assembler.

mod code;
mod cursor;
mod directive;
mod explain;
mod expression;
mod hazards;
mod lines;
mod numbering;
mod operation;
mod symbols;

use std::ops::Range;

use self::code::{Code, Mark, writes};
use self::cursor::Cursor;
use self::expression::{Constants, Expression};
use self::hazards::can_precede;
use self::lines::{Lines, without_comments};
use self::numbering::Numbering;
use self::operation::Parsed;
use self::symbols::{Fixup, Symbols, unplace};
use crate::check::usage::{Conflict, Usage, within};
use crate::check::{Level, Rule};
use crate::object::{Section, SectionKind};
use crate::table::Table;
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
type Packed<'a> = (Bundle, Vec<(RelocationKind, Expression<'a>)>);

/// Assembles a program for one core.
///
/// A line holds `label:`, a directive or one bundle, whose operations are joined by `;`. Comments
/// are Rust's. Each bundle acts as if all earlier ones had finished, and a branch acts at once:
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
/// | `.rept COUNT` to `.endr` | repeats the lines between |
/// | `.line NUMBER ["FILE"]` | numbers the lines that follow, for listings and the debugger |
/// | `.raw` to `.endraw` | keeps the bundles exactly as written, if they pass [`check`](crate::check) |
///
/// # Errors
/// The first mistake, with its line and column.
pub fn assemble(isa: Generation, source: &str) -> Result<Object> {
    run(isa, source, true, true)
}

/// As [`assemble`], for the [linker](crate::link) to place. Each `.global` label of the code starts
/// a function, and a section of data takes no address.
///
/// # Errors
/// As [`assemble`].
pub fn assemble_relocatable(isa: Generation, source: &str) -> Result<Object> {
    run(isa, source, true, false)
}

/// As [`assemble`], but code may break the rules of the pipeline.
///
/// # Errors
/// As [`assemble`].
pub fn assemble_unchecked(isa: Generation, source: &str) -> Result<Object> {
    run(isa, source, false, true)
}

fn run(isa: Generation, source: &str, is_checked: bool, is_placed: bool) -> Result<Object> {
    let source = without_comments(source)?;
    let mut assembler = Assembler {
        isa,
        table: Table::of(isa),
        lines: Lines::new(&source),
        code: Code::new(isa),
        sections: vec![Section::new(SectionKind::Code, 0)],
        current: 0,
        raw: false,
        open_loop: None,
        constants: Constants::new(),
        symbols: Symbols::default(),
        origins: Vec::new(),
        numbering: Numbering::new(),
        needs_check: false,
        is_placed,
    };
    while let Some(line) = assembler.lines.next_line()? {
        assembler.line(line)?;
    }
    assembler.sections[0].lines = assembler.numbering.table(&assembler.origins);
    let Assembler { code, mut sections, open_loop, symbols, origins, needs_check, .. } = assembler;
    if let Some(open) = open_loop {
        return Err(open.at.error("this `.loop` has no `.endloop`"));
    }
    (sections[0].size, sections[0].bytes) = (code.bytes.len() as u32, code.bytes);
    let (object, uses) = symbols.link(isa, sections)?;
    if is_checked && needs_check {
        let mut findings =
            object.check(isa, Level::Observed).into_iter().flat_map(|it| it.1.findings);
        if let Some(finding) = findings.next() {
            let origin = origins.iter().rfind(|(address, _)| *address <= finding.address as usize);
            let at = origin.map_or(Cursor::new(1, ""), |&(_, at)| at);
            return Err(at.error(format!("{}: {}", finding.rule, finding.text)));
        }
    }
    Ok(if is_placed { object } else { unplace(object, uses) })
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
    /// The addresses of the bundles that set `ls` and `le`.
    moves: [usize; 2],
    start: Mark,
    /// How many symbols there were before it.
    symbols: usize,
    /// The largest that its body asks for.
    alignment: usize,
}

struct Assembler<'a> {
    isa: Generation,
    table: &'static Table,
    lines: Lines<'a>,
    code: Code,
    /// The first stands for `code`.
    sections: Vec<Section>,
    current: usize,
    raw: bool,
    open_loop: Option<OpenLoop<'a>>,
    constants: Constants<'a>,
    symbols: Symbols<'a>,
    /// Where the code from each address on was written.
    origins: Vec<(usize, Cursor<'a>)>,
    numbering: Numbering,
    /// Whether the code can take a path, or has a spacing, that the scheduler did not choose.
    needs_check: bool,
    is_placed: bool,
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

    fn parse_bundle<'s>(&self, cursor: &mut Cursor<'s>) -> Result<Vec<Parsed<'s>>> {
        let mut parsed = vec![operation::parse(self.isa, cursor, &self.constants)?];
        while parsed.len() < self.table.slots.len() && cursor.eat(';') {
            parsed.push(operation::parse(self.isa, cursor, &self.constants)?);
        }
        Ok(parsed)
    }

    /// The bundle, and the expressions that some of its operations wait for.
    fn pack<'s>(&self, parsed: &[Parsed<'s>], at: Cursor<'a>) -> Result<Packed<'s>> {
        let choices: Vec<_> = parsed.iter().map(|one| one.choices.as_slice()).collect();
        let (bundle, positions) = Bundle::pack(self.table, &choices, 0)
            .ok_or_else(|| at.error(explain::no_format(self.table, &choices)))?;
        let waiting = parsed.iter().zip(positions).filter_map(|(one, position)| {
            one.symbolic.map(|expression| (RelocationKind::operand(position), expression))
        });
        Ok((bundle, waiting.collect()))
    }

    fn bundle(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let at = *cursor;
        self.need_text(at)?;
        let parsed = self.parse_bundle(cursor)?;
        let packed = self.pack(&parsed, at)?;
        self.origins.push((self.code.bytes.len(), at));
        if self.raw {
            let address = self.code.push(&packed.0);
            self.refer(address, packed);
            return Ok(());
        }
        // That makes a backward edge which the scheduler cannot see.
        if writes(&packed.0, &["le"]) {
            return Err(at.error("set `le` with `.loop`, or between `.raw` and `.endraw`"));
        }
        self.needs_check |= parsed.iter().any(Parsed::jumps_to_a_number);
        for part in self.split(&parsed, packed, at)? {
            let address = self.code.schedule(&part.0).map_err(|message| at.error(message))?;
            self.refer(address, part);
        }
        Ok(())
    }

    fn refer(&mut self, address: usize, (_, waiting): Packed<'a>) {
        for (relocation, expression) in waiting {
            self.symbols.refer(Fixup {
                section: 0,
                address: address as u32,
                relocation,
                expression,
            });
        }
    }

    /// The bundle, or if its operations compete for a port, each of them in an order with the same effect.
    fn split(
        &self,
        parsed: &[Parsed<'a>],
        whole: Packed<'a>,
        at: Cursor<'a>,
    ) -> Result<Vec<Packed<'a>>> {
        let usages = Usage::of(self.isa, &whole.0, Level::Documented);
        let Some((first, second, Conflict { rule, cause })) = within(&usages) else {
            return Ok(vec![whole]);
        };
        let (first, second) = (&first.operation, &second.operation);
        let refusal =
            || at.error(format!("`{first}` and `{second}` cannot share a bundle: {cause}"));
        if rule != Rule::Port {
            return Err(refusal());
        }
        let alone = parsed.chunks(1).map(|one| self.pack(one, at));
        let (mut left, mut parts) = (alone.collect::<Result<Vec<_>>>()?, Vec::new());
        while !left.is_empty() {
            let can_go = |&index: &usize| {
                let (this, mut others) =
                    (&left[index].0, left.iter().enumerate().filter(|it| it.0 != index));
                let must_be_last = this
                    .operations()
                    .iter()
                    .any(|it| it.row.is_branch() || it.row.family == "done");
                others.all(|(_, (other, _))| !must_be_last && can_precede(this, other))
            };
            let next = (0..left.len()).find(can_go).ok_or_else(refusal)?;
            parts.push(left.remove(next));
        }
        Ok(parts)
    }
}
