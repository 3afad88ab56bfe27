//! Ready-made operations, against plain loops.

use aie_runtime::Device;
use aie_runtime::graph::Code;
use aie_runtime::kernel::library;
use aie_runtime::ops::{self, Factor, Product};
use aie_runtime::program::bf16;

use crate::{LONG, assert_says, generations, open};

/// Numbers from -8 to 7, whose sums are exact in every type.
fn small(seed: u64, len: usize) -> Vec<i8> {
    aie_tests::words(seed, len).into_iter().map(|word| word as i8 >> 4).collect()
}

fn product(a: &[i8], b: &[i8], inner: usize) -> Vec<i32> {
    let columns = b.len() / inner;
    let sum = |row: &[i8], column: usize| {
        row.iter()
            .zip(b[column..].iter().step_by(columns))
            .map(|(&a, &b)| i32::from(a) * i32::from(b))
            .sum()
    };
    a.chunks(inner).flat_map(|row| (0..columns).map(move |column| sum(row, column))).collect()
}

fn multiplies<T: Factor>(
    device: &Device,
    sizes @ [rows, inner, columns]: [usize; 3],
    from: fn(i8) -> T,
    to: fn(T::Sum) -> i32,
) {
    let (a, b) = (small(1, rows * inner), small(2, inner * columns));
    let buffer = |values: &[i8]| {
        device.pool().copy_from(&Vec::from_iter(values.iter().map(|&it| from(it)))).unwrap()
    };
    let c = ops::matmul(&buffer(&a), &buffer(&b), sizes).unwrap().to_vec().unwrap();
    assert!(
        Vec::from_iter(c.into_iter().map(to)) == product(&a, &b, inner),
        "{sizes:?} on {device:?}"
    );
}

#[test]
fn a_product_of_any_size_is_one_call() {
    for device in generations() {
        multiplies::<i16>(&device, [19, 37, 21], i16::from, |sum| sum);
        multiplies::<i8>(&device, [1, 70, 3], |it| it, |sum| sum);
        multiplies::<bf16>(&device, [16, 9, 17], |it| bf16::from_f32(it.into()), |sum| sum as i32);
    }
    // Its tiles are wider than the blocks that would otherwise do.
    let from = |it: i8| bf16::from_f32(it.into());
    multiplies::<bf16>(&open("virtual:npu2"), [20, 16, 70], from, |sum| sum as i32);
}

#[test]
fn one_design_on_all_cores_multiplies_matrices_of_many_sizes() {
    for (name, cores) in [("virtual:npu1", 16), ("virtual:npu2", 32)] {
        let device = open(name);
        let (chip, pool) = (device.info().chip, device.pool());
        let plan = Product::<i8>::new(chip, [64, 80, 128]).unwrap();
        let program = plan.graph().build(chip).unwrap();
        let design = device.load(&program).unwrap();
        assert_eq!(design.cores().unwrap().len(), cores);
        for [rows, columns] in [[64, 128], [130, 5], [3, 257]] {
            let (a, b) = (small(3, rows * 80), small(4, 80 * columns));
            let c = plan.run(&design, &pool.copy_from(&a).unwrap(), &pool.copy_from(&b).unwrap());
            assert!(c.unwrap().to_vec().unwrap() == product(&a, &b, 80), "{rows} x {columns}");
        }

        let (a, b) = (small(5, 64 * 80), small(6, 80 * 128));
        let ([x, y], c) =
            ([&a, &b].map(|it| pool.copy_from(it).unwrap()), pool.alloc::<i32>(64 * 128).unwrap());
        let stream = plan.instructions(&program, 64, 128).unwrap();
        let job = design.launch(&stream, &[x.as_input(), y.as_input(), c.as_output()]);
        job.unwrap().wait(LONG).unwrap();
        assert!(product(&a, &b, 80) == c.to_vec().unwrap());
        assert_says(plan.instructions(&program, 65, 128).unwrap_err(), &["[65, 80, 128]"]);
    }
}

