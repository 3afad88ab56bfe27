//! Telling the functions that the compiler knows from a user's own of the same name.

use std::rc::Rc;

use super::item::{Item, UNIT};
use super::sequence::Sequence;
use super::{Flow, Lowering};
use crate::ir::{Element, Type};

// The methods that each kind of value really has. Any other is from a trait of the user's.
const ANY: &str = "as ! - from from_bits from_f32 into splat min max clamp";
const INTEGER: &str = "abs_diff count_ones isqrt leading_zeros pow rem_euclid reverse_bits \
    rotate_left rotate_right saturating_add saturating_sub trailing_zeros wrapping_add \
    wrapping_mul wrapping_neg wrapping_shl wrapping_shr wrapping_sub";
const SIGNED: &str = "abs cast_unsigned signum unsigned_abs wrapping_abs";
const UNSIGNED: &str = "cast_signed div_ceil is_multiple_of is_power_of_two next_multiple_of";
const F32: &str =
    "abs ceil exp floor ln mul_add powi recip round round_ties_even sqrt tanh to_bits trunc";
const BF16: &str = "to_bits to_f32";
const MASK: &str = "all any select";
const VECTOR: &str = "abs bitcast cast concat deinterleave interleave mac mac_matrix mac_sliding \
    msc part reduce_max reduce_min reduce_sum reversed simd_eq simd_ge simd_gt simd_le simd_lt \
    simd_ne slide to_array transpose widening_mul";
const INTEGER_VECTOR: &str =
    "saturating_add saturating_sub shift_round_even_saturate shift_round_saturate shift_saturate";
const FLOAT_VECTOR: &str = "exp ln recip rsqrt sqrt tanh";

/// Whether a function, as `type_name` spells it, is of Rust's own crates, of `half` or of this one.
fn is_standard(function: &str) -> bool {
    let owner = match function.strip_prefix('<').and_then(|rest| rest.split(">::").next()) {
        Some(qualified) => qualified.split_once(" as ").map_or(qualified, |(_, bound)| bound),
        None => function,
    };
    let home = owner.split_once("::").map(|(home, _)| home);
    home.is_none_or(|home| ["core", "std", "half", "aie_kernel"].contains(&home))
}

impl Lowering {
    pub(super) fn ensure_standard(&self, function: &str) -> Flow<Item> {
        if is_standard(function) {
            return Ok(UNIT);
        }
        self.fail(format!(
            "a kernel cannot call `{function}`; write a free `#[kernel]` function, and call it by \
             its name alone"
        ))
    }

    pub(super) fn ensure_method(&self, name: &str, receiver: Type) -> Flow<()> {
        let lists: &[_] = match (receiver.element, receiver.is_scalar()) {
            (Element::Bool, true) => &[],
            (Element::Bool, false) => &[MASK],
            (Element::F32, true) => &[F32],
            (Element::Bf16, true) => &[BF16],
            (Element::F32 | Element::Bf16, false) => &[VECTOR, FLOAT_VECTOR],
            (_, false) => &[VECTOR, INTEGER_VECTOR],
            (element, true) if element.is_signed() => &[INTEGER, SIGNED],
            (_, true) => &[INTEGER, UNSIGNED],
        };
        let mut names = lists.iter().chain([&ANY]).flat_map(|list| list.split(' '));
        // The built-in functions take a scalar for a vector of one lane.
        let is_known = self.frames[self.frame].is_builtin || names.any(|other| other == name);
        if is_known { Ok(()) } else { self.unknown_method(name) }
    }

    /// The receiver of a method that only iterators have.
    pub(super) fn iterator(&mut self, name: &str, receiver: Item) -> Flow<Rc<Sequence>> {
        match receiver {
            Item::Sequence(_) | Item::Range { .. } => self.sequence(receiver),
            _ => self.unknown_method(name),
        }
    }
}
