//! The source's lines, without comments and with `.rept` carried out.

use super::Result;
use super::cursor::Cursor;

/// How much text `.rept` may add. It is several times what fills a core's memories.
const MAX_REPEATED_BYTES: usize = 4 << 20;

/// `source` with line feeds for its line ends, and with a blank for each character of a comment.
pub(super) fn without_comments(source: &str) -> Result<String> {
    let (mut text, mut open) = (String::with_capacity(source.len()), None);
    for (number, line) in (1..).zip(source.lines().flat_map(|line| line.split('\r'))) {
        let mut cursor = Cursor::new(number, line);
        while let Some(next) = cursor.rest().chars().next() {
            let (rest, was_open) = (cursor.rest(), open.is_some());
            match open {
                None if rest.starts_with("//") => break,
                None if rest.starts_with("/*") => open = Some(cursor),
                Some(_) if rest.starts_with("*/") => open = None,
                None => text.push(next),
                Some(_) => text.push(' '),
            }
            if was_open == open.is_some() {
                cursor.offset += next.len_utf8();
            } else {
                text.push_str("  ");
                cursor.offset += 2;
            }
        }
        text.push('\n');
    }
    open.map_or(Ok(text), |at| Err(at.error("this `/*` has no `*/`")))
}

struct Repeat<'a> {
    at: Cursor<'a>,
    first_line: usize,
    /// How many times the lines are still to be read, this time included.
    left: u32,
}

pub(super) struct Lines<'a> {
    lines: Vec<&'a str>,
    next: usize,
    /// The innermost is last.
    repeats: Vec<Repeat<'a>>,
    repeated_bytes: usize,
}

const NO_END: &str = "this `.rept` has no `.endr`";

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { lines: text.lines().collect(), next: 0, repeats: Vec::new(), repeated_bytes: 0 }
    }

    pub(super) fn next_line(&mut self) -> Result<Option<Cursor<'a>>> {
        let Some(line) = self.lines.get(self.next) else {
            return self.repeats.last().map_or(Ok(None), |open| Err(open.at.error(NO_END)));
        };
        if let Some(outermost) = self.repeats.first() {
            self.repeated_bytes += line.len() + 1;
            if self.repeated_bytes > MAX_REPEATED_BYTES {
                let message =
                    format!("`.rept` makes over {} MiB of text", MAX_REPEATED_BYTES >> 20);
                return Err(outermost.at.error(message));
            }
        }
        self.next += 1;
        Ok(Some(Cursor::new(self.next, line)))
    }

    pub(super) fn repeat(&mut self, count: u32, at: Cursor<'a>) -> Result<()> {
        self.repeats.push(Repeat { at, first_line: self.next, left: count });
        let mut unread = usize::from(count == 0);
        while unread > 0 {
            let mut line = self.next_line()?.ok_or_else(|| at.error(NO_END))?;
            let after_labels = line.take_while(|_| true).rsplit(':').next().unwrap_or_default();
            match after_labels.split_whitespace().next().map(str::to_ascii_lowercase).as_deref() {
                Some(".rept") => unread += 1,
                Some(".endr") => unread -= 1,
                _ => {}
            }
        }
        self.repeats.pop_if(|repeat| repeat.left == 0);
        Ok(())
    }

    pub(super) fn end_repeat(&mut self, at: Cursor<'a>) -> Result<()> {
        let repeat =
            self.repeats.last_mut().ok_or_else(|| at.error("this `.endr` has no `.rept`"))?;
        repeat.left -= 1;
        if repeat.left > 0 {
            self.next = repeat.first_line;
        } else {
            self.repeats.pop();
        }
        Ok(())
    }
}
