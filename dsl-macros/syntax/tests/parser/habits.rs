//! Mistakes that users of other tools make, each answered with what to write here.

use crate::support::{accept_all, error_for, tiled, with};

#[track_caller]
fn advises(source: &str, words: &str) {
    let message = error_for(source).to_string();
    let (_, help) = message.split_once("\nhelp: ").unwrap_or_default();
    assert!(help.contains(words), "{source}\ngives: {message}");
}

#[test]
fn functions_and_methods_are_translated() {
    for (value, words) in [
        ("zeros((m, n))", "full((m, n), 0.0)"),
        ("tl::arange(0, N)", "m.index()"),
        ("program_id(0)", "blocks(..)"),
        ("tl::r#where(row.gt(0.0), row, 0.0)", "mask.select(a, b)"),
        ("maximum(row, 0.0)", "a.max(b)"),
        ("sum(row, 1)", "x.sum_over(n)"),
        ("exp(row)", "x.exp()"),
        ("row.to(f16)", "cast::<"),
        ("row.softplus()", "ln_1p"),
        ("row.max(n)", "x.max_over(n)"),
        ("row.min(1)", "x.min_over(n)"),
        ("row.max()", "x.max_over(n)"),
        ("row.dot(half.load((m, n)), n)", ".cast::<f16>()"),
    ] {
        advises(&tiled(&format!("let row = x.load((m, n)); let _ = {value};")), words);
    }
    let wrap = |value: &str| tiled(&format!("let row = x.load((m, n)); y.store((m, n), {value});"));
    accept_all(wrap, &["row.max(0.0) + (-row.abs()).exp().ln_1p()", "row * row.sigmoid()"]);
}

#[test]
fn settings_and_chips_are_translated() {
    for (schedule, words) in [
        ("num_warps = 4", "warps(m = 2, n = 2)"),
        ("num_stages = 3", "pipeline(k, stages = 3)"),
        ("BLOCK_M = 64", "tile(m = 64"),
        ("target = a100", "`\"a100\"`, or `sm_80`"),
    ] {
        advises(&tiled("").replacen("fn ", &format!("#[schedule({schedule})] fn "), 1), words);
    }
}

#[test]
fn a_computed_extent_is_told_of_its_braces() {
    for extent in ["M / 2", "M + 1", "M.div_ceil(2)"] {
        advises(
            &with("", "").replace("ids: &Tensor<i32, N>", &format!("ids: &Tensor<i32, {extent}>")),
            "in braces",
        );
    }
}
