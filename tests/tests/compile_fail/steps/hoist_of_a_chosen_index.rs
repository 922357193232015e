use tilewright::prelude::*;

#[kernel]
#[schedule(hoist(w))]
fn rows(w: &Tensor<f32, M>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            let row = if M > 4 { 4 } else { 0 };
            y.store((m, n), w.load_or(m + row, 0.0));
        }
    }
}

fn main() {}
