//! Brings vectors into vector registers, and from there to memory.

use std::ops::Range;

use aie_kernel::ir::{Element, lane};

use super::emitter::{Address, Answer, Emitter, Question, RESULT};
use super::vector::{Form, Vector};
use super::word::Word;
use crate::machine::{Arg, Inst, Part, Reg};
use crate::target::{Class, HALF_BYTES, VECTOR_BYTES};

/// All of a vector register.
pub(super) fn x(reg: Reg) -> Part {
    reg.part(0, VECTOR_BYTES)
}

/// The registers that say whether lanes are signed: where mnemonics have the sign, and else the two
/// that an operand can name.
pub(super) type SignRegisters = (&'static str, [&'static str; 2]);

pub(super) const ADD_SIGN: SignRegisters = ("crvaddsign", ["vaddsign0", "vaddsign1"]);

impl Emitter {
    pub(super) fn has_sign_operands(&self) -> bool {
        self.description.vectors.as_ref().is_some_and(|it| it.has_sign_operands)
    }

    pub(super) fn access_bytes(&self) -> u32 {
        self.description.vectors.as_ref().map_or(4, |it| it.access_bytes)
    }

    /// An operation that minds the sign of `element`. `family` is given the type as mnemonics spell it.
    pub(super) fn signed(
        &self,
        element: Element,
        signs: SignRegisters,
        family: impl Fn(&str) -> String,
    ) -> Inst {
        let (bits, is_signed) = (element.bits(), element.is_signed());
        if self.has_sign_operands() {
            let register = signs.1[usize::from(is_signed)];
            return Inst::new(family(&bits.to_string()))
                .reads("g", Arg::Named(register))
                .mode(register, is_signed.into());
        }
        match is_signed {
            true => Inst::new(family(&format!("s{bits}"))),
            false => Inst::new(family(&format!("d{bits}"))).mode(signs.0, 0),
        }
    }

    /// A vector register that `inst` makes of `a` and `b`.
    pub(super) fn combine(&self, inst: Inst, a: Reg, b: Reg) -> Reg {
        self.value(
            Class::Vector,
            vec![inst.writes("d", x(RESULT)).reads("a", x(a)).reads("b", x(b))],
        )
    }

    /// The 64 bytes from `count` on, of `a` and then `b`.
    fn slide(&self, a: Reg, b: Reg, count: Word) -> Reg {
        match count.known() {
            Some(0) => a,
            _ => self.combine(Inst::new("vshift").reads("s", self.in_register(count)), a, b),
        }
    }

    pub(super) fn shuffle(&self, a: Reg, b: Reg, mode: u32) -> Reg {
        self.combine(
            Inst::new("vshuffle").reads("c", self.constant(Class::Word, mode as i32)),
            a,
            b,
        )
    }

    pub(super) fn broadcast(&self, word: Word, bits: u32) -> Reg {
        let inst = Inst::new(format!("vbcst.{bits}")).writes("d", x(RESULT));
        self.value(Class::Vector, vec![inst.reads("a", self.in_register(word))])
    }

    /// `vector` in registers of `class`, with `chunk` bytes in each.
    pub(super) fn in_registers(&self, vector: &Vector, class: Class, chunk: u32) -> Vec<Reg> {
        let register = |start| match (class, chunk.min(vector.bytes() - start)) {
            (Class::Vector, bytes) => self.window(vector, start, bytes),
            (_, bytes) => self.in_sums(vector, start, bytes, class),
        };
        (0..vector.bytes()).step_by(chunk as usize).map(register).collect()
    }

    pub(super) fn in_vector_registers(&self, vector: &Vector) -> Vector {
        Vector::new(
            vector.ty,
            Form::Registers(self.in_registers(vector, Class::Vector, VECTOR_BYTES), VECTOR_BYTES),
        )
    }

