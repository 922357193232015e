use tilewright::prelude::*;

#[kernel]
#[schedule(target = trainium, tile(m = 4, n = 65536))]
fn double(x: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        x.store((m, n), x.load((m, n)) * 2.0);
    }
}

fn main() {}
