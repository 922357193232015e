use tilewright::prelude::*;

/// The depthwise convolution that Autocomp tuned for Trainium: width 3, with one zero of padding.
/// The schedule is its starting point, which computes one output column with each instruction.
#[kernel]
#[schedule(target = trainium, tile(c = 128, l = 1))]
pub fn conv1d(x: &Tensor<f32, B, C, L>, taps: &Tensor<f32, C, 3>, y: &mut Tensor<f32, B, C, L>) {
    for (b, c, l) in blocks((0..B, tiles(C), tiles(L))) {
        let r = whole(3);
        let terms = x.load_or((b, c, l + r - 1), 0.0) * taps.load((c, r));
        y.store((b, c, l), terms.sum_over(r));
    }
}