    /// The vector that has these bytes most directly, and where they start in it.
    pub(super) fn source(&self, vector: &Vector, start: u32, bytes: u32) -> (Vector, u32) {
        match &vector.form {
            _ if start >= vector.bytes() => (Vector::new(vector.ty, Form::Undefined), 0),
            Form::Bytes(whole, first) => {
                self.source(whole, first + start, bytes.min(vector.bytes() - start))
            }
            Form::Transposed(_, _, steps) => self.source(steps, start, bytes),
            Form::Concat(a, _) if start + bytes <= a.bytes() => self.source(a, start, bytes),
            Form::Concat(a, b) if start >= a.bytes() => self.source(b, start - a.bytes(), bytes),
            Form::Loaded(address, time, copy) if !self.is_unchanged(address.buffer, *time) => {
                self.source(copy, start, bytes)
            }
            _ => (vector.clone(), start),
        }
    }

    /// Where `vector` lies, if it comes from memory. It is one that [`Self::source`] gave.
    pub(super) fn address_of(&self, vector: &Vector) -> Option<Address> {
        match &vector.form {
            Form::Memory(address) | Form::Loaded(address, ..) => Some(*address),
            Form::Lanes(_) => Some(self.in_memory(vector)),
            Form::Constant(_) if repeated_word(vector).is_none() => Some(self.in_memory(vector)),
            _ => None,
        }
    }

    /// A vector register that starts with so many bytes of `vector`, from `start` on.
    pub(super) fn window(&self, vector: &Vector, start: u32, bytes: u32) -> Reg {
        let bytes = bytes.min(vector.bytes().saturating_sub(start)).max(1);
        let (vector, start) = self.source(vector, start, bytes);
        let bytes = bytes.min(vector.bytes().saturating_sub(start)).max(1);
        let question = Question::Window(start, bytes);
        if let Some(Answer::Reg(reg)) = self.recall(vector.id, question) {
            return reg;
        }
        let reg = self.make_window(&vector, start, bytes);
        self.remember(vector.id, question, Answer::Reg(reg));
        reg
    }

    fn make_window(&self, vector: &Vector, start: u32, bytes: u32) -> Reg {
        if let Some(address) = self.address_of(vector) {
            return self.load_window(address.plus(start as i32), bytes);
        }
        match &vector.form {
            Form::Undefined => return self.broadcast(0.into(), 32),
            Form::Splat(word) if start.is_multiple_of(vector.element().bytes()) => {
                return self.broadcast(*word, vector.element().bits());
            }
            Form::Constant(_) => {
                let word = repeated_word(vector).unwrap_or(0).rotate_right(8 * (start % 4));
                return self.broadcast((word as i32).into(), 32);
            }
            Form::Concat(a, b) => return self.join_window(a, b, start, bytes),
            _ => {}
        }
        let skip = start % VECTOR_BYTES;
        let is_half = skip == HALF_BYTES && bytes <= HALF_BYTES;
        if let Some(code) =
            (skip == 0 || is_half).then(|| self.converted(vector, start, bytes)).flatten()
        {
            return code;
        }
        if skip != 0 {
            let first = self.window(vector, start - skip, VECTOR_BYTES);
            if is_half {
                return self.move_half(first.part(HALF_BYTES, HALF_BYTES));
            }
            let second = match (skip + bytes).saturating_sub(VECTOR_BYTES) {
                0 => first,
                _ => self.window(vector, start - skip + VECTOR_BYTES, VECTOR_BYTES),
            };
            return self.slide(first, second, (skip as i32).into());
        }
        match &vector.form {
            Form::Registers(regs, _) if self.class(regs[0]) == Class::Vector => {
                regs[(start / VECTOR_BYTES) as usize]
            }
            Form::Zip(..) | Form::Unzip(..) | Form::Shuffled(..) => {
                self.shuffled_window(vector, start)
            }
            Form::Compared(..) | Form::Logic(..) => {
                self.window(&self.mask_as_bytes(vector), start, bytes)
            }
            _ => self.value(
                Class::Vector,
                vec![Inst::copy(x(RESULT), self.sums_part(vector, start, VECTOR_BYTES))],
            ),
        }
    }

    fn move_half(&self, half: Part) -> Reg {
        self.value(Class::Vector, vec![Inst::copy(RESULT.part(0, HALF_BYTES), half)])
    }

    /// A short vector in a register that holds nothing else, so that a spill moves no more than it.
    pub(super) fn in_own_half(&self, vector: &Vector) -> Vector {
        Vector::new(
            vector.ty,
            Form::Registers(vec![self.move_half(self.half(vector, 0))], VECTOR_BYTES),
        )
    }