#[test]
fn maps_and_reductions_take_any_length() {
    for device in generations() {
        for len in [3, 9 * ops::OBJECT + 5] {
            let [a, b] = [5, 6].map(|seed| {
                Vec::from_iter(small(seed, len).into_iter().map(|it| i32::from(it) - 9))
            });
            let [x, y] = [&a, &b].map(|values| device.pool().copy_from(values).unwrap());
            let sums =
                ops::map::<i32, i32>(&Code::kernel::<library::add<i32>>(), &[&x, &y]).unwrap();
            assert!(sums.to_vec().unwrap() == Vec::from_iter(a.iter().zip(&b).map(|(a, b)| a + b)));
            let greatest =
                ops::reduce(&Code::kernel::<library::greatest<i32>>(), &x, i32::MIN, i32::max);
            assert_eq!(greatest.unwrap(), *a.iter().max().unwrap());
        }
    }
}

#[test]
fn an_image_of_any_size_is_filtered() {
    let weights = [[1, 2, 3], [-1, 4, 0], [2, -3, 1]];
    let sizes = [[3, 2400], [21, 64], [37, 40], [1, 32], [5, 7]];
    for (device, [height, width]) in generations().iter().cycle().zip(sizes) {
        let image = Vec::from_iter(small(7, height * width).into_iter().map(|it| (it + 8) as u8));
        let pixel = |row: usize, column: usize| match row < height && column < width {
            true => i32::from(image[row * width + column]),
            false => 0,
        };
        let filtered = |n: usize| {
            let term = |k: usize| {
                let (row, column) =
                    ((n / width + k / 3).wrapping_sub(1), (n % width + k % 3).wrapping_sub(1));
                i32::from(weights[k / 3][k % 3]) * pixel(row, column)
            };
            (0..9).map(term).sum::<i32>().clamp(0, 255) as u8
        };
        let result = ops::convolve(&device.pool().copy_from(&image).unwrap(), width, &weights, 0);
        assert!(
            result.unwrap().to_vec().unwrap() == Vec::from_iter((0..image.len()).map(filtered))
        );
    }
}

#[test]
fn sizes_that_disagree_are_refused() {
    let device = Device::open("virtual:npu1").unwrap();
    let [six, four] = [6, 4].map(|len| device.pool().alloc::<i16>(len).unwrap());
    assert_says(
        ops::matmul(&six, &four, [2, 3, 2]).unwrap_err(),
        &["`b` has 4 elements, not 3 x 2"],
    );
    assert_says(
        ops::map::<i16, i16>(&Code::assembly(""), &[&six, &four]).unwrap_err(),
        &["[6, 4]"],
    );
    let image = device.pool().alloc::<u8>(10).unwrap();
    assert_says(ops::convolve(&image, 0, &[[1]], 0).unwrap_err(), &["rows of 0"]);
}

#[test]
fn another_products_design_is_refused() {
    let device = open("virtual:npu1");
    let chip = device.info().chip;
    let [small, large] = [64, 128].map(|side| Product::<i8>::new(chip, [side; 3]).unwrap());
    let design = device.load(&small.graph().build(chip).unwrap()).unwrap();
    let ones = device.pool().copy_from(&[1; 128 * 128]).unwrap();
    assert_says(large.run(&design, &ones, &ones).unwrap_err(), &["not built from"]);
}

#[test]
fn a_slice_may_start_anywhere() {
    let device = open("virtual:vck5000");
    let x = device.pool().copy_from(&Vec::from_iter(-1000..1000)).unwrap();
    let relu = Code::kernel::<library::relu<i32>>();
    let y = ops::map::<i32, i32>(&relu, &[&x.slice(1..).unwrap()]).unwrap();
    assert_eq!(y.to_vec().unwrap(), Vec::from_iter((-999..1000).map(|n| n.max(0))));

    let values = small(1, 1 + 16 * 16);
    let matrix = device.pool().copy_from(&values).unwrap().slice(1..).unwrap();
    let square = ops::matmul(&matrix, &matrix, [16; 3]).unwrap();
    assert_eq!(square.to_vec().unwrap(), product(&values[1..], &values[1..], 16));
}

#[test]
fn an_aie1_core_holds_a_filter_of_seven_rows() {
    let image = open("virtual:vck5000").pool().copy_from(&[1; 96 * 7]).unwrap();
    let sums = ops::convolve(&image, 96, &[[1; 7]; 7], 0).unwrap().to_vec().unwrap();
    assert_eq!([sums[0], sums[3 * 96 + 64], sums[3 * 96 + 95]], [16, 49, 28]);
}
