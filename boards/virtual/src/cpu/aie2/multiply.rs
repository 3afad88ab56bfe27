//! Multiply-accumulate, and the sums of accumulators that share its configuration word.

use zerocopy::FromBytes;

use super::convert::{LaneValue, map, nibbles};
use super::float;
use super::products::{Sum, complex, convolve, elementwise, extend, matrix};
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::with_avx2;
use crate::cpu::step::{Step, Unknown};
use crate::cpu::translate::{Lowering, NotModelled};

/// The value of the `conf` register.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Configuration(pub(in crate::cpu) u32);

impl Configuration {
    fn bit(self, index: u32) -> bool {
        self.0 >> index & 1 == 1
    }

    /// The accumulator's lanes, the inputs' widths and the shape.
    pub(in crate::cpu) fn mode(self) -> u8 {
        self.0 as u8 & !1
    }

    pub(in crate::cpu) fn clears_first(self) -> bool {
        self.bit(0)
    }

    pub(in crate::cpu) fn b_is_signed(self) -> bool {
        self.bit(8)
    }

    pub(in crate::cpu) fn a_is_signed(self) -> bool {
        self.bit(9)
    }

    /// Whether it shifts or negates any term.
    #[cfg(target_arch = "x86_64")]
    pub(in crate::cpu) fn changes_terms(self) -> bool {
        self.0 >> 10 & 15 != 0
    }

    pub(in crate::cpu) fn shifts_first(self) -> bool {
        self.bit(10)
    }

    pub(in crate::cpu) fn unknown(self) -> Unknown {
        Unknown { what: &"the multiplier configuration", value: self.0.into() }
    }
}

/// The factor, 1, 0 or -1, of each term of the result.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Terms {
    pub(in crate::cpu) first: i8,
    pub(in crate::cpu) second: i8,
    pub(in crate::cpu) product: i8,
}

impl Terms {
    /// The mnemonic's factors, which are the step's parameter, as the configuration changes them.
    #[inline(always)]
    pub(in crate::cpu) fn of(step: &Step, configuration: Configuration) -> Self {
        let [first, second, product, _] = step.parameter.to_le_bytes().map(|byte| byte as i8);
        let negated = |factor: i8, bit| if configuration.bit(bit) { -factor } else { factor };
        Self {
            first: if configuration.clears_first() { 0 } else { negated(first, 12) },
            second: negated(second, 13),
            product: negated(product, 11),
        }
    }
}

/// The factors of the first accumulator, the second and the product that a mnemonic asks for.
pub(in crate::cpu) fn factors(op: &Lowering, name: &str) -> Result<[i8; 3], NotModelled> {
    Ok(match name {
        // Nothing public describes the sparse forms.
        _ if op.text("b").starts_with('q') => return Err(NotModelled),
        "vmul" => [0, 0, 1],
        "vnegmul" => [0, 0, -1],
        "vmac" => [1, 0, 1],
        "vmsc" => [1, 0, -1],
        "vnegmac" => [-1, 0, -1],
        "vnegmsc" => [-1, 0, 1],
        "vaddmac" => [1, 1, 1],
        "vaddmsc" => [1, 1, -1],
        "vsubmac" => [1, -1, 1],
        "vsubmsc" => [1, -1, -1],
        "vadd" => [1, 1, 0],
        "vsub" => [1, -1, 0],
        "vnegadd" => [-1, -1, 0],
        "vnegsub" => [-1, 1, 0],
        "vneg" => [-1, 0, 0],
        _ => return Err(NotModelled),
    })
}

/// The step's parameter: the factors, and whether `a` and `b` have 128 bytes and not 64.
pub(in crate::cpu) fn parameter(factors: [i8; 3], [a_is_wide, b_is_wide]: [bool; 2]) -> u32 {
    let [first, second, product] = factors.map(|factor| factor as u8);
    u32::from_le_bytes([first, second, product, u8::from(a_is_wide) | u8::from(b_is_wide) << 1])
}

