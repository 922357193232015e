use tilewright::prelude::*;

#[kernel]
fn maybe_copy(flag: bool, x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let tile = if flag { x.load((m, n)) } else { full(m, 0.0) };
        y.store((m, n), tile);
    }
}

fn main() {}
