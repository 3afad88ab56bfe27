//! Brings vectors into accumulators, and out of them as narrower lanes.

use aie_kernel::ir::{Element, Rounding};

use super::emitter::{Address, Answer, Emitter, Question, RESULT};
use super::registers::{SignRegisters, x};
use super::vector::{Form, Narrowing, Vector};
use super::word::Word;
use crate::machine::{Inst, Part, Reg};
use crate::target::{Class, HALF_BYTES, VECTOR_BYTES};

const WIDEN_SIGN: SignRegisters = ("crupssign", ["upssign0", "upssign1"]);
const NARROW_SIGN: SignRegisters = ("crsrssign", ["srssign0", "srssign1"]);

/// The value of the control register.
pub(super) fn rounding_mode(rounding: Rounding) -> i32 {
    match rounding {
        Rounding::Down => 0,
        Rounding::HalfUp => 9,
        Rounding::HalfEven => 12,
    }
}

impl Emitter {
    pub(super) fn sums_class(&self, element: Element) -> Class {
        if element.is_float() { Class::FloatSums } else { Class::Sums }
    }

    /// Whether a vector that [`Self::source`] gave is made in accumulators.
    pub(super) fn is_in_sums(&self, vector: &Vector) -> bool {
        match &vector.form {
            Form::Registers(regs, _) => self.class(regs[0]) != Class::Vector,
            form => matches!(form, Form::Widened(..)),
        }
    }

    /// How many bytes of `vector` each accumulator has, if it is made in those.
    pub(super) fn sums_chunk(&self, vector: &Vector) -> Option<u32> {
        let (source, start) = self.source(vector, 0, 1);
        let is_fit = start == 0 && vector.element().bits() >= 32 && self.is_in_sums(&source);
        is_fit.then(|| match source.form {
            Form::Registers(_, chunk) => {
                chunk.min(self.target.bytes(self.sums_class(vector.element())))
            }
            _ => self.usual_chunk(vector.element()),
        })
    }

    /// How many bytes of `element` go into one accumulator, unless there is a reason for more or less.
    pub(super) fn usual_chunk(&self, element: Element) -> u32 {
        // As many as a lanewise product has.
        self.target.bytes(self.sums_class(element)).min(32 * element.bytes())
    }

    /// Part of an accumulator with so many bytes of `vector`, from `start` on.
    pub(super) fn sums_part(&self, vector: &Vector, start: u32, bytes: u32) -> Part {
        let present = bytes.min(vector.bytes().saturating_sub(start));
        let (source, first) = self.source(vector, start, present);
        let class = if bytes > self.target.bytes(Class::FloatSums) {
            Class::Sums
        } else {
            self.sums_class(source.element())
        };
        let chunk = match &source.form {
            Form::Registers(regs, chunk) if self.is_in_sums(&source) => {
                let (reg, within) = (regs[(first / chunk) as usize], first % chunk);
                let is_all_there = within + present.min(source.bytes() - first) <= *chunk;
                if within.is_multiple_of(bytes)
                    && is_all_there
                    && within + bytes <= self.whole(reg).bytes
                {
                    return reg.part(within, bytes);
                }
                0
            }
            Form::Widened(..) => self.usual_chunk(source.element()),
            _ => 0,
        };
        if chunk >= bytes && first.is_multiple_of(bytes) {
            return self
                .in_sums(&source, first - first % chunk, chunk, class)
                .part(first % chunk, bytes);
        }
        self.in_sums(&source, first, present, class).part(0, bytes)
    }

    /// An accumulator that starts with so many bytes of `vector`, from `start` on.
    pub(super) fn in_sums(&self, vector: &Vector, start: u32, bytes: u32, class: Class) -> Reg {
        let bytes = bytes.min(vector.bytes().saturating_sub(start)).max(1);
        let (vector, start) = self.source(vector, start, bytes);
        let bytes = bytes.min(vector.bytes().saturating_sub(start)).max(1);
        let (question, all) = (Question::Sums(start, bytes, class), self.target.bytes(class));
        if let Form::Registers(regs, chunk) = &vector.form
            && let reg = regs[(start / chunk) as usize]
            && self.class(reg) != Class::Vector
            && self.whole(reg).bytes == all
            && start.is_multiple_of(*chunk)
            && bytes <= *chunk
        {
            return reg;
        }
        if let Some(Answer::Reg(reg)) = self.recall(vector.id, question) {
            return reg;
        }
        let (mut code, mut at, mut is_constant) = (Vec::new(), 0, true);
        if vector.is_zero() || matches!(vector.form, Form::Undefined) {
            code.push(Inst::new("vclr").writes("d", RESULT.part(0, all)));
            at = bytes;
        }
        // A widening takes no less than half a register.
        let least = match &vector.form {
            Form::Widened(narrow, _) => {
                HALF_BYTES * vector.element().bytes() / narrow.element().bytes()
            }
            _ => VECTOR_BYTES,
        };
        while at < bytes {
            let room =
                (bytes - at).next_power_of_two().max(least).min(1 << (at | all).trailing_zeros());
            let (inst, address) =
                self.filling(&vector, start + at, RESULT.part(at, room), bytes - at);
            is_constant &= address.is_none_or(|address| address.is_constant);
            at += inst.part("d").map_or(room, |part| part.bytes);
            code.push(inst);
        }
        let reg = if is_constant { self.value(class, code) } else { self.fresh(class, code) };
        self.remember(vector.id, question, Answer::Reg(reg));
        reg
    }

