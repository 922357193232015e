use tilewright::prelude::*;

#[kernel]
#[schedule(hoist(w))]
fn rows(w: &Tensor<f32, M>, shifts: &Tensor<i64, M>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            let row = if M > 4 { shifts.load(4).scalar() } else { 0 };
            y.store((m, n), w.load_or(m + row, 0.0));
        }
    }
}

fn main() {}
