//! Arrays in buffers: loads, stores, copies and tables.

use super::item::{Item, Memory, Place, UNIT};
use super::{Flow, Lowering};
use crate::ir::{Access, Binary, BufferId, Comparison, Element, Op, Storage, Type, Value, lane};
use crate::syntax::{Constant, Layout};

/// An array that is written stays in registers if it has at most so many scalars, or vectors.
const MOST_SCALARS: usize = 8;
const MOST_VECTORS: usize = 16;
/// No core reaches more data memory, its neighbours' included.
pub(super) const MOST_BYTES: usize = 1 << 18;
/// Arrays are filled and copied in vectors of this size.
const VECTOR_BYTES: u32 = 32;

/// A `bool` takes a byte.
fn stored(element: Element) -> Element {
    if element == Element::Bool { Element::U8 } else { element }
}

impl Lowering {
    /// A new buffer for nested arrays of values.
    pub(super) fn allocate(
        &mut self,
        name: &str,
        layout: Layout,
        storage: Storage,
    ) -> Flow<Memory> {
        let element = layout.flat().map_or(Element::U8, |(ty, _)| stored(ty.element));
        let bytes = layout.elements().saturating_mul(element.bytes() as usize);
        if bytes > MOST_BYTES {
            return self.fail(format!("an array of {bytes} bytes does not fit a core's memory"));
        }
        let buffers = &self.emit.builder.function().buffers;
        let same = buffers.iter().position(|other| {
            matches!(storage, Storage::Table(_))
                && other.element == element
                && other.storage == storage
        });
        let buffer = match same {
            Some(same) => BufferId(same as u32),
            None => self.emit.builder.buffer(name, element, layout.elements() as u32, storage),
        };
        Ok(Memory { buffer, offset: self.emit.index(0), layout })
    }

    /// An item of an array, or a lane of a vector.
    pub(super) fn memory_at(&mut self, memory: &Memory, index: Value) -> Memory {
        let layout = match &memory.layout {
            Layout::Array(item, _) => (**item).clone(),
            Layout::Value(ty) => Layout::Value(ty.with_lanes(1)),
            other => other.clone(),
        };
        let distance = self.emit.with(Binary::Mul, index, layout.elements() as i128);
        let offset = self.emit.binary(Binary::Add, memory.offset, distance);
        Memory { buffer: memory.buffer, offset, layout }
    }

    fn access(&self, memory: &Memory) -> Access {
        let multiple = (1 << self.emit.facts[memory.offset.index()].zeros).min(Type::MAX_LANES);
        Access { buffer: memory.buffer, index: memory.offset, multiple }
    }

    pub(super) fn load(&mut self, memory: &Memory, ty: Type) -> Flow<Value> {
        let value = self.op(ty.with_element(stored(ty.element)), Op::Load(self.access(memory)))?;
        let is_bool = ty.element == Element::Bool;
        Ok(if is_bool { self.emit.compare_with(Comparison::Ne, value, 0) } else { value })
    }

    pub(super) fn store(&mut self, memory: &Memory, value: Value) -> Flow<()> {
        let ty = self.emit.ty(value);
        let value = self.convert(value, stored(ty.element))?;

        if self.stand_ins.contains(&memory.buffer) {
            return self.lost_write();
        }
        if self.emit.is_read_only(memory.buffer) {
            return self.fail("this changes a constant; write a copy of it first, with `let mut`");
        }
        self.stores.push(memory.buffer);
        self.emit.builder.store(self.access(memory), value);
        Ok(())
    }

    pub(super) fn layout_of(&self, item: &Item) -> Option<Layout> {
        match item {
            Item::Value(value) => Some(Layout::Value(self.emit.ty(*value))),
            Item::Array(memory) => Some(memory.layout.clone()),
            Item::Parts(parts) => {
                let first = self.layout_of(parts.first()?)?;
                let is_even =
                    parts.iter().all(|part| self.layout_of(part).as_ref() == Some(&first));
                is_even.then(|| Layout::Array(Box::new(first), parts.len()))
            }
            _ => None,
        }
    }

