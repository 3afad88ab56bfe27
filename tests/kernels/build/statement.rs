//! Statements, loops and branches.

use crate::{ARRAYS, TYPES, Writer};

impl Writer {
    pub(crate) fn block(&mut self, depth: u32, statements: usize) -> String {
        (0..statements).map(|_| self.statement(depth) + "\n").collect()
    }

    /// It has no rounds, one or many, by a constant or by the data.
    fn repeat(&mut self, depth: u32) -> String {
        let i = format!("i{}", self.counters.len());
        let head = match self.below(5) {
            0 | 1 => format!("for {i} in 0..{}usize {{", self.word("0 1 2 3 5 16 37")),
            2 => format!("for {i} in {}..={} {{", self.index(4), self.index(20)),
            3 => format!("for {i} in (0..{}).{} {{", self.index(9), self.word("rev() step_by(2)")),
            _ => format!("let mut {i} = 0usize; while {i} < {} {{ {i} += 1;", self.index(5)),
        };
        self.counters.push(i);
        let statements = 1 + self.below(3);
        let body = self.block(depth, statements);
        self.counters.pop();
        format!("{head}\n{body}}}")
    }

    fn on_arrays(&mut self) -> String {
        match self.below(7) {
            0 => format!("many.swap({}, {});", self.index(12), self.index(12)),
            1 => format!("many[{}..].{};", self.index(12), self.word("reverse() fill(v_i32)")),
            2 => format!("few.copy_from_slice(&many[{}..][..4]);", self.index(9)),
            3 => format!("{0} = {0}.map(|n| mix(n, v_i32));", self.word("few many")),
            4 => "*y = y.map(|n| { v_i32 ^= n; mix(n, v_i32) });".into(),
            5 => format!("many.store({}, x.load::<4>({}) + v_i32);", self.index(9), self.index(13)),
            _ => format!("v_u8 ^= {}.{}(|n| n > v_i32) as u8;", self.items(), self.word("any all")),
        }
    }

    fn on_vectors(&mut self) -> String {
        let ty = self.vector_type();
        match self.below(6) {
            0 => format!("w_{ty}[{}] = v_{ty};", self.index(self.lanes)),
            1 | 2 => {
                let (vector, start) = (self.vector(ty, 1), self.start());
                format!("let (w, at) = ({vector}, {start}); y.store(at, w.cast::<i32>());")
            }
            _ => format!("w_{ty} = {};", self.vector(ty, 2)),
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        let ty = self.pick(&TYPES);
        match (self.below(12), depth.checked_sub(1)) {
            (0..3, Some(less)) => self.repeat(less),
            (3, Some(less)) => {
                let (test, then) = (self.condition(1), self.block(less, 2));
                format!("if {test} {{\n{then}}} else {{\n{}}}", self.block(less, 1))
            }
            (4, _) if !self.counters.is_empty() => {
                let exit = self.word("break continue break continue return");
                format!("if {} {{ {exit}; }}", self.condition(1))
            }
            _ if !self.vectors.is_empty() && self.below(3) > 0 => self.on_vectors(),
            (5, _) => format!("v_i32 = {}.fold(v_i32, mix);", self.items()),
            (6, _) => self.on_arrays(),
            (7 | 8, _) => {
                let (place, how) = (self.item(&ARRAYS[1..]), self.word("= ^="));
                format!("{place} {how} {};", self.number("i32", 2))
            }
            _ => format!("v_{ty} {} {};", self.word("= ^="), self.number(ty, 2)),
        }
    }
}
