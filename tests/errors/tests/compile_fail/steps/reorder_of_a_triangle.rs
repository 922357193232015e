use tilewright::prelude::*;

#[kernel]
#[schedule(target = cpu, reorder(j, i))]
fn lower_triangle(y: &mut Tensor<f32, N, N>) {
    for i in blocks(0..N) {
        for j in 0..i {
            y.store((i, j), 1.0);
        }
    }
}

fn main() {}
