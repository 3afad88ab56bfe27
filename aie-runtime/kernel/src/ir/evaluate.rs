//! The result of one operation.

use super::{Binary, Op, Product, Type, Value, lane};

/// The lanes of a well-formed `op` of type `ty`, given the type and lanes of each operand. There
/// are none for a load, if an operand is not known, or if a promise is broken.
pub fn evaluate<'a>(
    op: &Op,
    ty: Type,
    operand: impl Fn(Value) -> Option<(Type, &'a [u64])>,
) -> Option<Vec<u64>> {
    let (element, lanes) = (ty.element, 0..ty.lanes as usize);
    let bits = |value| operand(value).map(|(_, bits)| bits);
    let scalar = |value| bits(value).map(|bits| bits[0]);
    Some(match *op {
        Op::Constant(ref bits) => bits.clone(),
        Op::Load(_) => return None,
        Op::Unary(op, a) => bits(a)?.iter().map(|&a| lane::unary(op, element, a)).collect(),
        Op::Binary(op, a, b) => {
            let (a, b) = (bits(a)?, bits(b)?);
            let step = usize::from(!matches!(op, Binary::Shl | Binary::Shr));
            lane::is_defined(op, element, b[0]).then_some(())?;
            lanes.map(|i| lane::binary(op, element, a[i], b[i * step])).collect()
        }
        Op::Compare(comparison, a, b) => {
            let ((from, a), b) = (operand(a)?, bits(b)?);
            lanes.map(|i| lane::compare(comparison, from.element, a[i], b[i]).into()).collect()
        }
        Op::Select { condition, then, otherwise } => {
            let (condition, then, otherwise) = (bits(condition)?, bits(then)?, bits(otherwise)?);
            let chosen = |i| if condition[i % condition.len()] == 1 { then } else { otherwise };
            lanes.map(|i: usize| chosen(i)[i]).collect()
        }
        Op::Convert(a) => {
            let (from, a) = operand(a)?;
            a.iter().map(|&a| lane::convert(from.element, element, a)).collect()
        }
        Op::Bitcast(a) => {
            let (from, a) = operand(a)?;
            lane::from_bytes(element, &lane::to_bytes(from.element, a))
        }
        Op::Splat(a) => vec![scalar(a)?; lanes.len()],
        Op::Extract { vector, lane } => vec![*bits(vector)?.get(scalar(lane)? as usize)?],
        Op::Insert { vector, lane, scalar: new } => {
            let mut vector = bits(vector)?.to_vec();
            *vector.get_mut(scalar(lane)? as usize)? = scalar(new)?;
            vector
        }
        Op::Concat(a, b) => [bits(a)?, bits(b)?].concat(),
        Op::Slice { vector, start } => bits(vector)?[start as usize..][lanes].to_vec(),
        Op::Transpose { vector, rows, columns, group } => {
            let (vector, [rows, columns, group]) =
                (bits(vector)?, [rows, columns, group].map(|n| n as usize));
            lanes.map(|i| vector[lane::transposed(i, rows, columns, group)]).collect()
        }
        Op::Product(Product { shape, accumulator, a, b, subtract }) => {
            let ((left, a), (right, b)) = (operand(a)?, operand(b)?);
            let start = accumulator.map_or(Some(&[][..]), bits)?;
            let types = [element, left.element, right.element];
            let sum = |i| {
                let terms = shape.terms(i).map(|(x, y)| (a[x], b[y]));
                lane::sum_of_products(types, start.get(i).map_or(0, |&s| s), terms, subtract)
            };
            lanes.map(sum).collect()
        }
        Op::Narrow { vector, shift, rounding } => {
            let ((from, a), shift) = (operand(vector)?, scalar(shift).filter(|&n| n < 32)? as u32);
            a.iter().map(|&a| lane::narrow(from.element, element, a, shift, rounding)).collect()
        }
    })
}
