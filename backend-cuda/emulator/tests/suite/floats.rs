//! Float instructions against the host's arithmetic, the `half` crate and `libm`.

use half::{bf16, f16};

use crate::support::{BOTH_ENDS, Row, check, check_words, evaluate, noise, triples};

const FLOAT: (&str, fn(u64) -> f32) = ("float", |x| f32::from_bits(x as u32));
const DOUBLE: (&str, fn(u64) -> f64) = ("double", f64::from_bits);

fn singles() -> Vec<[u64; 3]> {
    let edges = [0.0, -0.0, 1.0, -2.5, 0.1, 65520.0, 1e-40, 3e-8, -3e38, f32::INFINITY, f32::NAN];
    let mut bits = noise(2);
    // Exponents near 1, so that sums round.
    triples(&edges.map(|x| x.to_bits().into()), 500, move || bits() & 0x8fff_ffff | 0x3800_0000)
}

fn same_f32(got: u64, wanted: f32) -> bool {
    got == u64::from(wanted.to_bits()) || (wanted.is_nan() && f32::from_bits(got as u32).is_nan())
}

/// The largest `f32` that is not above an exact value.
fn down(exact: f64) -> f32 {
    let nearest = exact as f32;
    if f64::from(nearest) > exact { nearest.next_down() } else { nearest }
}

fn flush(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

#[test]
fn single_precision_is_exact() {
    let rows: &[Row<f32, f32>] = &[
        ("a + b", |a, b, _| a + b),
        ("__fmul_rn(a, b)", |a, b, _| a * b),
        ("fmaf(a, b, c)", f32::mul_add),
        ("a / b", |a, b, _| a / b),
        ("sqrtf(a)", |a, _, _| a.sqrt()),
        ("__frcp_rn(a)", |a, _, _| 1.0 / a),
        ("fmodf(a, b)", |a, b, _| a % b),
        ("__fmul_rd(a, b)", |a, b, _| down(f64::from(a) * f64::from(b))),
        ("__fmul_ru(a, b)", |a, b, _| -down(-f64::from(a) * f64::from(b))),
        ("__fdiv_rz(a, b)", |a, b, _| down((f64::from(a) / f64::from(b)).abs()).copysign(a / b)),
        ("__fsqrt_rd(a)", |a, _, _| down(f64::from(a).sqrt())),
        ("__double2float_rd((double)a * b)", |a, b, _| down(f64::from(a) * f64::from(b))),
        ("__int2float_rd(__float_as_int(a))", |a, _, _| down((a.to_bits() as i32).into())),
        ("fminf(a, b) + 0.f", |a, b, _| a.min(b) + 0.0),
        ("fmaxf(a, b) + 0.f", |a, b, _| a.max(b) + 0.0),
        ("copysignf(a, b)", |a, b, _| a.copysign(b)),
        ("-fabsf(a)", |a, _, _| -a.abs()),
        ("floorf(a)", |a, _, _| a.floor()),
        ("ceilf(a)", |a, _, _| a.ceil()),
        ("rintf(a)", |a, _, _| a.round_ties_even()),
        ("roundf(a)", |a, _, _| a.round()),
        ("__saturatef(a)", |a, _, _| if a > 0.0 { a.min(1.0) } else { 0.0 }),
        ("(float)__float2int_rz(a)", |a, _, _| a as i32 as f32),
        ("(float)__float2uint_ru(a)", |a, _, _| a.ceil() as u32 as f32),
        ("a == a ? (float)__float2ll_rn(a) : 0.f", |a, _, _| a.round_ties_even() as i64 as f32),
        ("a < b ? 1.f : a >= b ? 2.f : 3.f", |a, b, _| {
            a.partial_cmp(&b).map_or(3.0, |o| if o.is_lt() { 1.0 } else { 2.0 })
        }),
        ("(float)(isnan(a) + 2 * isinf(a) + 4 * (a != b))", |a, b, _| {
            (u8::from(a.is_nan()) + 2 * u8::from(a.is_infinite()) + 4 * u8::from(a != b)).into()
        }),
        (r#"PTX(float, "mul.ftz.f32 %0, %1, %2", "f", "f"(a), "f"(b))"#, |a, b, _| {
            flush(flush(a) * flush(b))
        }),
        (r#"PTX(float, "set.gtu.f32.f32 %0, %1, %2", "f", "f"(a), "f"(b))"#, |a, b, _| {
            if a <= b { 0.0 } else { 1.0 }
        }),
        (r#"PTX(float, "slct.f32.f32 %0, %1, %2, %3", "f", "f"(a), "f"(b), "f"(c))"#, |a, b, c| {
            if c >= 0.0 { a } else { b }
        }),
    ];
    check(FLOAT, rows, &singles(), &BOTH_ENDS, same_f32);
}