    /// A window that one conversion writes, or one for each half.
    fn converted(&self, vector: &Vector, start: u32, bytes: u32) -> Option<Reg> {
        let whole =
            (bytes > HALF_BYTES).then(|| self.conversion(vector, start, x(RESULT))).flatten();
        let code = match (whole, &vector.form) {
            (Some(inst), _) => vec![inst],
            (_, Form::Unpacked(_)) => vec![self.conversion(vector, start, x(RESULT))?],
            _ => (0..bytes)
                .step_by(HALF_BYTES as usize)
                .map(|at| self.conversion(vector, start + at, RESULT.part(at, HALF_BYTES)))
                .collect::<Option<_>>()?,
        };
        Some(self.value(Class::Vector, code))
    }

    /// What writes `to` with the bytes of `vector` from `start` on, as it changes their type.
    fn conversion(&self, vector: &Vector, start: u32, to: Part) -> Option<Inst> {
        const UNPACK_SIGN: SignRegisters = ("crunpacksign", ["unpacksign0", "unpacksign1"]);
        match &vector.form {
            Form::Narrowed(..) => {
                Some(self.narrowing(vector, start, to.bytes, false)?.writes("d", to))
            }
            Form::Unpacked(bytes)
                if to.bytes == VECTOR_BYTES && start.is_multiple_of(VECTOR_BYTES) =>
            {
                let inst = self.signed(bytes.element(), UNPACK_SIGN, |ty| {
                    match self.has_sign_operands() {
                        true => "vunpack".into(),
                        false => format!("vunpack.{}16.{ty}", &ty[..1]),
                    }
                });
                let inst =
                    if self.has_sign_operands() { inst.mode("crunpacksize", 1) } else { inst };
                Some(inst.writes("d", to).reads("a", self.half(bytes, start / 2)))
            }
            _ => None,
        }
    }

    /// Half a vector register with the bytes of `vector` from `start` on.
    pub(super) fn half(&self, vector: &Vector, start: u32) -> Part {
        let (source, first) =
            self.source(vector, start, HALF_BYTES.min(vector.bytes().saturating_sub(start)));
        let is_whole = matches!(
            source.form,
            Form::Registers(..) | Form::Zip(..) | Form::Unzip(..) | Form::Shuffled(..)
        );
        match first % VECTOR_BYTES {
            HALF_BYTES if is_whole => {
                self.window(&source, first - HALF_BYTES, VECTOR_BYTES).part(HALF_BYTES, HALF_BYTES)
            }
            _ => self.window(vector, start, HALF_BYTES).part(0, HALF_BYTES),
        }
    }

    /// A window that starts in `a` and ends in `b`.
    fn join_window(&self, a: &Vector, b: &Vector, start: u32, bytes: u32) -> Reg {
        /// The modes of `vshuffle` that take the low half of each input, and the high half.
        const HALVES: [u32; 2] = [10, 11];
        let left = a.bytes() - start;
        if left == HALF_BYTES {
            let direct = |vector, start, at| {
                let (source, start) = self.source(vector, start, HALF_BYTES);
                let to = RESULT.part(at, HALF_BYTES);
                match self.address_of(&source).map(|it| it.plus(start as i32)) {
                    Some(address) if address.is_constant && address.is_aligned(HALF_BYTES) => {
                        Some(self.vector_load(address, to))
                    }
                    _ => self
                        .conversion(&source, start, to)
                        .filter(|_| start.is_multiple_of(HALF_BYTES)),
                }
            };
            if let Some((low, high)) = direct(a, start, 0).zip(direct(b, 0, HALF_BYTES)) {
                return self.value(Class::Vector, vec![low, high]);
            }
            let (low, high) = (self.half(a, start), self.half(b, 0));
            // A broadcast fills both halves of its register, and takes no more than a word.
            let is_broadcast = b.is_uniform() && b.element().bits() <= 32;
            if low.start == high.start || is_broadcast {
                return self.shuffle(low.reg, high.reg, HALVES[(low.start / HALF_BYTES) as usize]);
            }
        }
        let last = match a
            .bytes()
            .checked_sub(VECTOR_BYTES)
            .filter(|it| it.is_multiple_of(VECTOR_BYTES))
        {
            Some(last) => self.window(a, last, VECTOR_BYTES),
            None if a.is_zero() => self.window(a, 0, left),
            None => {
                let low = self.window(a, start, left);
                self.slide(low, low, (left as i32).into())
            }
        };
        let rest = if matches!(b.form, Form::Memory(_)) {
            (bytes - left).next_multiple_of(HALF_BYTES)
        } else {
            VECTOR_BYTES
        };
        self.slide(last, self.window(b, 0, rest), ((VECTOR_BYTES - left) as i32).into())
    }

