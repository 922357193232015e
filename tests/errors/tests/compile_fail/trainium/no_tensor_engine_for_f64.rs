use tilewright::prelude::*;

#[kernel]
#[schedule(target = trainium, tensor_cores)]
fn matmul(a: &Tensor<f64, M, K>, b: &Tensor<f64, K, N>, c: &mut Tensor<f64, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let mut acc = full((m, n), 0.0f64);
        for k in tiles(K) {
            acc += a.load((m, k)).dot(b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}

fn main() {}
