//! Reading and writing variables, and the parts of arrays.

use super::item::{Item, Memory, Place, Slot};
use super::{Flow, Interrupt, Lowering};
use crate::ir::{Binary, Comparison, Op, Type, Value};
use crate::syntax::Layout;

impl Lowering {
    pub(super) fn temporary(&mut self, item: Item) -> Place {
        Place::Variable(self.slot(item), Vec::new())
    }

    /// A number, a vector or a mask, through any references.
    pub(super) fn value(&mut self, item: Item) -> Flow<Value> {
        match item {
            Item::Value(value) => Ok(value),
            Item::Reference(place) => self.read(&place).and_then(|item| self.value(item)),
            _ => {
                self.fail("a kernel does this only to numbers and vectors; write it for each part")
            }
        }
    }

    /// What is left when all references are followed, as before an index or a method.
    pub(super) fn resolve(&mut self, mut place: Place) -> Flow<Place> {
        while let Place::Variable(slot, path) = &place {
            // Only an array of references needs its index known to tell.
            let zeros: Vec<_> = path.iter().map(|&v| self.emit.integer(v).unwrap_or(0)).collect();
            if !matches!(self.peek(*slot, &zeros), Some(Item::Reference(_) | Item::Array(_))) {
                break;
            }
            let buffers = self.emit.builder.function().buffers.len();
            place = match self.part(*slot, path)? {
                Item::Reference(place) => place,
                Item::Array(memory) => {
                    if memory.buffer.index() >= buffers {
                        self.stand_ins.push(memory.buffer);
                    }
                    Place::Memory(memory)
                }
                _ => break,
            };
        }
        Ok(place)
    }

    fn peek(&self, slot: Slot, path: &[i128]) -> Option<&Item> {
        path.iter().try_fold(&self.slots[slot], |item, &index| match item {
            Item::Parts(parts) => parts.get(index as usize),
            _ => None,
        })
    }

    /// Whether a resolved place is something other than a number or a vector.
    pub(super) fn is_array(&self, place: &Place) -> bool {
        match place {
            Place::Variable(slot, path) => {
                let path: Vec<_> =
                    path.iter().map(|&v| self.emit.integer(v).unwrap_or(0)).collect();
                !matches!(self.peek(*slot, &path), Some(Item::Value(_)))
            }
            Place::Memory(memory) => !matches!(memory.layout, Layout::Value(_)),
            Place::Slice { .. } => true,
            Place::Lanes { .. } => false,
        }
    }

    pub(super) fn lost_write<T>(&self) -> Flow<T> {
        self.fail(
            "which array this changes depends on the data; write the arrays into one `let mut` \
             variable first",
        )
    }

    /// The number of items in a resolved array, slice, tuple or vector.
    pub(super) fn len(&mut self, place: &Place) -> Flow<Value> {
        let len = match place {
            Place::Slice { len, .. } => return Ok(*len),
            Place::Lanes { lanes, .. } => *lanes as usize,
            Place::Memory(Memory { layout: Layout::Array(_, len), .. }) => *len,
            Place::Memory(memory) => memory.layout.elements(),
            Place::Variable(slot, path) => {
                let path: Vec<_> =
                    path.iter().map(|&v| self.emit.integer(v).unwrap_or(0)).collect();
                match self.peek(*slot, &path) {
                    Some(Item::Parts(parts)) => parts.len(),
                    Some(&Item::Value(vector)) => self.emit.ty(vector).lanes as usize,
                    Some(Item::Unset) => return Err(Interrupt::Exit),
                    _ => return self.fail("a kernel does this only to arrays and slices"),
                }
            }
        };
        Ok(self.emit.index(len))
    }

    /// An item of a resolved place, by an index that is in range.
    pub(super) fn item_at(&mut self, place: &Place, index: Value) -> Place {
        match place {
            Place::Slice { array, start, .. } | Place::Lanes { array, start, .. } => {
                let index = self.emit.binary(Binary::Add, *start, index);
                self.item_at(array, index)
            }
            Place::Variable(slot, path) => Place::Variable(*slot, [path, &[index][..]].concat()),
            Place::Memory(memory) => Place::Memory(self.memory_at(memory, index)),
        }
    }

    pub(super) fn checked_item(&mut self, place: &Place, index: Value) -> Flow<Place> {
        let len = self.len(place)?;
        let inside = self.emit.compare(Comparison::Lt, index, len);
        self.check(inside, |this| {
            format!("index{} is out of range for {}", this.describe(index), this.name(place, len))
        })?;
        Ok(self.item_at(place, index))
    }

    /// An array or a slice, for a message.
    pub(super) fn name(&self, place: &Place, len: Value) -> String {
        let len = self.emit.integer(len).map_or(String::new(), |len| format!(", of length {len}"));
        let array = if let Place::Slice { array, .. } = place { array } else { place };
        let Place::Memory(memory) = array else { return format!("an array{len}") };
        let buffer = self.emit.builder.function().buffer(memory.buffer);
        let is_whole = array == place && memory.layout.elements() == buffer.len as usize;
        match buffer.name.as_str() {
            "" => format!("an array{len}"),
            name if is_whole => format!("`{name}`{len}"),
            name => format!("a part of `{name}`{len}"),
        }
    }