    fn vector_load(&self, address: Address, to: Part) -> Inst {
        self.accessing(Inst::new("vlda vldb").writes("d", to), address, to.bytes)
    }

    /// A register with at least so many bytes from an aligned address.
    fn load_aligned(&self, address: Address, bytes: u32) -> Reg {
        let is_wide = bytes > HALF_BYTES && address.is_aligned(self.access_bytes());
        let step = if is_wide { self.access_bytes() } else { HALF_BYTES };
        let load = |at| self.vector_load(address.plus(at as i32), RESULT.part(at, step));
        self.loaded(
            Class::Vector,
            address,
            (0..bytes.min(VECTOR_BYTES)).step_by(step as usize).map(load).collect(),
        )
    }

    fn load_window(&self, address: Address, bytes: u32) -> Reg {
        if address.is_aligned(HALF_BYTES) {
            return self.load_aligned(address, bytes);
        }
        if address.modulus < HALF_BYTES {
            return self.load_anywhere(address, bytes);
        }
        let skip = address.residue % address.modulus.min(self.access_bytes());
        let line = address.plus(-(skip as i32));
        let first = self.load_aligned(line, skip + bytes);
        let second = match (skip + bytes).saturating_sub(VECTOR_BYTES) {
            0 => first,
            rest => self.load_aligned(line.plus(VECTOR_BYTES as i32), rest),
        };
        self.slide(first, second, (skip as i32).into())
    }

    /// The same from an address whose alignment shows only at run time.
    fn load_anywhere(&self, address: Address, bytes: u32) -> Reg {
        let line_of = |byte: Address| Address {
            offset: self.and(byte.offset, -(HALF_BYTES as i32)),
            modulus: HALF_BYTES,
            residue: 0,
            ..byte
        };
        let most = (HALF_BYTES - address.modulus + address.residue + bytes).div_ceil(HALF_BYTES);
        // The last line may not be needed, and may lie past the end of memory. So it is that of the last byte.
        let load = |line: u32| {
            let from = match line + 1 == most && line > 0 {
                true => line_of(address.plus(bytes as i32 - 1)),
                false => line_of(address).plus((line * HALF_BYTES) as i32),
            };
            self.vector_load(from, RESULT.part(line % 2 * HALF_BYTES, HALF_BYTES))
        };
        let register =
            |lines: Range<u32>| self.loaded(Class::Vector, address, lines.map(load).collect());
        let first = register(0..most.min(2));
        let second = if most > 2 { register(2..most) } else { first };
        self.slide(first, second, self.and(address.offset, HALF_BYTES as i32 - 1))
    }

    /// Does nothing and gives `None` if the vector unit cannot reach the address.
    pub(super) fn store_by_vector_unit(&self, address: Address, vector: &Vector) -> Option<()> {
        let size = vector.bytes();
        if matches!(vector.form, Form::Lanes(_)) || vector.element() == Element::Bool {
            return None;
        }
        if size < 16 || !address.is_aligned(16) {
            return self.store_small(address, vector);
        }
        let step = [self.access_bytes(), HALF_BYTES, 16]
            .into_iter()
            .find(|&it| it <= size && address.is_aligned(it))?;
        // All is read before anything is written, since the two may overlap.
        let stores: Vec<Inst> = (0..size)
            .step_by(step as usize)
            .map(|start| {
                self.accessing(self.storing(vector, start, step), address.plus(start as i32), step)
            })
            .collect();
        stores.into_iter().for_each(|store| self.push(store));
        Some(())
    }