    /// The memory for a new array that is too large for registers.
    pub(super) fn room_for(&mut self, layout: &Layout) -> Flow<Option<Memory>> {
        let most = |ty: Type| if ty.is_scalar() { MOST_SCALARS } else { MOST_VECTORS };
        match layout.flat() {
            Some((ty, count)) if count > most(ty) => {
                self.allocate("", layout.clone(), Storage::Local).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Copies the arrays in `item` that are in memory. A read shares those that cannot change, and
    /// a variable that is `to_write` gets its own copies of just those.
    pub(super) fn duplicate(&mut self, item: Item, to_write: bool) -> Flow<Item> {
        match item {
            Item::Array(from) if self.emit.is_read_only(from.buffer) == to_write => {
                let place = Place::Memory(from.clone());
                match (self.room_for(&from.layout)?, from.layout) {
                    (Some(to), _) => {
                        self.copy(&Place::Memory(to.clone()), &place)?;
                        Ok(Item::Array(to))
                    }
                    (None, Layout::Array(_, len)) => {
                        let parts = Item::Parts(self.items(&place, len as u32)?);
                        self.duplicate(parts, to_write)
                    }
                    _ => self.read(&place),
                }
            }
            Item::Parts(parts) => {
                let parts = parts.into_iter().map(|part| self.duplicate(part, to_write));
                parts.collect::<Flow<_>>().map(Item::Parts)
            }
            other => Ok(other),
        }
    }

    /// What a mutable variable starts with.
    pub(super) fn writable(&mut self, item: Item) -> Flow<Item> {
        if let (Item::Parts(_), Some(layout)) = (&item, self.layout_of(&item))
            && let Some(memory) = self.room_for(&layout)?
        {
            self.write(&Place::Memory(memory.clone()), item)?;
            return Ok(Item::Array(memory));
        }
        match item {
            Item::Parts(parts) => parts
                .into_iter()
                .map(|part| self.writable(part))
                .collect::<Flow<_>>()
                .map(Item::Parts),
            other => self.duplicate(other, true),
        }
    }

    /// An array from registers in memory, for an index that the data chooses, unless it is better
    /// to choose among the registers.
    pub(super) fn spill(&mut self, parts: &[Item]) -> Flow<Option<Memory>> {
        let item = Item::Parts(parts.to_vec());
        let Some(layout) = self.layout_of(&item) else { return Ok(None) };
        let mut lanes = Vec::new();
        if self.constant_lanes(&item, &mut lanes).is_some() {
            return self.table(layout, &lanes).map(Some);
        }
        let memory = self.room_for(&layout)?;
        memory
            .iter()
            .try_for_each(|memory| self.write(&Place::Memory(memory.clone()), item.clone()))?;
        Ok(memory)
    }

    fn constant_lanes(&self, item: &Item, lanes: &mut Vec<u64>) -> Option<()> {
        match item {
            Item::Value(value) => self.emit.lanes(*value).map(|known| lanes.extend(known)),
            Item::Parts(parts) => {
                parts.iter().try_for_each(|part| self.constant_lanes(part, lanes))
            }
            _ => None,
        }
    }

    fn table(&mut self, layout: Layout, lanes: &[u64]) -> Flow<Memory> {
        let element = layout.flat().map_or(Element::U8, |(ty, _)| stored(ty.element));
        self.allocate("", layout, Storage::Table(lane::to_bytes(element, lanes)))
    }

    pub(super) fn constant(&mut self, constant: &Constant) -> Flow<Item> {
        fn flatten(constant: &Constant, lanes: &mut Vec<u64>) -> Option<()> {
            match constant {
                Constant::Value(_, bits) => lanes.extend(bits),
                Constant::Array(_, items) => {
                    items.iter().try_for_each(|item| flatten(item, lanes))?
                }
                _ => return None,
            }
            Some(())
        }
        let mut lanes = Vec::new();
        Ok(match constant {
            Constant::Value(ty, lanes) => Item::Value(self.emit.constant(*ty, lanes.clone())),
            Constant::TooWide(number) => return self.too_wide(*number),
            Constant::Array(item, items)
                if flatten(constant, &mut lanes).is_some() && lanes.len() > MOST_SCALARS =>
            {
                Item::Array(self.table(Layout::Array(Box::new(item.clone()), items.len()), &lanes)?)
            }
            Constant::Array(_, parts) | Constant::Tuple(parts) => {
                Item::Parts(parts.iter().map(|part| self.constant(part)).collect::<Flow<_>>()?)
            }
            Constant::Reference(to) => {
                let item = self.constant(to)?;
                Item::Reference(self.temporary(item))
            }
        })
    }

    pub(super) fn too_wide<T>(&self, number: i128) -> Flow<T> {
        self.fail(format!("{number} does not fit: `usize` and `isize` have 32 bits on a core"))
    }

    /// The start and the number of the elements of a resolved array or slice that is in memory.
    pub(super) fn extent(&mut self, place: &Place) -> Flow<Option<(Memory, Value)>> {
        let (zero, len) = (self.emit.index(0), self.len(place)?);
        let Place::Memory(first) = self.item_at(place, zero) else { return Ok(None) };
        let count = self.emit.with(Binary::Mul, len, first.layout.elements() as i128);
        Ok(Some((first, count)))
    }

    /// Copies between resolved places of one length.
    pub(super) fn copy(&mut self, to: &Place, from: &Place) -> Flow<()> {
        if let (Some((to, count)), Some((from, _))) = (self.extent(to)?, self.extent(from)?) {
            return self.in_bulk([&to, &from], count, |this, [to, from], ty| {
                this.load(&from, ty).and_then(|value| this.store(&to, value))
            });
        }
        let len = self.len(to)?;
        let is_constant = self.emit.integer(len).is_some();
        let mut item = |this: &mut Self, index| {
            let (to, from) = (this.item_at(to, index), this.item_at(from, index));
            this.read(&from).and_then(|item| this.write(&to, item)).map(|()| UNIT)
        };
        self.repeat(Some(len), is_constant, &mut item).map(drop)
    }

    /// Writes `item` to every item of a resolved place.
    pub(super) fn fill(&mut self, place: &Place, item: &Item) -> Flow<()> {
        if let (Some((first, count)), &Item::Value(scalar)) = (self.extent(place)?, item)
            && self.emit.ty(scalar).is_scalar()
        {
            let scalar = self.convert(scalar, stored(self.emit.ty(scalar).element))?;
            return self.in_bulk([&first], count, |this, [to], ty| {
                let vector = this.broadcast(scalar, ty.lanes)?;
                this.store(&to, vector)
            });
        }
        let len = self.len(place)?;
        let mut write = |this: &mut Self, index| {
            let (to, item) = (this.item_at(place, index), item.clone());
            this.write(&to, item).map(|()| UNIT)
        };
        self.repeat(Some(len), false, &mut write).map(drop)
    }

    /// Goes over `count` elements of each place: in vectors if all are aligned, then in scalars.
    fn in_bulk<const N: usize>(
        &mut self,
        starts: [&Memory; N],
        count: Value,
        mut step: impl FnMut(&mut Self, [Memory; N], Type) -> Flow<()>,
    ) -> Flow<()> {
        let element = self.emit.builder.function().buffer(starts[0].buffer).element;
        let widest = VECTOR_BYTES / element.bytes();
        let is_aligned = starts.iter().all(|start| self.access(start).multiple >= widest);
        let mut done = self.emit.index(0);
        for lanes in [widest, 1].into_iter().skip(usize::from(!is_aligned)) {
            let rest = self.emit.binary(Binary::Sub, count, done);
            let rounds = self.emit.with(Binary::Div, rest, lanes.into());
            let ty = Type::vector(element, lanes);
            self.repeat(Some(rounds), false, &mut |this, round| {
                let distance = this.emit.with(Binary::Mul, round, lanes.into());
                let distance = this.emit.binary(Binary::Add, distance, done);
                let places = starts.map(|start| Memory {
                    buffer: start.buffer,
                    offset: this.emit.binary(Binary::Add, start.offset, distance),
                    layout: Layout::Value(ty),
                });
                step(this, places, ty).map(|()| UNIT)
            })?;
            done = self.emit.with(Binary::Mul, rounds, lanes.into());
        }
        Ok(())
    }
}