    /// What writes as much of the start of `to` as one operation can, and where that loads from.
    fn filling(&self, vector: &Vector, start: u32, to: Part, left: u32) -> (Inst, Option<Address>) {
        let sizes = [256, 128, VECTOR_BYTES].into_iter().filter(|&it| it <= to.bytes);
        for bytes in sizes {
            let (source, first) = self.source(vector, start, bytes.min(left));
            if let Some(found) = self.widening(&source, first, Part { bytes, ..to }) {
                return found;
            }
        }
        let bytes = if to.start.is_multiple_of(VECTOR_BYTES) { VECTOR_BYTES } else { HALF_BYTES };
        let (source, first) = self.source(vector, start, bytes.min(left));
        let (address, access) =
            (self.address_of(&source).map(|it| it.plus(first as i32)), self.access_bytes());
        if let Some(address) = address.filter(|it| it.is_aligned(access)) {
            let inst = Inst::new("vlda").writes("d", Part { bytes: access, ..to });
            return (self.accessing(inst, address, access), Some(address));
        }
        let from = match &source.form {
            _ if bytes == HALF_BYTES => self.half(vector, start),
            Form::Registers(..) if self.is_in_sums(&source) && first.is_multiple_of(bytes) => {
                self.sums_part(&source, first, bytes)
            }
            _ => x(self.window(vector, start, left.min(bytes))),
        };
        (Inst::copy(Part { bytes, ..to }, from), None)
    }

    /// What writes all of `to` with widened lanes, straight from memory if it can.
    fn widening(&self, vector: &Vector, start: u32, to: Part) -> Option<(Inst, Option<Address>)> {
        let Form::Widened(narrow, shift) = &vector.form else { return None };
        let ratio = vector.element().bytes() / narrow.element().bytes();
        let (first, bytes) = (start / ratio, to.bytes / ratio);
        let is_float = vector.element().is_float();
        let most = if is_float { self.access_bytes() } else { VECTOR_BYTES };
        if !(HALF_BYTES..=most).contains(&bytes) || !start.is_multiple_of(vector.element().bytes())
        {
            return None;
        }
        let (source, within) =
            self.source(narrow, first, bytes.min(narrow.bytes().saturating_sub(first)));
        let address = self.address_of(&source).map(|it| it.plus(within as i32));
        let address = address.filter(|it| it.is_aligned(bytes.min(self.access_bytes())));
        if address.is_some() && bytes > self.access_bytes() {
            return None;
        }
        let stem = if address.is_some() { "vlda." } else { "v" };
        let inst = if is_float {
            Inst::new(format!("{stem}conv.fp32.bf16"))
        } else {
            let inst =
                self.signed(narrow.element(), WIDEN_SIGN, |ty| match self.has_sign_operands() {
                    true => format!("{stem}ups.{ratio}x"),
                    false => format!("{stem}ups.s{}.{ty}", vector.element().bits()),
                });
            self.with_lane_mode(inst, "crupsmode", vector.element())
                .reads("s", self.in_class(Class::Shift, *shift))
        };
        let inst = inst.writes("d", to);
        Some(match address {
            Some(address) => (self.accessing(inst, address, bytes), Some(address)),
            None if bytes == HALF_BYTES => (inst.reads("a", self.half(narrow, first)), None),
            None => (inst.reads("a", x(self.window(narrow, first, bytes))), None),
        })
    }

    fn with_lane_mode(&self, inst: Inst, register: &'static str, wide: Element) -> Inst {
        if self.has_sign_operands() {
            inst.mode(register, (wide.bits() == 64).into())
        } else {
            inst
        }
    }

