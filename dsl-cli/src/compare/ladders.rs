//! Published series of matmul kernels, each faster than the one before, with the nearest schedules.

use std::time::Instant;

use serde_json::{Value, json};
use tilewright_ir::Target;

use self::Form::{Eights, RowMajor, Transposed};
use super::predict::seconds;
use crate::statistics::median;

const A6000: &str = include_str!("../../targets/rtx_a6000.toml");

struct Ladder {
    /// Who measured it, and where it is published.
    source: &'static str,
    target: Target,
    types: [&'static str; 2],
    size: i64,
    /// Its name, its measured TFLOP/s, its form, and the steps.
    rungs: &'static [(&'static str, f64, Form, &'static str)],
    /// The rungs that the menu cannot express.
    left_out: &'static str,
}

#[rustfmt::skip]
fn ladders() -> Result<[Ladder; 3], String> {
    let a6000 = Target::from_toml(A6000).map_err(|error| error.to_string())?;
    Ok([
        Ladder {
            source: "Simon Boehm, siboehm/SGEMM_CUDA", target: a6000, types: ["f32", "f32"], size: 4096,
            rungs: &[
                ("Coalesced, not staged", 1.987, RowMajor, "tile(m = 32, n = 32, k = 1), unroll(k = 4), register_tile(m = 1, n = 1), warps(m = 32)"),
                ("Staged", 2.980, RowMajor, "tile(m = 32, n = 32, k = 32), stage(a, b), register_tile(m = 1, n = 1), warps(m = 32)"),
                ("Register tile, 8x1", 8.475, RowMajor, "tile(m = 64, n = 64, k = 8), stage(a, b), vectorize(a, b, bytes = 4), register_tile(m = 8, n = 1), warps(m = 8, n = 2)"),
                ("Register tile, 8x8", 15.972, Eights, "tile(m = 128, n = 16, k = 8), stage(a, b), vectorize(a, b, bytes = 4), register_tile(m = 8, n = 1, j = 8), warps(m = 8)"),
                ("Vectorised", 18.237, Eights, "tile(m = 128, n = 16, k = 8), stage(a, b), vectorize(a, b, c, bytes = 16), register_tile(m = 8, n = 1, j = 8), warps(m = 8)"),
                ("Warp tiles", 21.779, RowMajor, "tile(m = 128, n = 128, k = 16), stage(a, b), vectorize(a, b, c, bytes = 16), register_tile(m = 8, n = 16), warps(m = 2, n = 2)"),
            ],
            left_out: "cuBLAS",
        },
        Ladder {
            source: "spatters/mma-matmul", target: Target::RTX_4090, types: ["f16", "f32"], size: 4096,
            rungs: &[
                ("Tensor cores", 29.4, RowMajor, "tile(m = 32, n = 32, k = 16), warps(m = 2, n = 4), stage(a, b), vectorize(a, b, bytes = 4), tensor_cores"),
                ("Larger tile", 57.3, RowMajor, "tile(m = 64, n = 64, k = 16), warps(m = 2, n = 4), stage(a, b), vectorize(a, b, bytes = 4), tensor_cores"),
                ("Swizzled, 16-byte loads", 127.3, Transposed, "tile(m = 64, n = 64, k = 32), warps(m = 2, n = 4), stage(a, b), swizzle(a, b), tensor_cores"),
                ("Three async stages", 137.4, Transposed, "tile(m = 64, n = 64, k = 32), warps(m = 2, n = 4), stage(a, b), swizzle(a, b), pipeline(k, stages = 3), tensor_cores"),
                ("Larger tile", 153.6, Transposed, "tile(m = 128, n = 128, k = 32), warps(m = 2, n = 4), stage(a, b), swizzle(a, b), pipeline(k, stages = 3), tensor_cores"),
            ],
            left_out: "cuBLAS",
        },
        Ladder {
            source: "Pranjal Shankhdhar, pranjalssh/fast.cu", target: Target::H100, types: ["bf16", "bf16"], size: 8192,
            rungs: &[
                ("No tensor cores", 32.0, RowMajor, "tile(m = 128, n = 128, k = 16), stage(a, b), register_tile(m = 8, n = 16), warps(m = 2, n = 2)"),
                ("TMA and wgmma", 489.0, Transposed, "tile(m = 128, n = 128, k = 64), warps(m = 4), stage(a, b), swizzle(a, b), tma(a, b), tensor_cores"),
                ("Producer and consumer warps", 635.0, Transposed, "tile(m = 192, n = 192, k = 64), warps(m = 12), stage(a, b), swizzle(a, b), tma(a, b), pipeline(k, stages = 4), tensor_cores, warp_specialize"),
                ("Persistent", 778.0, Transposed, "tile(m = 192, n = 192, k = 64), warps(m = 12), stage(a, b), swizzle(a, b), tma(a, b), pipeline(k, stages = 4), tensor_cores, warp_specialize, persistent, group(m = 16)"),
            ],
            left_out: "clusters and cuBLAS",
        },
    ])
}

/// How a kernel lays out its matrices.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    RowMajor,
    /// The rows of `b` run along `k`.
    Transposed,
    /// Row-major, and each thread owns eight neighbouring columns, which are an axis `j`.
    Eights,
}

