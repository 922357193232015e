use tilewright::prelude::*;

#[kernel]
#[schedule(target = cpu, tile(m = 128, n = 256), register_tile(m = 64, n = 128))]
fn matmul(a: &Tensor<f16, M, K>, b: &Tensor<f16, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let mut acc = full((m, n), 0.0f32);
        for k in tiles(K) {
            acc += a.load((m, k)).dot(b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}

fn main() {}
