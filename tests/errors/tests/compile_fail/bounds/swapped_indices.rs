use tilewright::prelude::*;

#[kernel]
fn transpose(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        y.store((m, n), x.load((n, m)));
    }
}

// The calls of a refused kernel add no errors of their own.
fn main() -> Result<(), Error> {
    let x = tilewright::ndarray::Array2::<f32>::zeros((2, 3));
    let mut y = x.clone();
    transpose::reference(&x, &mut y)?;
    transpose(&Cpu::new(), &x, &mut y)
}
