use aie_kernel::kernel;

trait Own {
    fn fill(&mut self, _: i32) {}

    fn abs(&self) -> i32 {
        7
    }
}

impl Own for [i32; 4] {}
impl Own for i32 {}

#[kernel]
fn misleading(x: &[i32; 4], y: &mut [i32; 4]) {
    y.fill(x.iter().map(|x| x.abs()).sum());
}

fn main() {}