    /// Some items of a resolved place, which are in range.
    pub(super) fn window(&mut self, place: &Place, start: Value, len: Value) -> Place {
        match place {
            Place::Slice { array, start: first, .. } => {
                let start = self.emit.binary(Binary::Add, *first, start);
                Place::Slice { array: array.clone(), start, len }
            }
            array => Place::Slice { array: Box::new(array.clone()), start, len },
        }
    }

    /// A copy of what `place` holds.
    pub(super) fn read(&mut self, place: &Place) -> Flow<Item> {
        match place {
            Place::Variable(slot, path) => {
                let item = self.part(*slot, path)?;
                self.duplicate(item, false)
            }
            Place::Memory(memory) => match memory.layout {
                Layout::Value(ty) => self.load(memory, ty).map(Item::Value),
                _ => self.duplicate(Item::Array(memory.clone()), false),
            },
            Place::Lanes { lanes, .. } => {
                let scalars = self.items(place, *lanes)?;
                self.gather(scalars).map(Item::Value)
            }
            Place::Slice { .. } => {
                self.fail("a kernel does not compare slices; write a `for` loop")
            }
        }
    }

    /// The first `count` items of a resolved place.
    pub(super) fn items(&mut self, place: &Place, count: u32) -> Flow<Vec<Item>> {
        let read = |index| {
            let index = self.emit.index(index);
            let item = self.item_at(place, index);
            self.read(&item)
        };
        (0..count).map(read).collect()
    }

    pub(super) fn write(&mut self, place: &Place, item: Item) -> Flow<()> {
        let is_array = |item: &Item| matches!(item, Item::Array(_) | Item::Parts(_));
        let is_set = !matches!(place, Place::Variable(slot, _) if self.slots[*slot] == Item::Unset);
        match place {
            // An array is copied into the memory or the registers that it has.
            _ if is_set && is_array(&item) => {
                let (to, from) = (self.resolve(place.clone())?, self.temporary(item));
                let from = self.resolve(from)?;
                self.copy(&to, &from)
            }
            Place::Variable(slot, path) => {
                let item = self.duplicate(item, true)?;
                let whole = self.replaced(self.slots[*slot].clone(), path, item)?;
                self.set(*slot, whole);
                Ok(())
            }
            Place::Memory(memory) => self.value(item).and_then(|value| self.store(memory, value)),
            Place::Lanes { .. } | Place::Slice { .. } => {
                let vector = self.temporary(item);
                self.copy(place, &vector)
            }
        }
    }

    /// A part of a slot as it is, without a copy.
    pub(super) fn part(&mut self, slot: Slot, path: &[Value]) -> Flow<Item> {
        path.iter().try_fold(self.get(slot)?, |item, &index| self.pick(item, index))
    }

    fn pick(&mut self, item: Item, index: Value) -> Flow<Item> {
        match item {
            Item::Value(vector) if self.emit.ty(vector).is_scalar() => Ok(item),
            Item::Value(vector) => {
                let ty = self.emit.ty(vector).with_lanes(1);
                self.op(ty, Op::Extract { vector, lane: index }).map(Item::Value)
            }
            Item::Parts(mut parts) => {
                if let Some(index) = self.known(index)? {
                    let is_inside = (index as usize) < parts.len();
                    return is_inside
                        .then(|| parts.swap_remove(index as usize))
                        .ok_or(Interrupt::Exit);
                }
                if let Some(memory) = self.spill(&parts)? {
                    let item = Place::Memory(self.memory_at(&memory, index));
                    return self.read(&item);
                }
                let mut chosen = parts.pop().ok_or(Interrupt::Exit)?;
                for (number, part) in parts.into_iter().enumerate() {
                    chosen = self.choose(index, number, part, chosen)?;
                }
                Ok(chosen)
            }
            _ => self.fail("a kernel indexes only arrays, slices and vectors"),
        }
    }

    /// `whole`, with `new` at the end of `path`.
    fn replaced(&mut self, whole: Item, path: &[Value], new: Item) -> Flow<Item> {
        let Some((&index, rest)) = path.split_first() else { return Ok(new) };
        match whole {
            Item::Value(vector) if self.emit.ty(vector).is_scalar() => Ok(new),
            Item::Value(vector) => {
                let insert = Op::Insert { vector, lane: index, scalar: self.value(new)? };
                self.op(self.emit.ty(vector), insert).map(Item::Value)
            }
            Item::Parts(mut parts) => {
                let known = self.known(index)?;
                for (number, part) in parts.iter_mut().enumerate() {
                    if known.is_none_or(|known| known == number as i128) {
                        let changed = self.replaced(part.clone(), rest, new.clone())?;
                        *part = match known {
                            Some(_) => changed,
                            None => self.choose(index, number, changed, part.clone())?,
                        };
                    }
                }
                Ok(Item::Parts(parts))
            }
            Item::Array(_) => self.lost_write(),
            _ => Err(Interrupt::Exit),
        }
    }

    /// `then` if `index` is `number`.
    fn choose(&mut self, index: Value, number: usize, then: Item, otherwise: Item) -> Flow<Item> {
        let (then, otherwise) = self.reconcile(then, otherwise)?;
        let number = self.emit.splat(Type::U32, number as i128);
        let condition = self.emit.compare(Comparison::Eq, index, number);
        let pairs = then.values().into_iter().zip(otherwise.values());
        Ok(then.with_values(pairs.map(|(a, b)| self.emit.select(condition, a, b))))
    }
}
