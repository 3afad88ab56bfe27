//! A whole program as text.

use std::collections::BTreeMap;
use std::fmt;

use crate::bundle::hex;
use crate::object::SourceLine;
use crate::table::{DELAY_SLOTS, Value};
use crate::{Bundle, Generation, decode};

/// Functions start on multiples of this, and linkers pad the gap.
const FUNCTION_ALIGNMENT: usize = 16;

/// A program to print: one line per bundle, with its address, bytes and text.
///
/// Padding is left out, and bytes that do not decode are shown as such.
#[derive(Clone, Debug)]
pub struct Listing<'a> {
    isa: Generation,
    code: &'a [u8],
    labels: BTreeMap<i64, Vec<String>>,
    /// For each bundle that waits for the linker, the symbols that it waits for.
    awaited: BTreeMap<usize, Vec<String>>,
    lines: &'a [SourceLine],
}

impl<'a> Listing<'a> {
    /// The listing of `code`, which starts at address 0.
    pub fn new(isa: Generation, code: &'a [u8]) -> Self {
        Self { isa, code, labels: BTreeMap::new(), awaited: BTreeMap::new(), lines: &[] }
    }

    /// Names an address in code or data. Jumps to it and constants equal to it are annotated.
    pub fn label(&mut self, address: u32, name: &str) -> &mut Self {
        self.labels.entry(address.into()).or_default().push(name.escape_debug().to_string());
        self
    }

    /// Shows where each run of code came from, if that is a file.
    pub fn lines(&mut self, lines: &'a [SourceLine]) -> &mut Self {
        self.lines = lines;
        self
    }

    pub(crate) fn waits_for(&mut self, address: u32, symbol: &str) {
        self.awaited.entry(address as usize).or_default().push(symbol.escape_debug().to_string());
    }

    /// How many bytes at `address` are padding, given that no bundle falls through to them.
    fn padding(&self, address: usize) -> usize {
        let gap = FUNCTION_ALIGNMENT - address % FUNCTION_ALIGNMENT;
        let rest = &self.code[address..];
        let zeros = rest.iter().take(gap).all(|&byte| byte == 0);
        // Linkers also leave stray bytes there. Real code would end on the boundary.
        let next = |&at: &usize| Some(at + decode(self.isa, &rest[at..]).ok()?.size());
        let mut starts = std::iter::successors(Some(0), next);
        let stray = gap < FUNCTION_ALIGNMENT
            && !self.labels.contains_key(&(address as i64))
            && starts.find(|&at| at >= gap.min(rest.len())) != Some(gap.min(rest.len()));
        if zeros || stray { gap } else { 0 }
    }

    fn annotate(&self, f: &mut fmt::Formatter<'_>, bundle: &Bundle) -> fmt::Result {
        for operation in bundle.operations() {
            for (_, value) in operation.operands() {
                let Value::Number(number) = value else { continue };
                // A small constant is more likely a count than an address in code.
                let is_address = operation.row.is_branch() || number >= self.code.len() as i64;
                if let Some(names) = self.labels.get(&number).filter(|_| is_address) {
                    write!(f, "  // {}", names.join(", "))?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = self.code.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        // Where two zero bytes are a no-op, a run of them may fill delay slots.
        let zeros_are_code = decode(self.isa, &[0; 2]).is_ok();
        let mut address = 0;
        // Bundles left until the end of the flow, once a jump or a return is under way.
        let mut flow_ends_in = None;
        let mut lines = self.lines.iter().peekable();
        while address < end {
            let rest = &self.code[address..];
            let blank = !zeros_are_code && rest.starts_with(&[0; FUNCTION_ALIGNMENT]);
            let padding = if blank || flow_ends_in == Some(0) { self.padding(address) } else { 0 };
            if padding > 0 {
                address += padding;
                continue;
            }
            for name in self.labels.get(&(address as i64)).into_iter().flatten() {
                writeln!(f, "{name}:")?;
            }
            let reached = std::iter::from_fn(|| lines.next_if(|it| it.offset as usize <= address));
            if let Some(line) = reached.last().filter(|it| it.line != 0 && !it.file.is_empty()) {
                writeln!(f, "// {line}")?;
            }
            flow_ends_in = flow_ends_in.and_then(|left: u32| left.checked_sub(1));
            let bundle = decode(self.isa, rest);
            let size = match &bundle {
                Ok(bundle) => bundle.size(),
                Err(crate::DecodeError::Unknown { bytes }) => bytes.len(),
                Err(_) => rest.len(),
            };
            write!(f, "{address:6x}:  {:32}  ", hex(&rest[..size]))?;
            match bundle {
                Ok(bundle) => {
                    write!(f, "{bundle}")?;
                    match self.awaited.get(&address) {
                        Some(symbols) => write!(f, "  // {}", symbols.join(", "))?,
                        None => self.annotate(f, &bundle)?,
                    }
                    if bundle.operations().iter().any(|one| one.row.never_falls_through()) {
                        flow_ends_in = Some(DELAY_SLOTS);
                    }
                }
                Err(_) => f.write_str("(unknown)")?,
            }
            writeln!(f)?;
            address += size;
        }
        Ok(())
    }
}
