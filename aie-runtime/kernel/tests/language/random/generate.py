"""Writes random kernels: `python3 generate.py FIRST_SEED COUNT > kernels.rs`."""

import random
import sys

TYPES = ["i8", "u8", "i16", "u16", "i32", "u32", "i64"]
# In the input, in registers, in memory, and in the output.
ARRAYS = {"x": 16, "few": 4, "many": 12, "y": 16}


class Kernel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def size(self, depth):
        """A `usize` that fits 32 bits."""
        if self.counters and self.random.random() < 0.5:
            return self.pick(*self.counters)
        if depth <= 0:
            return f"(v_{self.pick('u8', 'i8')} as u8 as usize)"
        return self.pick(
            lambda: f"({self.number('u8', depth - 1)} as usize)",
            lambda: f"({self.number('i32', depth - 1)} as usize & {self.pick(3, 6, 31)})",
            lambda: f"({self.size(depth - 1)} + {self.size(depth - 1)})",
            lambda: f"({self.size(depth - 1)} {self.pick('*', '/', '>>', '<<', '^', '|')} 3)",
            lambda: f"{self.size(depth - 1)}.{self.pick('saturating_sub', 'abs_diff')}(5)",
        )

    def index(self, length):
        """Now and then it can be one too many."""
        length += self.random.random() < 0.03
        size = self.size(1)
        return self.pick(
            f"{size} % {length}",
            f"{size}.min({length - 1})",
            f"{size} & {length - 1}",
            f"{length - 1} - {size} % {length}",
            f"{{ let at = {size}; if at < {length} {{ at }} else {{ 1 }} }}",
            f"{self.random.randrange(4)}usize",
        )

    def item(self, *arrays):
        array = self.pick(*arrays)
        return f"{array}[{self.index(ARRAYS[array])}]"

    def items(self):
        text = self.pick("x", "few", "many", f"x[{self.index(9)}..]", f"many[..{self.index(12)}]")
        text += ".iter().copied()"
        for _ in range(self.random.randrange(3)):
            text += self.pick(
                ".rev()",
                f".step_by({self.pick(2, 3)})",
                lambda: f".{self.pick('skip', 'take')}({self.index(7)})",
                ".enumerate().map(|(i, n)| n ^ i as i32)",
                ".zip(&x[3..]).map(|(a, b)| a.wrapping_sub(*b))",
            )
        return text + self.pick("", "", ".filter(|n| n & 2 == 0)")

    def condition(self, depth):
        ty = self.pick(*TYPES)
        test = self.pick("<", "<=", ">", ">=", "!=")
        simple = f"{self.number(ty, depth)} {test} {self.number(ty, 0)}"
        return self.pick(
            simple,
            lambda: f"{self.size(1)} {test} {self.pick(1, 4, 90)}",
            lambda: f"{simple} {self.pick('&&', '||')} {self.item('x')} & 1 == 0",
        )

    def number(self, ty, depth):
        if depth <= 0:
            return self.pick(
                f"v_{ty}",
                f"(v_{self.pick(*TYPES)} as {ty})",
                f"(x[{self.random.randrange(16)}] as {ty})",
                self.pick(f"{ty}::MAX", f"{ty}::MIN", f"1{ty}", f"16{ty}", f"101{ty}"),
            )

        def part(ty=ty):
            return self.number(ty, depth - 1)

        methods = "wrapping_add wrapping_sub wrapping_mul saturating_add saturating_sub min max"
        return self.pick(
            lambda: f"{part()}.{self.pick(*methods.split())}({part()})",
            lambda: f"{part()}.{self.pick(*methods.split())}({part()})",
            lambda: f"({part()} {self.pick('&', '|', '^')} {part()})",
            lambda: f"({part()} {self.pick('/', '%', '>>', '<<')} {self.pick(1, 3, 4, 7)})",
            lambda: f"{part()}.wrapping_{self.pick('shl', 'shr')}({part('u32')})",
            lambda: self.pick(f"(!{part()})", f"{part()}.wrapping_neg()", f"{part()}.rem_euclid(6)"),
            lambda: f"({part(self.pick(*TYPES))} as {ty})",
            lambda: f"({self.item(*ARRAYS)} as {ty})",
            lambda: f"({self.size(depth - 1)} as {ty})",
            lambda: f"(if {self.condition(depth - 1)} {{ {part()} }} else {{ {part()} }})",
            lambda: f"(match {part('u8')} {{ 0..40 => {part()}, 200.. => {part()}, _ => 9{ty} }})",
        )

    def block(self, depth, pad, count):
        return "".join(f"{pad}{self.statement(depth, pad)}\n" for _ in range(count))

    def loop(self, depth, pad):
        i = f"i{len(self.counters)}"
        head = self.pick(
            f"for {i} in 0..{self.pick(2, 3, 5)}usize {{",
            f"for {i} in ({self.index(4)})..=({self.index(6)}) {{",
            f"for {i} in (0..{self.index(9)}).{self.pick('rev()', 'step_by(2)')} {{",
            f"let mut {i} = 0usize; while {i} < ({self.index(5)}) {{ {i} += 1;",
        )
        self.counters.append(i)
        body = self.block(depth - 1, pad + "    ", 3)
        self.counters.pop()
        return f"{head}\n{body}{pad}}}"

    def statement(self, depth, pad):
        ty, inner = self.pick(*TYPES), pad + "    "
        choices = [
            lambda: f"v_{ty} = {self.number(ty, 2)};",
            lambda: f"v_{ty} ^= {self.number(ty, 2)};",
            lambda: f"{self.item('few', 'many', 'y')} {self.pick('=', '^=')} {self.number('i32', 2)};",
            lambda: f"v_i32 = {self.items()}.fold(v_i32, mix);",
            lambda: self.pick(
                f"many.swap({self.index(12)}, {self.index(12)});",
                f"many[{self.index(12)}..].{self.pick('reverse()', 'fill(v_i32)')};",
                f"few.copy_from_slice(&many[{self.index(9)}..][..4]);",
                "few = few.map(|n| mix(n, v_i32));",
                f"many.store({self.index(9)}, x.load::<4>({self.index(13)}) + v_i32);",
                f"v_u8 ^= {self.items()}.{self.pick('any', 'all')}(|n| n > v_i32) as u8;",
            ),
        ]
        if self.counters:
            exit = self.pick("break", "continue", "break", "continue", "return")
            choices.append(lambda: f"if {self.condition(1)} {{ {exit}; }}")
        if depth > 0:
            choices += [lambda: self.loop(depth, pad)] * 2
            choices.append(
                lambda: f"if {self.condition(1)} {{\n{self.block(depth - 1, inner, 2)}{pad}}} else "
                f"{{\n{self.block(depth - 1, inner, 1)}{pad}}}"
            )
        return self.pick(*choices)

    def text(self, name):
        variables = ", ".join(f"mut v_{ty}" for ty in TYPES)
        starts = ", ".join(f"x[{i}] as {ty}" for i, ty in enumerate(TYPES))
        ends = ", ".join(f"v_{ty} as i32" for ty in TYPES)
        return (
            f"#[kernel]\nfn {name}(x: &[i32], y: &mut [i32]) {{\n"
            f"    let ({variables}) = ({starts});\n"
            "    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);\n"
            f"{self.block(2, '    ', 8)}"
            f"    y[16..24].copy_from_slice(&[{ends}, (v_i64 >> 32) as i32]);\n"
            "    y[24..28].copy_from_slice(&few);\n"
            "    y[28..].copy_from_slice(&many);\n}\n"
        )


first, count = map(int, sys.argv[1:])
seeds = range(first, first + count)
print(f"// Written by `generate.py {first} {count}`.\n")
for seed in seeds:
    print(Kernel(seed).text(f"kernel_{seed}"))
print("#[test]\nfn random_kernels_agree() {")
for seed in seeds:
    print(f"    compare::<kernel_{seed}>(kernel_{seed});")
print("}")
