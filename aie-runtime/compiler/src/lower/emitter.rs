//! Collects instructions. A value without side effects is made only once, and outside of every loop
//! that does not change it.

use std::cell::{Cell, RefCell, RefMut};

use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};

use super::Goal;
use super::word::{Terms, Word};
use crate::machine::{Access, Arg, BufferId, Function, Inst, Line, Operand, Part, Place, Reg};
use crate::target::{Class, DATA_ALIGNMENT, Description, Target};

/// Stands for the register that [`Emitter::value`] is to write.
pub(super) const RESULT: Reg = Reg(u32::MAX);
/// The classes of the registers that only the code of one value knows.
const PRIVATE: [Class; 4] =
    [Class::SideMask, Class::WideSideMask, Class::Operand(0), Class::Operand(1)];

/// Stands for a register of `class` that only the code of one value knows.
pub(super) fn private(class: Class) -> Reg {
    Reg(RESULT.0 - 1 - PRIVATE.iter().take_while(|&&it| it != class).count() as u32)
}

/// The registers that count a hardware loop's rounds.
#[derive(Clone, Copy)]
pub(super) struct Counters {
    pub(super) index: Reg,
    /// In two loops made one, the index of the outer. It rises by one or not at all.
    pub(super) outer: Option<Reg>,
}

/// A question about a vector whose answer holds for the rest of a region.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Question {
    Window(u32, u32),
    Sums(u32, u32, Class),
    Lane(Word),
    Bits(u32, u32),
    Memory,
}

#[derive(Clone, Copy)]
pub(super) enum Answer {
    Reg(Reg),
    Words([Word; 2]),
    Address(Address),
}

/// The body of the function, of a loop or of a branch.
#[derive(Default)]
struct Region {
    code: Vec<Inst>,
    is_loop: bool,
    /// Whether the code so far runs whenever the region around it does.
    is_certain: bool,
    counters: Option<Counters>,
    values: HashMap<(Class, Vec<Inst>), Reg>,
    answers: HashMap<(usize, Question), Answer>,
}

/// A byte of a buffer. Its offset is known to be `residue` more than a multiple of `modulus`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub(super) buffer: BufferId,
    pub(super) offset: Word,
    pub(super) modulus: u32,
    pub(super) residue: u32,
    /// Whether nothing writes the buffer.
    pub(super) is_constant: bool,
}

impl Address {
    pub(super) fn start(buffer: BufferId, is_constant: bool) -> Self {
        Self { buffer, offset: 0.into(), modulus: DATA_ALIGNMENT, residue: 0, is_constant }
    }

    pub(super) fn plus(self, bytes: i32) -> Self {
        let residue = self.residue.wrapping_add_signed(bytes) % self.modulus;
        Self { offset: self.offset.plus(bytes), residue, ..self }
    }

    pub(super) fn is_aligned(self, bytes: u32) -> bool {
        self.modulus >= bytes && self.residue.is_multiple_of(bytes)
    }
}

/// Its methods take `&self`, so that their calls can nest as expressions do.
pub(super) struct Emitter {
    pub(super) target: &'static Target,
    pub(super) description: &'static Description,
    pub(super) goal: Goal,
    pub(super) line: Cell<Line>,
    pub(super) terms: RefCell<Terms>,
    function: RefCell<Function>,
    regions: RefCell<Vec<Region>>,
    /// By register, the depth of the innermost region in which it changes.
    depths: RefCell<Vec<usize>>,
    /// The registers that hold the addresses of arguments.
    pub(super) arguments: RefCell<HashMap<BufferId, Reg>>,
    /// The registers that hold a constant, or the address of any buffer.
    pub(super) fixed: RefCell<HashSet<Reg>>,
    /// Rises with each store, and with each start and end of a loop.
    clock: Cell<usize>,
    /// The clock at the last store to each buffer, and under `None` at the last start or end of a loop.
    changes: RefCell<HashMap<Option<BufferId>, usize>>,
    tables: RefCell<HashMap<Vec<u8>, BufferId>>,
}

impl Emitter {
    pub(super) fn new(target: &'static Target, goal: Goal) -> Self {
        Self {
            target,
            goal,
            description: target.description,
            line: Cell::new(0),
            terms: RefCell::default(),
            function: Function::new(target).into(),
            regions: vec![Region::default()].into(),
            depths: RefCell::default(),
            arguments: RefCell::default(),
            fixed: RefCell::default(),
            clock: Cell::new(0),
            changes: RefCell::default(),
            tables: RefCell::default(),
        }
    }

    pub(super) fn finish(self) -> Function {
        let code = self.regions.into_inner().into_iter().flat_map(|region| region.code).collect();
        Function { code, ..self.function.into_inner() }
    }

