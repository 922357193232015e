use tilewright::prelude::*;

#[kernel]
#[schedule(target = cpu, unroll(k))]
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
