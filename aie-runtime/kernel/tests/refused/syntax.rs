use aie_kernel::kernel;

struct Point {
    x: i32,
}

#[kernel]
fn lacking(x: &[i32], y: &mut [i32]) {
    let scratch = vec![0; 4];
    y[0] = x.get(1).copied().unwrap_or(scratch[0]);
    y[1] = Point { x: 1 }.x;
    y[2] = x.iter().take_while(|&&x| x > 0).sum();
    y[3] = (x[0] as f32).sin() as i32;
}

#[kernel]
fn signature<F: Fn(i32) -> i32>(f: F, #[state] total: &i32) -> i32 {
    f(*total)
}

#[kernel]
fn misleading(x: &[i32], y: &mut [i32]) {
    let mut items = x.iter();
    y[0] = items.any(|&x| x == 0) as i32;
    (.., y[1]) = (1, 2, 3);
}

fn main() {}