pub(super) fn lower(op: &mut Lowering, name: &str, is_float: bool) -> Result<(), NotModelled> {
    let factors = factors(op, name)?;
    let compute = if is_float { float::fastest(factors) } else { fastest(factors) };
    let inputs = ["a", "b", "c", "e", "f"].map(|name| op.input(name));
    op.act(compute, parameter(factors, [false; 2]), &inputs, &[op.output("d")]);
    Ok(())
}

/// The routine `$multiply::<ADD, NEGATE>`, if the host has AVX2 and the factors are those of `vmul`,
/// `vmac` or `vmsc`.
macro_rules! by_factors {
    ($factors:expr, $($multiply:ident)::+) => {{
        use $crate::cpu::host::with_avx2;
        match $factors {
            [0, 0, 1] => with_avx2!(|file, step| $($multiply)::+::<false, false>(file, step)),
            [1, 0, 1] => with_avx2!(|file, step| $($multiply)::+::<true, false>(file, step)),
            [1, 0, -1] => with_avx2!(|file, step| $($multiply)::+::<true, true>(file, step)),
            _ => None,
        }
    }};
}
pub(in crate::cpu) use by_factors;

/// The best version that this host has for an operation with these factors.
pub(in crate::cpu) fn fastest(factors: [i8; 3]) -> Routine {
    let version = by_factors!(factors, super::avx2::multiply);
    let version = version.or(with_avx2!(|file, step| super::avx2::rare_modes(file, step)));
    version.unwrap_or(routine!(multiply_accumulate))
}

/// From `a`, `b`, the configuration and two accumulators.
#[inline(always)]
pub(in crate::cpu) fn multiply_accumulate(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let terms = Terms::of(step, configuration);
    let mode = configuration.mode();
    if terms.product != 0 && matches!(mode, 0x28 | 0x48 | 0x68 | 0x5A | 0x7A | 0x9A | 0x22) {
        file.guess(Guess::ProductLayout, step.pc);
    }
    let factors = Factors { file, step, configuration };
    match (mode >> 1 & 3, terms.product) {
        (0, 0) => accumulate(file, step, configuration, [0i32; 32]),
        (1, 0) => accumulate(file, step, configuration, [0i64; 16]),
        (0, _) => {
            let products = factors.narrow_products().ok_or(configuration.unknown())?;
            if mode == 0 {
                file.guess(Guess::NibbleOrder, step.pc);
            }
            accumulate(file, step, configuration, products);
        }
        (1, _) => {
            let products = factors.wide_products().ok_or(configuration.unknown())?;
            accumulate(file, step, configuration, products);
        }
        _ => return Err(configuration.unknown()),
    }
    Ok(())
}

#[inline(always)]
pub(in crate::cpu) fn accumulate<S: Sum, const N: usize>(
    file: &mut File,
    step: &Step,
    configuration: Configuration,
    products: [S; N],
) {
    let terms = Terms::of(step, configuration);
    let mut sums =
        if terms.product < 0 { map(&products, |p| S::default().minus(p)) } else { products };
    let mut first: [S; N] = file.input(step, 3);
    if configuration.shifts_first() {
        first = map(&first, |lane| lane.shift_left(16));
    }
    for (factor, term) in [(terms.first, first), (terms.second, file.input(step, 4))] {
        match factor {
            0 => {}
            1 => (0..N).for_each(|lane| sums[lane] = sums[lane].plus(term[lane])),
            _ => (0..N).for_each(|lane| sums[lane] = sums[lane].minus(term[lane])),
        }
    }
    file.output(step, 0, sums);
}

/// The two vectors to multiply.
pub(in crate::cpu) struct Factors<'a> {
    pub(in crate::cpu) file: &'a File,
    pub(in crate::cpu) step: &'a Step,
    pub(in crate::cpu) configuration: Configuration,
}

