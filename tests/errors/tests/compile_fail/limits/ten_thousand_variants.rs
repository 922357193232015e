use tilewright::prelude::*;

#[kernel(specialize(
    A = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
    B = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
    C = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
    D = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
))]
fn corner(x: &mut Tensor<f32, A, B, C, D>) {
    for _ in blocks(0..1) {
        x.store((0, 0, 0, 0), 1.0);
    }
}

fn main() {}
