//! Integers as people type them.

/// The integer that `text` spells, if `T` can hold it: a sign, then decimal digits or `0x`, `0b` or
/// `0o` and theirs, in either case and with any `_` among them.
///
/// The assembler, a program's settings and the command line all read numbers with this.
pub fn parse_integer<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let text = text.trim();
    // `parse_int` takes no `+` before a prefix, and takes a sign after one.
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let size: i128 = (!digits.contains(['+', '-'])).then(|| parse_int::parse(digits).ok())??;
    T::try_from(if text.starts_with('-') { -size } else { size }).ok()
}

#[cfg(test)]
mod tests {
    use super::parse_integer;

    #[test]
    fn every_spelling_gives_the_same_number() {
        for text in ["31", "031", "+31", " 3_1 ", "0x1f", "0X1F", "+0x1_F", "0b11111", "0o37"] {
            assert_eq!(parse_integer(text), Some(31_u8), "{text}");
        }
        assert_eq!(parse_integer("-0x80"), Some(i8::MIN));
        for text in ["", "-", "0x", "--1", "0x-1", "1.0", "1e3", "_1", "256", "-1", "é"] {
            assert_eq!(parse_integer::<u8>(text), None, "{text}");
        }
    }
}