    /// The operation or the store that makes so many bytes of narrowed lanes, without its destination.
    pub(super) fn narrowing(
        &self,
        vector: &Vector,
        start: u32,
        bytes: u32,
        is_store: bool,
    ) -> Option<Inst> {
        let Form::Narrowed(wide, Narrowing { shift, rounding, saturates }) = &vector.form else {
            return None;
        };
        let (element, stem) = (vector.element(), if is_store { "vst." } else { "v" });
        let ratio = wide.element().bytes() / element.bytes();
        let chunk = self.sums_chunk(wide).unwrap_or(u32::MAX).max(HALF_BYTES * ratio);
        if bytes * ratio > self.target.bytes(self.sums_class(element)).min(chunk)
            && !(is_store && chunk < bytes * ratio && self.has_sign_operands())
        {
            return None;
        }
        let from = self.sums_part(wide, start * ratio, bytes * ratio);
        if element.is_float() {
            return Some(
                Inst::new(format!("{stem}conv.bf16.fp32"))
                    .reads("a", from)
                    .mode("crrnd", *rounding),
            );
        }
        let inst = self.signed(element, NARROW_SIGN, |ty| match self.has_sign_operands() {
            true => format!("{stem}srs.{ratio}x"),
            false => format!("{stem}srs.{ty}.s{}", wide.element().bits()),
        });
        let inst = self
            .with_lane_mode(inst, "crsrsmode", wide.element())
            .mode("crsat", (*saturates).into());
        let inst = if shift.known() == Some(0) { inst } else { inst.mode("crrnd", *rounding) };
        Some(inst.reads("a", from).reads("s", self.in_class(Class::Shift, *shift)))
    }

    /// The lanes of `vector` as those of an accumulator, shifted left by no more than they have grown.
    pub(super) fn widened(&self, vector: &Vector, element: Element, shift: Word) -> Vector {
        let vector = match (vector.element().bits(), element.bits()) {
            (8, 64) => self.unpacked(vector),
            _ => vector.clone(),
        };
        Vector::new(vector.ty.with_element(element), Form::Widened(vector, shift))
    }

    /// Bytes as lanes of 16 bits with the same values.
    pub(super) fn unpacked(&self, vector: &Vector) -> Vector {
        let ty = vector.ty.with_element(if vector.element().is_signed() {
            Element::I16
        } else {
            Element::U16
        });
        match vector.is_uniform() {
            true => Vector::splat(ty, self.lane(vector, 0.into())[0]),
            false => Vector::new(ty, Form::Unpacked(vector.clone())),
        }
    }

    /// The lanes of an `I32`, `I64` or `F32` vector as `element`.
    pub(super) fn narrowed(&self, vector: &Vector, element: Element, how: Narrowing) -> Vector {
        let (vector, how) = match (vector.element().bits(), element.bits()) {
            (32, 32) => (self.widened(vector, Element::I64, 0.into()), how),
            (64, 8) => {
                (self.narrowed(vector, Element::I32, how), Narrowing { shift: 0.into(), ..how })
            }
            _ => (vector.clone(), how),
        };
        Vector::new(vector.ty.with_element(element), Form::Narrowed(vector, how))
    }

    /// The low bits of the lanes of an accumulator, after a shift to the right.
    pub(super) fn truncated(&self, vector: &Vector, element: Element, shift: Word) -> Vector {
        self.narrowed(
            vector,
            element,
            Narrowing { shift, rounding: rounding_mode(Rounding::Down), saturates: false },
        )
    }

    /// `a` plus or minus `b`, in accumulators. If `shifts_first`, `a` goes 16 bits to the left before.
    pub(super) fn add_sums(
        &self,
        a: &Vector,
        b: &Vector,
        subtract: bool,
        shifts_first: bool,
    ) -> Vector {
        let (element, class) = (a.element(), self.sums_class(a.element()));
        let chunk = self.sums_chunk(a).or(self.sums_chunk(b)).unwrap_or(self.usual_chunk(element));
        let (suffix, configuration) = match (element, &self.description.vectors) {
            (Element::F32, Some(vectors)) => (".f", vectors.float_sum),
            _ => ("", u32::from(element == Element::I64) << 1 | u32::from(shifts_first) << 10),
        };
        let sum = |start| {
            let [e, f] = [a, b].map(|it| self.whole(self.in_sums(it, start, chunk, class)));
            let inst = Inst::new(format!("{}{suffix}", if subtract { "vsub" } else { "vadd" }));
            let inst = inst.writes("d", RESULT.part(0, e.bytes)).reads("e", e).reads("f", f);
            self.value(
                class,
                vec![inst.reads("c", self.constant(Class::Word, configuration as i32))],
            )
        };
        Vector::new(
            a.ty,
            Form::Registers((0..a.bytes()).step_by(chunk as usize).map(sum).collect(), chunk),
        )
    }
}