/// With the element types of the operands and of the result.
fn matmul([from, to]: [&str; 2], form: Form) -> String {
    let (columns, n) = if form == Eights { ("N, 8", "n, j") } else { ("N", "n") };
    let (shape, index) = match form {
        Transposed => ("N, K".to_owned(), "n, k".to_owned()),
        _ => (format!("K, {columns}"), format!("k, {n}")),
    };
    format!(
        "fn matmul(a: &Tensor<{from}, M, K>, b: &Tensor<{from}, {shape}>, c: &mut Tensor<{to}, M, {columns}>) {{
            for (m, n) in blocks((tiles(M), tiles(N))) {{
                let j = whole(8);
                let mut acc = full((m, {n}), 0.0f32);
                for k in tiles(K) {{
                    acc += a.load((m, k)).dot(b.load(({index})), k);
                }}
                c.store((m, {n}), acc.cast());
            }}
        }}"
    )
}

pub fn compare() -> Result<(String, Value), String> {
    let (mut text, mut all) = (String::new(), Vec::new());
    for ladder in ladders()? {
        let Ladder { source, target, types, size, left_out, .. } = ladder;
        text += &format!(
            "{} on {target}, at {size}^3, in TFLOP/s ({source})\n\n  predicted   measured   error\n",
            types[0]
        );
        let (mut rungs, mut rates, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for &(name, measured, form, steps) in ladder.rungs {
            let seconds = seconds(&matmul(types, form), steps, target, |extent| {
                if (extent, form) == ("N", Eights) { size / 8 } else { size }
            });
            let predicted = 2e-12 * (size as f64).powi(3)
                / seconds.map_err(|why| format!("`{steps}` is refused: {why}"))?;
            // Of the time, as in the sweep.
            let error = measured / predicted - 1.0;
            text += &format!("{predicted:11.1}{measured:11.1}{:+7.0}%  {name}\n", error * 100.0);
            rungs.push(json!({ "name": name, "steps": steps, "predicted_tflops": predicted, "measured_tflops": measured }));
            rates.push(predicted);
            errors.push(error.abs());
        }
        let (is_in_order, error) = (rates.is_sorted_by(|a, b| a < b), median(errors));
        let order = if is_in_order { "In order" } else { "NOT in order" };
        text += &format!(
            "\n{order}, with a median error in time of {:.0}%. Left out: {left_out}.\n\n",
            error * 100.0
        );
        all.push(json!({ "source": source, "target": target.name(), "in_order": is_in_order, "median_error": error, "rungs": rungs }));
    }
    text.pop();
    Ok((text, all.into()))
}

/// How long the model takes on this machine for the last rung of all, and for ten times its side:
/// the median of several tries.
pub fn prediction_times() -> Result<[(i64, f64); 2], String> {
    let [.., Ladder { target, types, size, rungs, .. }] = ladders()?;
    let (_, _, form, steps) = rungs[rungs.len() - 1];
    Ok([size, 10 * size].map(|size| {
        let time = |_| {
            let start = Instant::now();
            _ = std::hint::black_box(seconds(&matmul(types, form), steps, target, |_| size));
            start.elapsed().as_secs_f64()
        };
        (size, median((0..9).map(time).collect()))
    }))
}
