//! Kernels for `tests/src/cases/language/folds.rs`.

use tilewright::prelude::*;

#[kernel(specialize(T = [f32, f64, f16, u8, i64]), requires(M <= 21, N <= 37))]
pub fn find_extremes<T: Number>(
    x: &Tensor<T, B, M, N>,
    values: &mut Tensor<T, B, 2, { M + N }>,
    places: &mut Tensor<i64, B, 2, { M + N }>,
) {
    for b in blocks(tiles(B)) {
        let (m, n) = (whole(M), whole(N));
        let tile = x.load((b, m, n));
        values.store((b, 0, m), tile.max_over(n));
        values.store((b, 1, m), tile.min_over(n));
        values.store((b, 0, n + M), tile.max_over(m));
        values.store((b, 1, n + M), tile.min_over(m));
        places.store((b, 0, m), tile.argmax_over(n));
        places.store((b, 1, m), tile.argmin_over(n));
        places.store((b, 0, n + M), tile.argmax_over(m));
        places.store((b, 1, n + M), tile.argmin_over(m));
    }
}

#[kernel(specialize(T = [f32, f64, bf16]), requires(M <= 21, N <= 37))]
pub fn sum_floats<T: Float>(x: &Tensor<T, B, M, N>, y: &mut Tensor<T::Acc, B, 5, M, N>) {
    for b in blocks(tiles(B)) {
        let (m, n) = (whole(M), whole(N));
        let tile = x.load((b, m, n));
        y.store((b, 0, m, n), tile.cumsum_over(m));
        y.store((b, 1, m, n), tile.cumsum_over(n));
        y.store((b, 2, m, n), tile.sum_over(m) - tile.mean_over(n));
        y.store((b, 3, m, n), tile.mean_over(m) - tile.sum_over(n));
        y.store((b, 4, m, n), tile.sum_over(m).sum_over(n));
    }
}

#[kernel(specialize(T = [i8, u32, i64]), requires(N <= 37))]
pub fn sum_integers<T: Integer>(x: &Tensor<T, B, M, N>, y: &mut Tensor<T, B, 2, M, N>) {
    for b in blocks(0..B) {
        let n = whole(N);
        let mut above = full(n, T::ZERO);
        for m in tiles(M) {
            let tile = x.load((b, m, n));
            y.store((b, 0, m, n), above + tile.cumsum_over(m));
            y.store((b, 1, m, n), tile.sum_over(n) - tile.cumsum_over(n));
            above += tile.sum_over(m);
        }
    }
}

#[kernel]
pub fn add_up(x: &Tensor<f32, M, N>, columns: &mut Tensor<f32, N>, all: &mut Tensor<f64>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let tile = x.load((m, n));
        columns.scatter_add(n, tile.sum_over(m));
        all.scatter_add((), tile.cast::<f64>().sum_over(n).sum_over(m));
    }
}

/// `b` is an axis of both operands, and the second is stored transposed.
#[kernel]
pub fn batched_matmul(
    x: &Tensor<f32, B, M, K>,
    w: &Tensor<f32, B, N, K>,
    y: &mut Tensor<f32, N, B, M>,
) {
    for (b, m, n) in blocks((tiles(B), tiles(M), tiles(N))) {
        let mut acc = full((b, m, n), 0.5f32);
        for k in tiles(K) {
            acc -= x.load((b, m, k)).dot(w.load((b, n, k)), k);
        }
        y.store((n, b, m), acc);
    }
}

macro_rules! integer_matmul {
    ($name:ident, $element:ty) => {
        #[kernel]
        pub fn $name(
            a: &Tensor<$element, M, K>,
            b: &Tensor<$element, K, N>,
            c: &mut Tensor<i32, M, N>,
        ) {
            for (m, n) in blocks((tiles(M), tiles(N))) {
                let mut acc = c.load((m, n));
                for k in tiles(K) {
                    acc += a.load((m, k)).dot(b.load((k, n)), k);
                }
                c.store((m, n), acc);
            }
        }
    };
}

integer_matmul!(matmul_of_i8, i8);
integer_matmul!(matmul_of_i32, i32);

/// A matrix times a vector from each side, a vector times itself, and each row times itself.
#[kernel]
pub fn vector_products(a: &Tensor<f16, N, N>, x: &Tensor<f16, N>, y: &mut Tensor<f32, 4, N>) {
    for m in blocks(tiles(N)) {
        let (mut right, mut left) = (full(m, 0.0), full(m, 0.0));
        let (mut norm, mut rows) = (full((), 0.0), full(m, 0.0));
        for k in tiles(N) {
            let (row, vector) = (a.load((m, k)), x.load(k));
            right += row.dot(vector, k);
            left += vector.dot(a.load((k, m)), k);
            left += vector.cast::<f32>().dot(a.load((k, m)).cast::<f32>(), k);
            norm += vector.dot(vector, k);
            rows += row.dot(row, k);
        }
        y.store((0, m), right);
        y.store((1, m), left);
        y.store((2, m), norm);
        y.store((3, m), rows);
    }
}

/// Two layers, whose hidden values never leave the block, on a tile with two axes of rows.
#[kernel(requires(D <= 24))]
pub fn two_layers(
    x: &Tensor<f64, B, M, D>,
    up: &Tensor<f64, D, H>,
    down: &Tensor<f64, H, D>,
    y: &mut Tensor<f64, B, M, D>,
) {
    for (b, m) in blocks((tiles(B), tiles(M))) {
        let d = whole(D);
        let input = x.load((b, m, d));
        let mut out = input;
        for h in tiles(H) {
            out += input.dot(up.load((d, h)), d).max(0.0).dot(down.load((h, d)), h);
        }
        y.store((b, m, d), out);
    }
}