#[test]
fn fma_rounds_once_where_f64_would_round_twice() {
    // The product is just below half a unit of the addend, whose last bit is odd.
    let [a, b, c] = [1.0 + f32::EPSILON, (1.0 - f32::EPSILON) / 2.0, 8388609.0];
    assert_ne!(a.mul_add(b, c), (f64::from(a) * f64::from(b) + f64::from(c)) as f32);
    let inputs = [[a, b, c].map(|x| x.to_bits().into())];
    check(FLOAT, &[("fmaf(a, b, c)", f32::mul_add)], &inputs, &[80], same_f32);
}

#[test]
fn directed_rounding_of_doubles_brackets_the_exact_result() {
    let mut bits = noise(3);
    let inputs: Vec<_> =
        (0..500).map(|_| [0; 3].map(|_| ((bits() as i64 >> 6) as f64).to_bits())).collect();
    let exact: [fn([i128; 3]) -> i128; 3] =
        [|[a, b, _]| a + b, |[a, b, _]| a * b, |[a, b, c]| a * b + c];
    let expressions = [
        "__dadd_rd(a, b)",
        "__dadd_ru(a, b)",
        "__dmul_rd(a, b)",
        "__dmul_ru(a, b)",
        "__fma_rd(a, b, c)",
        "__fma_ru(a, b, c)",
    ];
    let results = evaluate("double", &expressions, &inputs, 80);
    for (exact, bounds) in exact.iter().zip(results.chunks(2)) {
        for (i, input) in inputs.iter().enumerate() {
            let value = exact(input.map(|x| f64::from_bits(x) as i128));
            let (low, high) = (f64::from_bits(bounds[0][i]), f64::from_bits(bounds[1][i]));
            assert!(
                (low as i128..=high as i128).contains(&value),
                "{value} is outside {low}..={high}"
            );
            assert_eq!(high, if low as i128 == value { low } else { low.next_up() });
        }
    }
}

/// Moderate values, and huge ones for the slow paths of the trigonometric functions.
fn arguments() -> Vec<[f64; 3]> {
    let mut bits = noise(4);
    let mut draw = |scale: f64| (bits() as i32 as f64) / 2f64.powi(31) * scale;
    (0..256).map(|_| [draw(9.0), draw(3.0), draw(1e22)]).collect()
}

fn is_close(got: f64, wanted: f64, epsilon: f64) -> bool {
    (got - wanted).abs() <= 16.0 * epsilon * wanted.abs() || (got.is_nan() && wanted.is_nan())
}

