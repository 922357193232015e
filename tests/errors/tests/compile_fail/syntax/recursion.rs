use tilewright::prelude::*;

#[kernel]
mod powers {
    fn power(x: Tile<f32>, n: u32) -> Tile<f32> {
        if n == 0 { x } else { x * power(x, n - 1) }
    }

    #[kernel]
    pub fn cube(x: &mut Tensor<f32, N>) {
        for n in blocks(tiles(N)) {
            x.store(n, power(x.load(n), 2));
        }
    }
}

fn main() {}
