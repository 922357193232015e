use tilewright::prelude::*;

#[kernel]
fn look_up(ids: &Tensor<i32, N>, table: &Tensor<f32, V>, y: &mut Tensor<f32, N>) {
    for i in blocks(0..N) {
        let id = ids.load(i).scalar();
        y.store(i, table.load(id));
    }
}

fn main() {}