const LIBRARY: &[Row<f64, f64>] = &[
    ("sin(a)", |a, _, _| a.sin()),
    ("sin(c)", |_, _, c| c.sin()),
    ("cos(c)", |_, _, c| c.cos()),
    ("tan(c)", |_, _, c| c.tan()),
    ("exp(a)", |a, _, _| a.exp()),
    ("exp2(a)", |a, _, _| a.exp2()),
    ("expm1(b)", |_, b, _| b.exp_m1()),
    ("log(a)", |a, _, _| a.ln()),
    ("log2(c)", |_, _, c| c.log2()),
    ("log1p(b)", |_, b, _| b.ln_1p()),
    ("pow(a, b)", |a, b, _| a.powf(b)),
    ("tanh(a)", |a, _, _| a.tanh()),
    ("sinh(a)", |a, _, _| a.sinh()),
    ("atan2(a, b)", |a, b, _| a.atan2(b)),
    ("asin(b)", |_, b, _| b.asin()),
    ("cbrt(c)", |_, _, c| c.cbrt()),
    ("hypot(a, c)", |a, _, c| a.hypot(c)),
    ("rsqrt(a)", |a, _, _| 1.0 / a.sqrt()),
    ("erf(b)", |_, b, _| libm::erf(b)),
    ("erfc(b)", |_, b, _| libm::erfc(b)),
    ("tgamma(a)", |a, _, _| libm::tgamma(a)),
    ("fmod(c, a)", |a, _, c| c % a),
    ("remainder(a, b)", |a, b, _| libm::remainder(a, b)),
    ("ldexp(a, (int)b)", |a, b, _| a * 2f64.powi(b as i32)),
];

#[test]
fn the_math_library_works_in_single_precision() {
    let inputs: Vec<_> =
        arguments().iter().map(|x| x.map(|x| (x as f32).to_bits().into())).collect();
    let widen: fn(u64) -> f64 = |x| f32::from_bits(x as u32).into();
    check(("float", widen), LIBRARY, &inputs, &BOTH_ENDS, |got, wanted| {
        is_close(widen(got), wanted, f32::EPSILON.into())
    });
}

#[test]
fn the_math_library_works_in_double_precision() {
    let inputs: Vec<_> = arguments().iter().map(|x| x.map(f64::to_bits)).collect();
    check(DOUBLE, LIBRARY, &inputs, &BOTH_ENDS, |got, wanted| {
        is_close(f64::from_bits(got), wanted, f64::EPSILON)
    });
}

fn half_bits(x: f32) -> u32 {
    if x.is_nan() { 0x7fff } else { f16::from_f32(x).to_bits().into() }
}

fn brain_bits(x: f32) -> u32 {
    if x.is_nan() { 0x7fff } else { bf16::from_f32(x).to_bits().into() }
}

/// The e4m3 code nearest to `x`, by trying them all.
fn e4m3_bits(x: f32) -> u32 {
    let value = |code: u32| match code >> 3 {
        0 => f64::from(code) / 512.0,
        exponent => f64::from(8 + code % 8) * 2f64.powi(exponent as i32 - 10),
    };
    let distance =
        |code: u32| ((value(code) - f64::from(x.abs().min(448.0))).abs().to_bits(), code % 2);
    let sign = u32::from(x.is_sign_negative()) << 7;
    if x.is_nan() { 0x7f } else { sign | (0..0x7f).min_by_key(|&code| distance(code)).unwrap() }
}

#[test]
fn narrowing_conversions_round_as_asked() {
    let rows: &[Row<f32, u32>] = &[
        (r#"PTX(u16, "cvt.rn.f16.f32 %0, %1", "h", "f"(a))"#, |a, _, _| half_bits(a)),
        (r#"PTX(u16, "cvt.rn.f16.f64 %0, %1", "h", "d"((double)a))"#, |a, _, _| half_bits(a)),
        (r#"PTX(u16, "cvt.rn.bf16.f32 %0, %1", "h", "f"(a))"#, |a, _, _| brain_bits(a)),
        (r#"PTX(u16, "cvt.rz.bf16.f32 %0, %1", "h", "f"(a))"#, |a, _, _| {
            if a.is_nan() { 0x7fff } else { a.to_bits() >> 16 }
        }),
        (r#"PTX(u16, "cvt.rn.satfinite.f16.f32 %0, %1", "h", "f"(a))"#, |a, _, _| {
            half_bits(a.clamp(-65504.0, 65504.0))
        }),
        (r#"PTX(u32, "cvt.rn.f16x2.f32 %0, %1, %2", "r", "f"(a), "f"(b))"#, |a, b, _| {
            half_bits(a) << 16 | half_bits(b)
        }),
        (r#"PTX(u32, "cvt.rn.relu.bf16x2.f32 %0, %1, %2", "r", "f"(a), "f"(b))"#, |a, b, _| {
            let relu = |x: f32| brain_bits(if x <= 0.0 { 0.0 } else { x });
            relu(a) << 16 | relu(b)
        }),
        (r#"PTX(u32, "cvt.rna.tf32.f32 %0, %1", "r", "f"(a))"#, |a, _, _| {
            if a.is_nan() { 0x7fff_ffff } else { (a.to_bits() + 0x1000) & !0x1fff }
        }),
        (
            r#"PTX(u16, "cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2", "h", "f"(a), "f"(b))"#,
            |a, b, _| e4m3_bits(a) << 8 | e4m3_bits(b),
        ),
    ];
    check(FLOAT, rows, &singles(), &[90], |got, wanted| got == u64::from(wanted));
}

