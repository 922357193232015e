use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_90, stage(x), tma(x))]
fn gather(x: &Tensor<f32, V, N>, at: &Tensor<i32, M>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        y.store((m, n), x.load_or((at.load(m), n), 0.0));
    }
}

fn main() {}
