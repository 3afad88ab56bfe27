//! A generation's registers, operand classes and bundle lengths.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{fixed_bits, list};

struct Register {
    name: String,
    spans: Vec<Range<u16>>,
    bits: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Layout<'a> {
    registers: Vec<Register>,
    /// Each gives an index into `registers`.
    names: BTreeMap<String, usize>,
    classes: BTreeMap<&'a str, Vec<Option<usize>>>,
    file_bytes: u16,
    pub(crate) lengths: [u8; 16],
}

/// Expands `r0..3` and `lr*8`.
fn expand<'a>(items: impl Iterator<Item = &'a str>) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for item in items {
        if let Some((name, count)) = item.split_once('*') {
            names.extend(std::iter::repeat_n(name.to_owned(), count.parse().ok()?));
        } else if let Some((first, last)) = item.split_once("..") {
            let (prefix, first) = first.split_at(first.find(|c: char| c.is_ascii_digit())?);
            let numbers = first.parse::<u32>().ok()?..=last.parse().ok()?;
            names.extend(numbers.map(|number| format!("{prefix}{number}")));
        } else {
            names.push(item.to_owned());
        }
    }
    Some(names)
}

impl<'a> Layout<'a> {
    pub(crate) fn define(&mut self, line: &'a str) -> Option<()> {
        let mut words = line.split_whitespace();
        match words.next()? {
            "scalars" => {
                let bits = words.next()?.parse().ok()?;
                expand(words)?.into_iter().for_each(|name| self.allocate(name, 4, Some(bits)));
            }
            "vectors" => {
                let len = words.next()?.parse().ok()?;
                self.file_bytes = self.file_bytes.next_multiple_of(32);
                expand(words)?.into_iter().for_each(|name| self.allocate(name, len, None));
            }
            "joined" => words.try_for_each(|item| self.join(item))?,
            keyword @ ("class" | "words") => {
                let class = words.next()?;
                for name in expand(words)? {
                    let entry = match (keyword, name.trim_matches('"')) {
                        (_, "-") => None,
                        ("class", name) => Some(*self.names.get(name)?),
                        (_, text) => Some(self.push(text, Vec::new(), None)),
                    };
                    self.classes.entry(class).or_default().push(entry);
                }
            }
            "length" => {
                let bytes = words.next()?.parse().ok()?;
                let (mask, bits) = fixed_bits(words.next()?);
                for (low_bits, length) in (0..).zip(&mut self.lengths) {
                    if low_bits & mask == bits {
                        *length = bytes;
                    }
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn push(&mut self, name: &str, spans: Vec<Range<u16>>, bits: Option<u32>) -> usize {
        self.registers.push(Register { name: name.into(), spans, bits });
        self.registers.len() - 1
    }

    fn allocate(&mut self, name: String, len: u16, bits: Option<u32>) {
        let span = self.file_bytes..self.file_bytes + len;
        self.file_bytes = span.end;
        let index = self.push(&name, vec![span], bits);
        self.names.insert(name, index);
    }

    fn join(&mut self, item: &str) -> Option<()> {
        let (name, parts) = item.split_once('=')?;
        let mut spans: Vec<Range<u16>> = Vec::new();
        for part in parts.split('+') {
            for span in &self.registers[*self.names.get(part)?].spans {
                match spans.last_mut() {
                    Some(last) if last.end == span.start => last.end = span.end,
                    _ => spans.push(span.clone()),
                }
            }
        }
        let index = self.push(name.split('/').next()?, spans, None);
        self.names.insert(name.to_owned(), index);
        Some(())
    }

    /// The expression for a register.
    pub(crate) fn register(&self, name: &str) -> Option<String> {
        Some(format!("&REGISTERS[{}]", self.names.get(name)?))
    }

    /// The expression for a class.
    pub(crate) fn class(&self, name: &str) -> Option<String> {
        Some(format!("CLASSES[{}]", self.classes.keys().position(|&class| class == name)?))
    }

    /// Each register by its name, in the order of the names.
    pub(crate) fn names(&self) -> String {
        list(self.names.iter().map(|(name, index)| format!("({name:?}, &REGISTERS[{index}])")))
    }

    pub(crate) fn statics(&self) -> String {
        let register = |Register { name, spans, bits }: &Register| {
            let span =
                |it: &Range<u16>| format!("Span {{ start: {}, len: {} }}", it.start, it.len());
            let spans = list(spans.iter().map(span));
            format!("Register {{ name: {name:?}, spans: &[{spans}], bits: {bits:?} }}")
        };
        let entry = |entry: &Option<usize>| match entry {
            Some(index) => format!("Some(&REGISTERS[{index}])"),
            None => "None".into(),
        };
        let class = |entries: &Vec<_>| format!("&[{}]", list(entries.iter().map(entry)));
        format!(
            "static REGISTERS: [Register; {}] = [{}];\nstatic CLASSES: [Class; {}] = [{}];\n",
            self.registers.len(),
            list(self.registers.iter().map(register)),
            self.classes.len(),
            list(self.classes.values().map(class)),
        )
    }
}
