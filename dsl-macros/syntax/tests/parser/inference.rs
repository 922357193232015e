//! Element types: what is inferred, how it is spelled out for rustc, and what does not type-check.

use quote::ToTokens;

use crate::support::{accept, module, refuse, refuse_all, tiled};

#[track_caller]
fn spelled_out(body: &str, expected: &str) {
    let compact = |text: &str| text.replace(' ', "");
    let block = accept(&tiled(body)).function.block.to_token_stream().to_string();
    assert!(compact(&block).contains(&compact(expected)), "{block}\nlacks: {expected}");
}

#[test]
fn a_literal_takes_its_type_from_a_later_use() {
    spelled_out("for r in 0..3 { let h = pos as i64 + r - 1; }", "0i64..3i64");
    spelled_out("let a = 2.; let b = a; y.store((m, n), b);", "let a: f32 = 2.0f32;");
    spelled_out(
        "let mut t = full(n, 0); t += ids.load(n);",
        "let mut t: Tile<i32> = full(n, 0i32);",
    );
    spelled_out("let (a, b) = (1, n); let c: u8 = a;", "let (a, b): (u8, _,) = (1u8, n);");
}

#[test]
fn an_unconstrained_literal_falls_back_as_in_rust() {
    spelled_out("let a = 1; let b = 0.5;", "let a: i32 = 1i32; let b: f64 = 0.5f64;");
    spelled_out("let a = pos << 1;", "pos << 1i32");
    spelled_out("let a = 3_000_000_000 as i64;", "3_000_000_000 as i64");
}

#[test]
fn a_literal_that_only_indexes_is_signed_and_wide() {
    spelled_out("for r in 0..3 { v.load_or(n + (r - 1), 0.0); }", "0i64..3i64");
    spelled_out("for r in 0..3 { v.load_or(n + r.saturating_sub(1), 0.0); }", "0usize..3usize");
}

#[test]
fn a_bare_cast_gets_the_type_of_the_tensor() {
    spelled_out("y.store((m, n), half.load((m, n)).cast());", ".cast::<f32>()");
}

#[test]
fn generic_types_are_spelled_by_name() {
    let source = "#[kernel] fn k<T: Float>(y: &mut Tensor<T, N>) { for n in blocks(tiles(N)) {
        let wide = y.load(n).cast::<T::Acc>(); y.store(n, wide.cast()); } }";
    let block = accept(source).function.block.to_token_stream().to_string().replace(' ', "");
    assert!(block.contains("wide:Tile<T::Acc>") && block.contains("wide.cast::<T>()"), "{block}");
}

#[test]
fn nothing_converts_implicitly() {
    refuse_all(
        tiled,
        &[
            (
                "let mut acc = half.load((m, n)); «acc += x.load((m, n))»;",
                "`Tile<f16>` and `Tile<f32>`",
            ),
            ("«x.load((m, n)) * 2»;", "write a float with a point"),
            ("«half.load((m, n)) * 0.5»;", "`f16::from_f32(..)`"),
            ("«x.load((m, n)) / N»;", "write `as f32`"),
            ("n.index().«lt(N)»;", "write `as i64`"),
            ("y.store((m, n), «half.load((m, n)).abs()»);", "write `.cast::<f32>()`"),
            ("v.load_or(n, «0»);", "the fill for `v` must be `f32`"),
            ("let a: i64 = «pos»;", "must be `i64`, but it is `usize`"),
            ("if pos < «shift» {}", "write `as usize`"),
            ("let a = if pos > 0 { v.load(n) } else { «0.0» };", "full(axes, value)"),
            ("let mut s = 0.0; «s += v.load(n)»;", "must be `f32`"),
            ("for i in 0i64..«N» {}", "must be `i64`"),
            ("x.load((m, n)).«dot(half.load((m, n)), n)»;", "`dot` needs one element type"),
        ],
    );
}

#[test]
fn an_operation_names_the_types_that_it_takes() {
    refuse_all(
        tiled,
        &[
            ("ids.load(n).«exp()»;", "`exp` needs floats, but this is `Tile<i32>`"),
            ("«v.load(n) & v.load(n)»;", "needs integers or `bool`s"),
            ("ids.load(n).cast::<u8>().«dot(full(n, 1), n)»;", "no `dot` of `u8`"),
            ("«v.load(n) < v.load(n)»;", "`a.lt(b)`"),
            ("«n == m»;", "`m.index().eq(..)`"),
            ("if «v.load(n).gt(0.0)» {}", "mask.select(a, b)"),
            ("if «pos» {}", "must be `bool`"),
            ("«v.load(n)».select(1.0, 2.0);", "the mask of `select`"),
            ("«v.load(n) as f64»;", "`.cast::<f64>()`"),
            ("«scale as f16»;", "`f16::from_f32(..)`"),
            ("«n as i64»;", "`m.index()`"),
            ("«n * 0.5»;", "cannot combine an axis"),
            ("«n << 1»;", "does not work on an axis"),
            ("scale.max(«v.load(n)»);", "call it on the tile"),
            ("let a = v.load(n).«cast»();", "only as the whole value written"),
            ("y.store((m, n), v.load(n).«cast»() * 2.0);", "only as the whole value written"),
            ("v.load(n).«sum»();", "`x.sum_over(n)`"),
            ("v.load(n).«max()»;", "`x.max_over(n)`"),
            ("v.load(n).«max»(0.0, 1.0);", "takes 1 argument, not 2"),
            ("v.load(n).sum_over(«0»);", "must be `TileAxis`"),
            ("full(n, «N»);", "cannot fill a tile with `usize`"),
            ("full((m, «pos»), 0.0);", "`full` takes axes"),
            ("let a: u8 = «256»;", "0 to 255"),
            ("let a: usize = «-1»;", "does not fit `usize`"),
            ("let a = «1e39f32»;", "does not fit `f32`"),
            ("let a = «1u64»;", "no such number"),
            ("let a = «-pos»;", "needs a signed number"),
            ("let a = «shift.div_ceil(2)»;", "needs an unsigned number"),
            ("let a = «f32::BIG»;", "no constant `f32::BIG`"),
            ("let a = 1; «full(n, a)»; let b = a + N;", "inferred to be `usize`"),
        ],
    );
}

#[test]
fn a_helper_is_checked_like_a_function() {
    let scaled = "fn scaled<T: Float>(t: Tile<T>, by: T) -> Tile<T> { t * by }";
    refuse(&module(scaled, "«scaled(ids.load(n), 2)»;"), "`i32` does not meet the bound");
    refuse(&module(scaled, "scaled(half.load((m, n)), «2.0»);"), "must be `f16`");
    refuse(&module(scaled, "«scaled»(v.load(n));"), "takes 2 arguments, not 1");
    refuse_all(
        |items| module(items, ""),
        &[
            ("fn f<T: Float>(t: Tile<T>) -> Tile<T> { «t * 0.5» }", "`T::from_f32(..)`"),
            ("fn f<T: Number>(t: Tile<T>) -> Tile<T> { «t.exp()» }", "needs floats"),
            ("fn f(t: Tile<f32>) -> f32 { «t» }", "the value of `f` must be `f32`"),
            ("fn f() -> usize { «N» }", "a helper gets an extent only as an argument"),
            ("fn f(t: «&Tensor<f32, N>») {}", "only a kernel loads"),
            ("const C: f32 = «1»;", "must be `f32`"),
        ],
    );
}
