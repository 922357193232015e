use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_80, tile(m = 128, n = 128, k = 128), stage(a, b),
           pipeline(k, stages = 4))]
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
