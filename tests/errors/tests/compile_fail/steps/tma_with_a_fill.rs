use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_90, stage(x), tma(x))]
fn widen(x: &Tensor<f32, V>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load_or(n, 1.0));
    }
}

fn main() {}
