use aie_kernel::kernel;

fn plain(x: i32) -> i32 {
    x
}

#[kernel]
fn forgetful(x: &[i32], y: &mut [i32]) {
    y[0] = plain(x[0]);
}

#[kernel]
fn double(x: &[i32], y: &mut [i32]) {
    y[0] = (x[0] as f64).sqrt() as i32;
}

fn main() {}
