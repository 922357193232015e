use tilewright::prelude::*;

#[kernel]
fn transpose(x: &mut Tensor<f32, N, N>) {
    for (m, n) in blocks((tiles(N), tiles(N))) {
        x.store((m, n), x.load((n, m)));
    }
}

fn main() {}
