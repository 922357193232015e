use tilewright::prelude::*;

#[kernel]
fn look_up(ids: &Tensor<i32, N>, table: &Tensor<f32, V>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, table.load(ids.load(n)));
    }
}

fn main() {}
