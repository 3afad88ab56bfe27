//! The lines that start with a dot.

use super::code::TARGET_ALIGNMENT;
use super::cursor::Cursor;
use super::symbols::Fixup;
use super::{Assembler, OpenLoop, PROGRAM_BYTES, Result, data_space};
use crate::RelocationKind;
use crate::object::{Section, SectionKind};
use crate::set::InstructionSet;

/// Far more than four memories can use, and far fewer than ELF can count.
const MAX_SECTIONS: usize = 1024;

/// The most that data in a relocatable object can be aligned to.
const MOST_ALIGNED: u32 = 256;

const DIRECTIVES: &str = ".text, .data, .rodata, .bss, .word, .half, .byte, .zero, .align, .equ, \
    .global, .extern, .loop, .endloop, .rept, .endr, .line, .raw or .endraw";

impl<'a> Assembler<'a> {
    pub(super) fn directive(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let at = *cursor;
        let word = cursor.take_while(|c| !c.is_whitespace());
        match word.to_ascii_lowercase().as_str() {
            ".text" => self.current = 0,
            ".data" => self.start_section(SectionKind::Data, at, cursor)?,
            ".rodata" => self.start_section(SectionKind::ReadOnly, at, cursor)?,
            ".bss" => self.start_section(SectionKind::Zeros, at, cursor)?,
            ".word" => self.list(cursor, Self::word)?,
            ".half" => self.list(cursor, |this, cursor| this.integer(2, cursor))?,
            ".byte" => self.list(cursor, |this, cursor| this.integer(1, cursor))?,
            ".zero" => {
                let most = data_space(self.isa).0.len() as i64;
                let count = cursor.constant(&self.constants, 0, most)?;
                self.data(&vec![0; count as usize], at)?;
            }
            ".align" => self.align(cursor)?,
            ".equ" => self.equate(cursor)?,
            ".global" | ".globl" => {
                self.list(cursor, |this, cursor| this.symbols.export(cursor))?
            }
            ".extern" => self.list(cursor, |this, cursor| this.symbols.import(cursor))?,
            ".loop" => self.start_loop(at)?,
            ".endloop" => self.end_loop(at)?,
            ".rept" => {
                let count = cursor.constant(&self.constants, 0, u32::MAX.into())?;
                self.lines.repeat(count as u32, at)?;
            }
            ".endr" => self.lines.end_repeat(at)?,
            ".line" => self.number_lines(at, cursor)?,
            ".raw" if !self.raw => {
                self.code.settle();
                (self.raw, self.needs_check) = (true, true);
            }
            ".endraw" if self.raw => self.raw = false,
            ".raw" => return Err(at.error("the last `.raw` has not ended")),
            ".endraw" => return Err(at.error("this `.endraw` has no `.raw`")),
            _ => {
                let word = word.escape_debug();
                return Err(at.error(format!("unknown directive `{word}`; expected {DIRECTIVES}")));
            }
        }
        Ok(())
    }