#[test]
fn mixed_precision_on_blackwell() {
    let rows: &[Row<f32, f32>] = &[
        (
            r#"PTX(float, "sub.rn.f32.f16 %0, %1, %2", "f", "h"((u16)__float_as_int(a)), "f"(b))"#,
            |a, b, _| f16::from_bits(a.to_bits() as u16).to_f32() - b,
        ),
        (
            r#"PTX(float, "fma.rn.f32.bf16 %0, %1, %1, %2", "f", "h"((u16)__float_as_int(a)), "f"(b))"#,
            |a, b, _| {
                f32::from_bits(a.to_bits() << 16).mul_add(f32::from_bits(a.to_bits() << 16), b)
            },
        ),
    ];
    check(FLOAT, rows, &singles(), &[120], same_f32);
}

/// Applies `f` to both halves of packed operands, in `f32`.
fn halves(x: [u32; 3], f: fn(f32, f32, f32) -> f32) -> u32 {
    let half = |shift: u32| {
        let [a, b, c] = x.map(|x| f16::from_bits((x >> shift) as u16).to_f32());
        half_bits(f(a, b, c)) << shift
    };
    half(0) | half(16)
}

#[test]
fn packed_halves() {
    let rows: &[Row<u32, u32>] = &[
        (r#"PTX(u32, "sub.f16x2 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, c| {
            halves([a, b, c], |a, b, _| a - b)
        }),
        (r#"PTX(u32, "mul.f16x2 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, c| {
            halves([a, b, c], |a, b, _| a * b)
        }),
        (r#"PTX(u32, "fma.rn.f16x2 %0, %1, %2, %3", "r", "r"(a), "r"(b), "r"(c))"#, |a, b, c| {
            halves([a, b, c], f32::mul_add)
        }),
        (r#"PTX(u32, "max.NaN.f16x2 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, c| {
            halves([a, b, c], |a, b, _| {
                if a.is_nan() || b.is_nan() {
                    f32::NAN
                } else {
                    std::cmp::max_by(a, b, f32::total_cmp)
                }
            })
        }),
        (r#"PTX(u32, "set.lt.f16x2.f16x2 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, c| {
            halves([a, b, c], |a, b, _| u8::from(a < b).into())
        }),
        (r#"PTX(u32, "neg.bf16x2 %0, %1", "r", "r"(a))"#, |a, _, _| a ^ 0x8000_8000),
        (r#"PTX(u16, "add.rn.bf16 %0, %1, %2", "h", "h"((u16)a), "h"((u16)b))"#, |a, b, _| {
            brain_bits(f32::from_bits(a << 16) + f32::from_bits(b << 16))
        }),
        (
            r#"PTX(u32, "{.reg.b16 lo, hi; mov.b32 {lo, hi}, %1; cvt.rzi.s32.f16 %0, hi;} //", "r", "r"(a))"#,
            |a, _, _| f16::from_bits((a >> 16) as u16).to_f32() as i32 as u32,
        ),
    ];
    let edges = [0x8000_0000, 0x3c00_0001, 0x7c00_7bff, 0x7e00_c100, 0x03ff_fc00];
    check_words(rows, &triples(&edges, 500, noise(5)), &[90]);
}
