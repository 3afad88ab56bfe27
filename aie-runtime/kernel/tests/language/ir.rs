use aie_kernel::ir::*;

/// Multiplies two tiles of 2 x 2 into a total, `rounds` times, and stores it narrowed.
fn tiles(rounds: i128, multiple: u32) -> Function {
    let mut b = Builder::new("tiles");
    let input = b.buffer("x", Element::I8, 8, Storage::Input);
    let output = b.buffer("y", Element::I8, 4, Storage::Output);
    let [zero, one, four, count] = [0, 1, 4, rounds].map(|n| b.integer(Type::U32, n));
    let wide = Type::vector(Element::I32, 4);
    let start = b.integer(wide, 0);
    let total = b.counted(count, &[start], |builder, _, total| {
        let [a, b] =
            [zero, four].map(|index| builder.load(Access { buffer: input, index, multiple }, 4));
        let (shape, accumulator) = (Shape::Matrix { m: 2, k: 2, n: 2 }, Some(total[0]));
        vec![builder.op(wide, Op::Product(Product { shape, accumulator, a, b, subtract: false }))]
    });
    let narrow = Op::Narrow { vector: total[0], shift: one, rounding: Rounding::HalfUp };
    let narrow = b.op(wide.with_element(Element::I8), narrow);
    b.store(Access { buffer: output, index: zero, multiple }, narrow);
    b.finish().unwrap()
}

#[test]
fn the_interpreter_gives_answers_worked_by_hand() {
    for (rounds, expected) in [(0, [0; 4]), (1, [10, 11, -6, -7]), (13, [124, 127, -84, -91])] {
        let mut memory = [vec![1, 2, 3, -4i8 as u8, 5, 6, 7, 8], vec![9; 4]];
        interpret(&tiles(rounds, 4), &mut memory).unwrap();
        assert_eq!(memory[1], expected.map(|n: i8| n as u8));
    }
}

#[test]
fn a_broken_promise_or_rule_is_reported() {
    let stop = interpret(&tiles(1, 8), &mut [vec![0; 8], vec![0; 4]]).unwrap_err();
    assert!(stop.to_string().contains("i8x4 at 4 of `x`"), "{stop}");

    let mut b = Builder::new("escapes");
    let count = b.integer(Type::U32, 2);
    let mut inner = count;
    b.counted(count, &[], |_, index, _| {
        inner = index;
        Vec::new()
    });
    b.binary(Binary::Add, inner, count);
    assert!(b.finish().unwrap_err().reason.contains("Add v1, v0"));
}
