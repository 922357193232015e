use tilewright::prelude::*;

#[kernel]
mod doubling {
    fn f0(x: f32) -> f32 { x + x }
    fn f1(x: f32) -> f32 { f0(f0(f0(f0(x)))) }
    fn f2(x: f32) -> f32 { f1(f1(f1(f1(x)))) }
    fn f3(x: f32) -> f32 { f2(f2(f2(f2(x)))) }
    fn f4(x: f32) -> f32 { f3(f3(f3(f3(x)))) }
    fn f5(x: f32) -> f32 { f4(f4(f4(f4(x)))) }
    fn f6(x: f32) -> f32 { f5(f5(f5(f5(x)))) }
    fn f7(x: f32) -> f32 { f6(f6(f6(f6(x)))) }
    fn f8(x: f32) -> f32 { f7(f7(f7(f7(x)))) }
    fn f9(x: f32) -> f32 { f8(f8(f8(f8(x)))) }
    fn f10(x: f32) -> f32 { f9(f9(f9(f9(x)))) }
    fn f11(x: f32) -> f32 { f10(f10(f10(f10(x)))) }
    fn f12(x: f32) -> f32 { f11(f11(f11(f11(x)))) }

    #[kernel]
    pub fn fill(y: &mut Tensor<f32, N>) {
        for n in blocks(tiles(N)) {
            y.store(n, f12(1.0));
        }
    }
}

fn main() {}