    fn list(
        &mut self,
        cursor: &mut Cursor<'a>,
        item: impl Fn(&mut Self, &mut Cursor<'a>) -> Result<()>,
    ) -> Result<()> {
        item(self, cursor)?;
        while cursor.eat(',') {
            item(self, cursor)?;
        }
        Ok(())
    }

    /// With no address, data follows the last data at the next word.
    fn start_section(
        &mut self,
        kind: SectionKind,
        at: Cursor<'a>,
        cursor: &mut Cursor<'a>,
    ) -> Result<()> {
        let (space, first) = data_space(self.isa);
        let address = if cursor.at_end() && !self.is_placed {
            // Far enough aligned for any `.align` within it.
            self.sections[1..]
                .last()
                .map_or(space.start, |it| it.end().next_multiple_of(MOST_ALIGNED))
        } else if !self.is_placed {
            return Err(cursor.error("the linker chooses the addresses of a relocatable object"));
        } else if cursor.at_end() {
            self.sections[1..].last().map_or(first, |last| last.end().next_multiple_of(4))
        } else {
            cursor.constant(&self.constants, space.start.into(), (space.end - 1).into())? as u32
        };
        if self.sections.len() == MAX_SECTIONS {
            return Err(at.error(format!("a module can have only {MAX_SECTIONS} sections")));
        }
        self.current = self.sections.len();
        self.sections.push(Section::new(kind, address));
        Ok(())
    }

    fn data(&mut self, bytes: &[u8], at: Cursor<'a>) -> Result<()> {
        let start = self.address();
        let end = start + bytes.len() as u32;
        let problem = match self.sections[self.current].kind {
            SectionKind::Code => "data must follow `.data`, `.rodata` or `.bss`",
            SectionKind::Zeros if bytes.iter().any(|&byte| byte != 0) => "`.bss` holds only zeros",
            _ if end > data_space(self.isa).0.end => "this runs past the end of data memory",
            _ if self.sections[1..].iter().any(|s| s.address.max(start) < s.end().min(end)) => {
                "this overlaps earlier data"
            }
            _ => {
                let section = &mut self.sections[self.current];
                section.size += bytes.len() as u32;
                if section.kind != SectionKind::Zeros {
                    section.bytes.extend(bytes);
                }
                return Ok(());
            }
        };
        Err(at.error(problem))
    }

    fn integer(&mut self, bytes: usize, cursor: &mut Cursor<'a>) -> Result<()> {
        let (at, count) = (cursor.skip_blanks(), 1 << (8 * bytes));
        let value = cursor.constant(&self.constants, -count / 2, count - 1)?;
        self.data(&value.to_le_bytes()[..bytes], at)
    }

    fn word(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let mut after = *cursor;
        let expression = after.expression(&self.constants)?;
        if expression.symbol.is_none() {
            return self.integer(4, cursor);
        }
        if self.sections[self.current].kind == SectionKind::Zeros {
            return Err(expression.at.error("`.bss` holds only zeros"));
        }
        *cursor = after;
        let (section, address) = (self.current, self.address());
        self.symbols.refer(Fixup {
            section,
            address,
            relocation: RelocationKind::WORD,
            expression,
        });
        self.data(&[0; 4], expression.at)
    }

    fn align(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let at = cursor.skip_blanks();
        let alignment = cursor.constant(&self.constants, 1, PROGRAM_BYTES as i64)? as u32;
        if !alignment.is_power_of_two() {
            return Err(at.error("an alignment must be a power of two"));
        }
        if !self.is_placed {
            if self.current != 0 && alignment > MOST_ALIGNED {
                return Err(at.error(format!("relocatable data aligns to at most {MOST_ALIGNED}")));
            }
            let section = &mut self.sections[self.current];
            section.alignment = section.alignment.max(alignment);
        }
        if self.current == 0 {
            self.code.align(alignment as usize);
            if let Some(open) = &mut self.open_loop {
                open.alignment = open.alignment.max(alignment as usize);
            }
            return Ok(());
        }
        let padding = self.address().next_multiple_of(alignment) - self.address();
        self.symbols.end_object(self.current, self.address());
        self.data(&vec![0; padding as usize], at)
    }

    fn equate(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let at = cursor.skip_blanks();
        let name = cursor.name()?;
        if !cursor.eat(',') {
            return Err(cursor.error("expected `,`"));
        }
        let value = cursor.constant(&self.constants, i64::MIN, i64::MAX)?;
        if self.symbols.knows(name) || self.constants.insert(name, value).is_some() {
            return Err(at.error(format!("`{name}` is already defined")));
        }
        Ok(())
    }

    fn number_lines(&mut self, at: Cursor<'a>, cursor: &mut Cursor<'a>) -> Result<()> {
        let number = cursor.constant(&self.constants, 0, u32::MAX.into())? as u32;
        let file = cursor.eat('"').then(|| cursor.take_while(|c| c != '"'));
        if file.is_some() && !cursor.eat('"') {
            return Err(cursor.error("expected `\"`"));
        }
        self.numbering.restart(at, number, file.unwrap_or_default());
        Ok(())
    }

    /// Appends a move of an address that is not known yet, and gives the bundle's address.
    fn move_address(&mut self, register: &str, at: Cursor<'a>) -> Result<usize> {
        let text = format!("{} {register}, #0", InstructionSet::of(self.isa).move_address);
        let parsed = self.parse_bundle(&mut Cursor::new(0, &text))?;
        let (bundle, _) = self.pack(&parsed, at)?;
        self.origins.push((self.code.bytes.len(), at));
        self.code.schedule(&bundle).map_err(|message| at.error(message))
    }

    fn start_loop(&mut self, at: Cursor<'a>) -> Result<()> {
        self.need_text(at)?;
        if self.raw || self.open_loop.is_some() {
            return Err(at.error("a `.loop` cannot lie inside `.raw` or another `.loop`"));
        }
        let moves = [self.move_address("ls", at)?, self.move_address("le", at)?];
        self.code.prepare_target();
        let (start, symbols) = (self.code.mark(), self.symbols.count());
        self.open_loop = Some(OpenLoop { at, moves, start, symbols, alignment: TARGET_ALIGNMENT });
        Ok(())
    }

    fn end_loop(&mut self, at: Cursor<'a>) -> Result<()> {
        self.need_text(at)?;
        let open = self.open_loop.take().filter(|_| !self.raw);
        let open = open.ok_or_else(|| at.error("this `.endloop` has no `.loop` at its level"))?;
        let (start, moved) = (open.start.address, self.code.end_loop(open.start, open.alignment));
        // Code outside the loop could jump to a label within it.
        self.needs_check |= self.symbols.count() > open.symbols;
        self.symbols.move_code(open.symbols, start as u32, moved as u32);
        for (address, _) in
            self.origins.iter_mut().rev().take_while(|(address, _)| *address >= start)
        {
            *address += moved;
        }
        let end = self.code.bytes.len() - TARGET_ALIGNMENT;
        self.origins.push((end, at));
        for (bundle, address) in open.moves.into_iter().zip([start + moved, end]) {
            let set = RelocationKind::operand(0).apply(
                self.isa,
                &mut self.code.bytes[bundle..],
                address as i64,
            );
            set.map_err(|error| at.error(error.to_string()))?;
            self.symbols.note_loop_bound(bundle as u32, address as i32);
        }
        Ok(())
    }
}