    pub(super) fn function(&self) -> RefMut<'_, Function> {
        self.function.borrow_mut()
    }

    fn region(&self) -> RefMut<'_, Region> {
        RefMut::map(self.regions.borrow_mut(), |regions| {
            let innermost = regions.len() - 1;
            &mut regions[innermost]
        })
    }

    pub(super) fn depth(&self) -> usize {
        self.regions.borrow().len() - 1
    }

    pub(super) fn is_in_loop(&self) -> bool {
        self.regions.borrow().iter().any(|region| region.is_loop)
    }

    pub(super) fn depth_of(&self, reg: Reg) -> usize {
        self.depths.borrow().get(reg.index()).copied().unwrap_or(0)
    }

    /// Says that `reg` changes in the current region, and in none within it.
    pub(super) fn changes_here(&self, reg: Reg) {
        self.set_depth(reg, self.depth());
    }

    fn set_depth(&self, reg: Reg, depth: usize) {
        let mut depths = self.depths.borrow_mut();
        let len = depths.len().max(reg.index() + 1);
        depths.resize(len, 0);
        depths[reg.index()] = depth;
    }

    pub(super) fn reg(&self, class: Class) -> Reg {
        let reg = self.function().reg(class);
        self.changes_here(reg);
        reg
    }

    pub(super) fn whole(&self, reg: Reg) -> Part {
        self.function.borrow().whole(reg)
    }

    pub(super) fn class(&self, reg: Reg) -> Class {
        self.function.borrow().class(reg)
    }

    pub(super) fn push(&self, inst: Inst) {
        if let Some(access) = inst.access.filter(|access| access.is_store) {
            self.note_change(Some(access.buffer));
        }
        if matches!(inst.operand("t"), Some(Operand { arg: Arg::Failure(_), .. })) {
            self.region().is_certain = false;
        }
        self.region().code.push(inst.at(self.line.get()));
    }

    /// Appends the code of a region that has been left.
    pub(super) fn append(&self, code: Vec<Inst>) {
        self.region().code.extend(code);
    }

    fn note_change(&self, buffer: Option<BufferId>) {
        self.clock.set(self.clock.get() + 1);
        self.changes.borrow_mut().insert(buffer, self.clock.get());
    }

    pub(super) fn now(&self) -> usize {
        self.clock.get()
    }

    pub(super) fn is_unchanged(&self, buffer: BufferId, since: usize) -> bool {
        let changes = self.changes.borrow();
        [None, Some(buffer)].iter().all(|it| changes.get(it).is_none_or(|&time| time <= since))
    }

    /// Runs `fill` in a new region, and gives that region's code.
    pub(super) fn nested<T>(&self, is_loop: bool, fill: impl FnOnce() -> T) -> (Vec<Inst>, T) {
        let line = self.line.get();
        self.note_change(None);
        self.regions.borrow_mut().push(Region { is_loop, ..Region::default() });
        let result = fill();
        self.note_change(None);
        self.line.set(line);
        (self.regions.borrow_mut().pop().map(|region| region.code).unwrap_or_default(), result)
    }

    /// Says that the current region runs at least once.
    pub(super) fn set_certain(&self) {
        self.region().is_certain = true;
    }

    pub(super) fn counters(&self) -> Option<Counters> {
        self.region().counters
    }

    /// Says that the current region is a hardware loop.
    pub(super) fn set_counters(&self, counters: Counters) {
        self.region().counters = Some(counters);
    }

    /// A register that `code` writes as [`RESULT`], here and now.
    pub(super) fn fresh(&self, class: Class, code: Vec<Inst>) -> Reg {
        self.define(self.depth(), class, code)
    }

    /// The same for code whose result depends on its operands alone.
    pub(super) fn value(&self, class: Class, code: Vec<Inst>) -> Reg {
        let depth = |inst: &Inst| match inst.access {
            Some(access) if access.stride != 0 => self.depth(),
            access => {
                let inputs = inst.read().chain(access.and_then(|access| access.root));
                inputs.map(|reg| self.depth_of(reg)).max().unwrap_or(0)
            }
        };
        let (least, key) = (code.iter().map(depth).max().unwrap_or(0), (class, code));
        let regions = self.regions.borrow();
        if let Some(&known) = regions[least..].iter().find_map(|region| region.values.get(&key)) {
            return known;
        }
        // An index or a count is in range only where the source would have used it.
        let is_indexed = |inst: &Inst| {
            let count = ["i", "s"].into_iter().chain(inst.families.ends_with("shl").then_some("b"));
            let counts = count.filter_map(|name| Some(inst.part(name)?.reg));
            let mut bounded = counts.chain(inst.access.and_then(|it| it.root));
            bounded.any(|it| !self.fixed.borrow().contains(&it))
        };
        let doubt =
            regions.iter().rposition(|it| !it.is_certain).filter(|_| key.1.iter().any(is_indexed));
        let mut outer = least.max(doubt.unwrap_or(0))..self.depth();
        let depth = outer.find(|&it| regions[it + 1].is_loop).unwrap_or(self.depth());
        drop(regions);
        let reg = self.define(depth, class, key.1.clone());
        self.regions.borrow_mut()[depth].values.insert(key, reg);
        reg
    }

    fn define(&self, depth: usize, class: Class, code: Vec<Inst>) -> Reg {
        let (result, mut function) = (self.reg(class), self.function());
        self.set_depth(result, depth);
        let region = &mut self.regions.borrow_mut()[depth].code;
        let mut privates = [None; PRIVATE.len()];
        for mut inst in code {
            inst.rename(|reg| match ((RESULT.0 - reg.0) as usize).checked_sub(1) {
                None => result,
                Some(at) if at < PRIVATE.len() => {
                    *privates[at].get_or_insert_with(|| function.reg(PRIVATE[at]))
                }
                _ => reg,
            });
            // An operand with only one register goes there at the last moment.
            let class = match &*inst.families {
                families if families == self.description.select => Some(("c", Class::Condition)),
                families if families.starts_with("vinsert") => Some(("i", Class::InsertIndex)),
                _ => None,
            };
            for operand in &mut inst.operands {
                if let Some((_, class)) = class.filter(|(name, _)| *name == operand.name) {
                    let fixed = function.reg(class);
                    region.push(Inst::copy(fixed, operand.arg).at(self.line.get()));
                    operand.arg = fixed.into();
                }
            }
            region.push(inst.at(self.line.get()));
        }
        result
    }

    pub(super) fn recall(&self, vector: usize, question: Question) -> Option<Answer> {
        let regions = self.regions.borrow();
        regions.iter().rev().find_map(|region| region.answers.get(&(vector, question)).copied())
    }

    pub(super) fn remember(&self, vector: usize, question: Question, answer: Answer) {
        self.region().answers.insert((vector, question), answer);
    }

    /// Constant bytes in memory.
    pub(super) fn table(&self, bytes: Vec<u8>) -> Address {
        let buffer = *self.tables.borrow_mut().entry(bytes).or_insert_with_key(|bytes| {
            let kind = aie_isa::object::SectionKind::ReadOnly;
            let place = Place::Static { kind, name: None, bytes: bytes.clone() };
            self.function().buffer(place, bytes.len() as u32)
        });
        Address::start(buffer, true)
    }

    pub(super) fn temporary(&self, bytes: u32) -> Address {
        Address::start(self.function().buffer(Place::Temporary, bytes.max(4)), false)
    }

    /// Moves `address` on by `index` items of `bytes` each.
    pub(super) fn indexed(&self, address: Address, index: Word, bytes: u32) -> Address {
        let distance = self.scaled(index, bytes as i32);
        let modulus = address.modulus.min(self.alignment(distance));
        let residue = address.residue.wrapping_add_signed(distance.constant) % modulus;
        Address { offset: self.sum(address.offset, distance), modulus, residue, ..address }
    }

    /// Makes `inst` a load or a store of `bytes` at `address`.
    pub(super) fn accessing(&self, inst: Inst, address: Address, bytes: u32) -> Inst {
        let Address { buffer, offset, .. } = address;
        let argument = self.arguments.borrow().get(&buffer).copied();
        let base = argument.unwrap_or_else(|| {
            let inst = Inst::new(self.description.constants).writes("d", RESULT);
            self.value(Class::Word, vec![inst.reads("a", Arg::Address(buffer, 0))])
        });
        self.fixed.borrow_mut().insert(base);
        let mut root = self.sum(self.word(base), offset.plus(offset.constant.wrapping_neg()));
        let (mut stride, mut moves) = (0, None);
        if let Some(Counters { index, outer }) = self.counters() {
            let (mut usual, mut extra, mut is_regular) = (0, 0, true);
            for (reg, factor) in self.terms_of(root) {
                match reg {
                    _ if reg == index => usual = factor,
                    _ if Some(reg) == outer => extra = factor,
                    _ => is_regular &= self.depth_of(reg) < self.depth(),
                }
            }
            moves = is_regular.then_some([usual, usual.wrapping_add(extra)]);
            if is_regular && extra == 0 {
                stride = usual;
                root = self.sum(root, self.scaled(self.word(index), usual.wrapping_neg()));
            }
        }
        let (root, is_store) = (Some(self.in_register(root)), inst.operand("d").is_none());
        let access =
            Access { buffer, root, offset: offset.constant, bytes, is_store, stride, moves };
        Inst { access: Some(access), ..inst }
    }
}
