use tilewright::prelude::*;

#[kernel]
fn square(a: &Tensor<f32, N, N>, c: &mut Tensor<f32, N, N>) {
    for (m, n) in blocks((tiles(N), tiles(N))) {
        let mut acc = full((m, n), 0.0f32);
        for k in tiles(N) {
            acc += a.load((m, k)).dot(a.load((m, n)), k);
        }
        c.store((m, n), acc);
    }
}

fn main() {}