    /// A few words or lanes go through scalar registers.
    fn store_small(&self, address: Address, vector: &Vector) -> Option<()> {
        let is_in_words = address.is_aligned(4) && vector.bytes() >= 4;
        let vector = if is_in_words { vector.cast(Element::I32) } else { vector.clone() };
        let (lanes, bytes) =
            (Some(vector.ty.lanes).filter(|&it| it <= 4)?, vector.element().bytes());
        let words: Vec<Word> =
            (0..lanes).map(|it| self.extract(vector.clone(), (it as i32).into())).collect();
        (0..)
            .zip(words)
            .for_each(|(at, word)| self.store_word(address.plus(at * bytes as i32), bytes, word));
        Some(())
    }

    /// A store of so many bytes of `vector`, still without its address.
    fn storing(&self, vector: &Vector, start: u32, bytes: u32) -> Inst {
        let (source, first) = self.source(vector, start, bytes);
        let is_direct = bytes >= HALF_BYTES && first.is_multiple_of(bytes);
        if let Some(inst) = is_direct.then(|| self.narrowing(&source, first, bytes, true)).flatten()
        {
            return inst;
        }
        let (family, data) = match bytes {
            _ if is_direct && bytes == self.access_bytes() && self.is_in_sums(&source) => {
                ("vst", self.sums_part(&source, first, bytes))
            }
            VECTOR_BYTES => ("vst", x(self.window(vector, start, bytes))),
            HALF_BYTES => ("vst", self.half(vector, start)),
            _ => ("vst.128", self.window(vector, start, bytes).part(0, HALF_BYTES)),
        };
        Inst::new(family).reads("a", data)
    }

    /// Gives `None` if the lane is better read from memory.
    pub(super) fn extract_from_register(&self, vector: &Vector, lane: Word) -> Option<Word> {
        let (element, size) = (vector.element(), vector.element().bytes());
        if matches!(
            vector.form,
            Form::Undefined | Form::Constant(_) | Form::Splat(_) | Form::Memory(_) | Form::Lanes(_)
        ) {
            return None;
        }
        let (start, lane) = match lane.known().map(|it| it as u32 % vector.ty.lanes * size) {
            Some(byte) => {
                (byte - byte % VECTOR_BYTES, Word::from((byte % VECTOR_BYTES / size) as i32))
            }
            None if vector.bytes() <= VECTOR_BYTES => (0, lane),
            None => return None,
        };
        let element = if size == 4 { Element::I32 } else { element };
        let inst = self.signed(element, ADD_SIGN, |ty| format!("vextract.{ty}"));
        let inst = inst.writes("d", RESULT).reads("a", x(self.window(vector, start, VECTOR_BYTES)));
        Some(self.word(
            self.value(
                Class::Word,
                vec![inst.reads("i", self.in_class(Class::ExtractIndex, lane))],
            ),
        ))
    }

    pub(super) fn insert(&self, vector: &Vector, lane: Word, scalar: Word) -> Option<Vector> {
        let (ty, size) = (vector.ty, vector.element().bytes());
        let (chunk, lane) = match lane.known().map(|it| it as u32 % ty.lanes * size) {
            Some(byte) => (byte / VECTOR_BYTES, Word::from((byte % VECTOR_BYTES / size) as i32)),
            None if ty.bytes() <= VECTOR_BYTES => (0, lane),
            None => return None,
        };
        let mut regs = self.in_registers(vector, Class::Vector, VECTOR_BYTES);
        let inst = Inst::new(format!("vinsert.{}", ty.element.bits())).writes("d", x(RESULT));
        let inst = inst.reads("a", x(regs[chunk as usize])).reads("i", self.in_register(lane));
        regs[chunk as usize] =
            self.value(Class::Vector, vec![inst.reads("v", self.in_register(scalar))]);
        Some(Vector::new(ty, Form::Registers(regs, VECTOR_BYTES)))
    }
}

/// The word that a constant repeats, if it does.
fn repeated_word(vector: &Vector) -> Option<u32> {
    let bytes = lane::to_bytes(vector.element(), vector.lanes()?);
    let word: [u8; 4] = std::array::from_fn(|at| bytes[at % bytes.len()]);
    bytes
        .iter()
        .enumerate()
        .all(|(at, &byte)| byte == word[at % 4])
        .then_some(u32::from_le_bytes(word))
}
