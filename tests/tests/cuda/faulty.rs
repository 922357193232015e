//! A kernel that reads out of bounds. None that compiles does, so this edits the IR.

use tilewright::__private::{Argument, Program};
use tilewright::ndarray::Array1;
use tilewright::{Cuda, Error};
use tilewright_ir::{Literal, Op};

const SOURCE: &str = "fn shift(x: &Tensor<f32, { N + 1 }>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        let tile = x.load(n + 1);
        y.store(n, tile);
    }
}";

/// Where the stray load is.
pub const LOCATION: &str = "src/shift.rs:3";

/// Runs it into `y`. The GPU must be emulated, or the test driver's.
pub fn read_past_the_end(gpu: &Cuda, y: &mut Array1<f32>) -> Result<(), Error> {
    let parsed = tilewright_syntax::parse(Default::default(), SOURCE.parse().unwrap()).unwrap();
    let mut definition = parsed.kernels()[0].definition.clone();
    definition.file = "src/shift.rs".to_owned();
    let kernel = &mut definition.variants[0].kernel;
    let is_one = |op: &Op| *op == Op::Const(Literal::Int(1));
    let (one, _) = kernel.nodes.iter().find(|(_, node)| is_one(&node.op)).unwrap();
    kernel.nodes[one].op = Op::Const(Literal::Int(2));
    // SAFETY: the proofs no longer hold, but the kernel touches only the emulator's checked memory.
    let program = unsafe { Program::new(definition.to_bytes().leak(), &[], &[]) };
    let x = Array1::<f32>::ones(y.len() + 1);
    Box::leak(Box::new(program)).launch(gpu, &[], &mut [Argument::input(&x), Argument::output(y)])
}