impl Factors<'_> {
    /// Whether an input has 128 bytes.
    #[inline(always)]
    pub(in crate::cpu) fn is_wide(&self, input: usize) -> bool {
        self.step.parameter >> (24 + input) & 1 == 1
    }

    /// The first `N` lanes of an input, and zeros past its end.
    #[inline(always)]
    pub(in crate::cpu) fn lanes<T: Copy + FromBytes, const N: usize>(
        &self,
        input: usize,
    ) -> [T; N] {
        let mut lanes: [T; N] = self.file.input(self.step, input);
        if size_of::<[T; N]>() > 64 && !self.is_wide(input) {
            lanes[64 / size_of::<T>()..].fill(T::new_zeroed());
        }
        lanes
    }

    /// The first `N` lanes of `a`.
    #[inline(always)]
    pub(in crate::cpu) fn a<T: LaneValue, const N: usize>(&self) -> [i32; N] {
        extend::<T, N>(self.lanes(0), self.configuration.a_is_signed())
    }

    #[inline(always)]
    pub(in crate::cpu) fn b<T: LaneValue, const N: usize>(&self) -> [i32; N] {
        extend::<T, N>(self.lanes(1), self.configuration.b_is_signed())
    }

    #[inline(always)]
    fn narrow_products(&self) -> Option<[i32; 32]> {
        Some(match self.configuration.mode() {
            0x00 => {
                let packed: [i8; 64] = self.file.input(self.step, 1);
                let b = extend(nibbles::<128>(&packed, self.configuration.b_is_signed()), true);
                matrix::<_, _, 16, 8>(&self.a::<i8, 64>(), &b)
            }
            0x08 => matrix::<_, _, 8, 8>(&self.a::<i8, 32>(), &self.b::<i8, 64>()),
            0x28 => elementwise::<_, _, 2>(&self.a::<i8, 64>(), &self.b::<i8, 64>()),
            0x48 => convolve::<_, _, 8, 4>(&self.a::<i8, 64>(), &self.b::<i8, 32>()),
            0x68 => convolve::<_, _, 4, 8>(&self.a::<i8, 64>(), &self.b::<i8, 32>()),
            0x88 => convolve::<_, _, 1, 8>(&self.a::<i8, 40>(), &self.b::<i8, 8>()),
            0x10 => matrix::<_, _, 4, 8>(&self.a::<i16, 16>(), &self.b::<i8, 32>()),
            0x18 => matrix::<_, _, 2, 8>(&self.a::<i16, 8>(), &self.b::<i16, 16>()),
            0x38 => elementwise::<_, _, 1>(&self.a::<i16, 32>(), &self.b::<i16, 32>()),
            _ => return None,
        })
    }

    #[inline(always)]
    fn wide_products(&self) -> Option<[i64; 16]> {
        let negated = (self.configuration.0 >> 16) as u8;
        Some(match self.configuration.mode() {
            0x12 => matrix::<_, _, 8, 8>(&self.a::<i16, 16>(), &self.b::<i8, 64>()),
            0x32 => matrix::<_, _, 8, 4>(&self.a::<i16, 32>(), &self.b::<i8, 32>()),
            0x1A => matrix::<_, _, 4, 8>(&self.a::<i16, 8>(), &self.b::<i16, 32>()),
            0x3A => matrix::<_, _, 4, 4>(&self.a::<i16, 16>(), &self.b::<i16, 16>()),
            0x5A => elementwise::<_, _, 2>(&self.a::<i16, 32>(), &self.b::<i16, 32>()),
            0x7A => convolve::<_, _, 1, 4>(&self.a::<i16, 20>(), &self.b::<i16, 4>()),
            0x02 => matrix::<_, _, 2, 4>(&self.words::<8>(), &self.b::<i16, 8>()),
            0x9A => {
                complex::<2>(&self.a::<i16, 32>().map(i64::from), &self.b::<i16, 32>(), negated)
            }
            0x22 => complex::<1>(&self.words::<16>(), &self.b::<i16, 16>(), negated),
            _ => return None,
        })
    }

    /// The first `N` 32-bit lanes of `a`, which need 33 bits to hold either sign.
    #[inline(always)]
    pub(in crate::cpu) fn words<const N: usize>(&self) -> [i64; N] {
        self.file
            .input::<[i32; N]>(self.step, 0)
            .map(|lane| lane.widen(self.configuration.a_is_signed()))
    }
}
