//! Writes random kernels as Rust source. `AIE_KERNELS` is how many, and `AIE_SEED` the first.

mod scalar;
mod statement;
mod vector;

use std::env;
use std::path::Path;

const USUAL_COUNT: u64 = 8;

/// The types of the scalar variables `v_i8` and so on. Vectors have all but the last.
const TYPES: [&str; 7] = ["i8", "u8", "i16", "u16", "i32", "u32", "i64"];
/// The arrays of `i32`: the input, one in registers, one in memory, the output and the state.
const ARRAYS: [(&str, usize); 5] = [("x", 80), ("few", 4), ("many", 12), ("y", 80), ("kept", 8)];

struct Writer {
    random: fastrand::Rng,
    /// The indices of the loops around.
    counters: Vec<String>,
    /// The types of the vector variables `w_i8` and so on, and their common length.
    vectors: Vec<&'static str>,
    lanes: usize,
}

impl Writer {
    fn below(&mut self, limit: usize) -> usize {
        self.random.usize(..limit)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// One of the words of `list`.
    fn word(&mut self, list: &'static str) -> &'static str {
        self.pick(&Vec::from_iter(list.split(' ')))
    }
}

fn kernel(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(..4);
    let vectors = random.choose_multiple(TYPES[..6].iter().copied(), count);
    let lanes = 8 << random.u32(..4);
    let mut writer = Writer { random, counters: Vec::new(), vectors, lanes };

    let (mut start, mut end) = (String::new(), String::new());
    for (at, ty) in TYPES.into_iter().enumerate() {
        start += &format!("let mut v_{ty} = x[{at}] as {ty};\n");
        end += &format!("y[{at}] ^= v_{ty} as i32;\n");
    }
    for (at, ty) in writer.vectors.iter().enumerate() {
        let from = 8 * at;
        start += &format!("let mut w_{ty} = x.load::<{lanes}>({from}).cast::<{ty}>();\n");
        end += &format!("let w = y.load::<{lanes}>(16); y.store(16, w + w_{ty}.cast::<i32>());\n");
    }
    let body = writer.block(2, if count == 0 { 8 } else { 5 });
    format!(
        "#[kernel]\n\
         fn kernel_{seed}(x: &[i32; 80], y: &mut [i32; 80], #[state] kept: &mut [i32; 8]) {{\n\
         y.fill(0);\n\
         let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);\n\
         {start}{body}{end}\
         y[7] ^= (v_i64 >> 32) as i32;\n\
         y[8] ^= few.iter().copied().fold(0, mix);\n\
         y[9] ^= many.iter().copied().fold(0, mix);\n\
         y[10] ^= kept.iter().copied().fold(0, mix);\n\
         }}\n\n"
    )
}

fn setting(name: &str) -> Option<u64> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().map(|text| text.parse().expect(name))
}

fn main() -> std::io::Result<()> {
    let (first, count) = (setting("AIE_SEED"), setting("AIE_KERNELS"));
    let seeds = (0..count.unwrap_or(USUAL_COUNT)).map(|it| first.unwrap_or(0).wrapping_add(it));
    let case = |seed| format!("({seed}, kernel_{seed}, Code::kernel::<kernel_{seed}>),\n");
    let (kernels, cases): (String, String) = seeds.map(|seed| (kernel(seed), case(seed))).unzip();
    let source = format!("{kernels}pub(crate) const CASES: &[Case] = &[\n{cases}];\n");
    let folder = env::var_os("OUT_DIR").expect("Cargo runs this");
    std::fs::write(Path::new(&folder).join("kernels.rs"), source)
}
