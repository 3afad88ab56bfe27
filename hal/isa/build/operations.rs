//! A generation's slots, their operations, and the bundle formats that hold them.

use super::layout::Layout;
use super::{fixed_bits, list, positions_of};

struct Slot<'a> {
    name: &'a str,
    width: usize,
    rows: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Operations<'a> {
    slots: Vec<Slot<'a>>,
    /// Many rows have the same operands, and share them.
    operand_lists: Vec<String>,
}

/// The operands of one row, so far.
#[derive(Default)]
struct Operands<'a> {
    names: Vec<&'a str>,
    sources: Vec<String>,
    memory: Option<String>,
}

fn pattern(text: &str) -> String {
    let (mask, bits) = fixed_bits(text);
    format!("Pattern {{ mask: {mask}, bits: {bits} }}")
}

impl<'a> Operations<'a> {
    pub(crate) fn add(&mut self, line: &'a str, layout: &Layout<'_>) -> Option<()> {
        if let Some(name) = line.strip_prefix("slot ") {
            self.slots.push(Slot { name, width: 0, rows: Vec::new() });
            return Some(());
        }
        let mut columns = line.split('|').map(str::trim);
        let (bits, family, text) = (columns.next()?, columns.next()?, columns.next()?);
        let mut operands = Operands::default();
        for operand in columns.next()?.split_terminator(',') {
            operands.add(operand, bits, layout)?;
        }
        let (lists, source) = (&mut self.operand_lists, list(operands.sources));
        let index = lists.iter().position(|known| *known == source).unwrap_or_else(|| {
            lists.push(source);
            lists.len() - 1
        });
        let (number, memory) = (self.slots.len().checked_sub(1)?, operands.memory);
        let slot = self.slots.last_mut()?;
        slot.width = bits.len();
        slot.rows.push(format!(
            "Row {{ slot: {number}, pattern: {}, family: {family:?}, text: {text:?}, operands: OPERANDS[{index}], memory: {} }}",
            pattern(bits),
            memory.as_deref().unwrap_or("None"),
        ));
        Some(())
    }

    /// A format's size in bytes, and its expression.
    pub(crate) fn format(&self, line: &str) -> Option<(usize, String)> {
        let (head, layout) = line.split_once('|')?;
        let mut head = head.split_whitespace().skip(1);
        let bytes: usize = head.next()?.parse().ok()?;
        let slot_named = |name: &str| self.slots.iter().position(|slot| slot.name == name);
        // Each slot's bits are spelled with a letter of its own.
        let letter = |slot: usize| b'a' + slot as u8;
        let spell = |piece: &str| match slot_named(piece) {
            Some(slot) => char::from(letter(slot)).to_string().repeat(self.slots[slot].width),
            None => piece.to_owned(),
        };
        let bits: String = layout.split_whitespace().map(spell).collect();
        let place = |at| format!("({at}, Field({}))", positions_of(letter(at), &bits));
        let slots: Vec<_> = head.map(|name| slot_named(name).map(place)).collect::<Option<_>>()?;
        let (pattern, slots) = (pattern(&bits), list(slots));
        let source = format!("Format {{ bytes: {bytes}, pattern: {pattern}, slots: &[{slots}] }}");
        (bits.len() == bytes * 8).then_some((bytes, source))
    }

    pub(crate) fn slots(&self) -> String {
        list(self.slots.iter().map(|Slot { name, rows, .. }| {
            format!("Slot {{ name: {name:?}, rows: &[{}] }}", rows.join(",\n"))
        }))
    }

    pub(crate) fn statics(&self) -> String {
        let lists = list(self.operand_lists.iter().map(|operands| format!("&[{operands}]")));
        format!("static OPERANDS: [&[Operand]; {}] = [{lists}];\n", self.operand_lists.len())
    }
}

impl<'a> Operands<'a> {
    fn add(&mut self, text: &'a str, pattern: &str, layout: &Layout<'_>) -> Option<()> {
        let mut words = text.split_ascii_whitespace();
        let head = words.next()?;
        let (mut read, mut write, mut bypass) = (None::<u32>, None::<u32>, None);
        for word in words {
            match word.split_at_checked(1)? {
                ("r", stage) => read = Some(stage.parse().ok()?),
                ("w", stage) => write = Some(stage.parse().ok()?),
                ("~", network) => bypass = network.split_once('/').or(Some((network, ""))),
                _ => return None,
            }
        }
        let stages = format!("Stages {{ read: {read:?}, write: {write:?} }}");
        if let Some(bytes) = head.strip_prefix("memory*") {
            let bytes: u16 = bytes.parse().ok()?;
            self.memory =
                Some(format!("Some(MemoryAccess {{ bytes: {bytes}, stages: {stages} }})"));
            return Some(());
        }
        // The name of a fixed pair of registers has a colon too.
        let with_field = head.split_once(':').filter(|(name, _)| !name.contains('='));
        let (name, field, kind) = if let Some((name, kind)) = with_field {
            let field = positions_of(name.bytes().next()?, pattern);
            (name, field, field_kind(kind, field.count_ones(), layout)?)
        } else {
            let (name, target) = head.split_once('=').unwrap_or((head, head));
            let kind = match self.names.iter().position(|&other| other == target) {
                Some(other) => format!("Kind::Tied({other})"),
                None => format!("Kind::Fixed({})", layout.register(target)?),
            };
            (name, 0, kind)
        };
        let class = head.split_once(':').map_or("", |(_, class)| class);
        self.names.push(name);
        self.sources.push(format!(
            "Operand {{ name: {name:?}, stages: {stages}, class: {class:?}, kind: {kind}, field: Field({field}), bypass: {bypass:?} }}"
        ));
        Some(())
    }
}

fn field_kind(kind: &str, width: u32, layout: &Layout<'_>) -> Option<String> {
    let (kind, scale) = kind.split_once('*').unwrap_or((kind, "1"));
    let (count, scale) = (1i64 << width, scale.parse::<i64>().ok()?);
    let lowest = match kind {
        "unsigned" => 0,
        "signed" => -count / 2,
        "negative" => -count,
        class => return Some(format!("Kind::Class({})", layout.class(class)?)),
    };
    Some(format!("Kind::Number(Number {{ lowest: {lowest}, count: {count}, scale: {scale} }})"))
}
