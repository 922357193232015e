//! Integer instructions against Rust's own arithmetic.

use crate::support::{BOTH_ENDS, Row, check, check_words, noise, triples};

fn inputs() -> Vec<[u64; 3]> {
    let edges = [0, 1, 7, 31, 32, 0x80, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 1 << 63, u64::MAX];
    triples(&edges, 300, noise(1))
}

fn check_u32(rows: &[Row<u32, u32>], architectures: &[u32]) {
    check_words(rows, &inputs(), architectures);
}

fn signed_byte(x: u32, i: u32) -> i32 {
    ((x >> (8 * i)) as i8).into()
}

#[test]
fn arithmetic_on_32_bits() {
    let rows: &[Row<u32, u32>] = &[
        ("a * b + c - 5", |a, b, c| a.wrapping_mul(b).wrapping_add(c).wrapping_sub(5)),
        ("a / (b | 1) + a % 10", |a, b, _| (a / (b | 1)).wrapping_add(a % 10)),
        ("(int)a / 7", |a, _, _| (a as i32 / 7) as u32),
        ("(int)a % (int)(b << 2 | 2)", |a, b, _| (a as i32 % (b << 2 | 2) as i32) as u32),
        ("(int)a / (int)(b << 2 | 2)", |a, b, _| (a as i32 / (b << 2 | 2) as i32) as u32),
        ("__umulhi(a, b)", |a, b, _| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        ("__mulhi(a, b)", |a, b, _| ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32),
        ("__mul24(a, b)", |a, b, _| {
            ((a as i32) << 8 >> 8).wrapping_mul((b as i32) << 8 >> 8) as u32
        }),
        ("min((int)a, (int)b) ^ max(a, c)", |a, b, c| (a as i32).min(b as i32) as u32 ^ a.max(c)),
        ("abs((int)a)", |a, _, _| (a as i32).unsigned_abs()),
        ("__sad(a, b, c)", |a, b, c| (a as i32).abs_diff(b as i32).wrapping_add(c)),
        (
            "(int)a < (int)b ? c : a >= c",
            |a, b, c| if (a as i32) < b as i32 { c } else { (a >= c).into() },
        ),
        ("(int)(signed char)a * (short)b", |a, b, _| {
            (i32::from(a as i8) * i32::from(b as i16)) as u32
        }),
        ("(u32)(u16)((short)a >> 3)", |a, _, _| ((a as i16 >> 3) as u16).into()),
        (r#"PTX(u32, "add.sat.s32 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, _| {
            (a as i32).saturating_add(b as i32) as u32
        }),
        (r#"PTX(u32, "cvt.sat.s8.s32 %0, %1", "r", "r"(a))"#, |a, _, _| {
            (a as i32).clamp(-128, 127) as u32
        }),
        (r#"PTX(u32, "cvt.sat.u32.s32 %0, %1", "r", "r"(a))"#, |a, _, _| (a as i32).max(0) as u32),
        (r#"PTX(u32, "dp4a.s32.s32 %0, %1, %2, %3", "r", "r"(a), "r"(b), "r"(c))"#, |a, b, c| {
            c.wrapping_add_signed((0..4).map(|i| signed_byte(a, i) * signed_byte(b, i)).sum())
        }),
        (
            r#"PTX(u32, "dp2a.hi.u32.s32 %0, %1, %2, %3", "r", "r"(a), "r"(b), "r"(c))"#,
            |a, b, c| {
                c.wrapping_add_signed(
                    (a & 0xffff) as i32 * signed_byte(b, 2) + (a >> 16) as i32 * signed_byte(b, 3),
                )
            },
        ),
    ];
    check_u32(rows, &BOTH_ENDS);
}

#[test]
fn bits_of_32() {
    let rows: &[Row<u32, u32>] = &[
        ("(a & b | ~c) ^ a << (b & 31)", |a, b, c| (a & b | !c) ^ a << (b & 31)),
        ("(int)a >> (b & 31)", |a, b, _| (a as i32 >> (b & 31)) as u32),
        ("__popc(a) + 64 * __clz(b) + 4096 * __ffs(c)", |a, b, c| {
            a.count_ones() + 64 * b.leading_zeros() + 4096 * ((c.trailing_zeros() + 1) % 33)
        }),
        ("__brev(a)", |a, _, _| a.reverse_bits()),
        ("__funnelshift_l(a, a, b)", |a, b, _| a.rotate_left(b)),
        ("__funnelshift_rc(a, b, c)", |a, b, c| {
            ((u64::from(b) << 32 | u64::from(a)) >> c.min(32)) as u32
        }),
        ("__byte_perm(a, b, 0x0123)", |a, _, _| a.swap_bytes()),
        (r#"PTX(u32, "prmt.b32 %0, %1, %2, 0x8884", "r", "r"(a), "r"(b))"#, |a, b, _| {
            (signed_byte(a, 0) >> 7 << 8) as u32 | b & 0xff
        }),
        (r#"PTX(u32, "prmt.b32.f4e %0, %1, %2, 1", "r", "r"(a), "r"(b))"#, |a, b, _| {
            a >> 8 | b << 24
        }),
        (r#"PTX(u32, "shl.b32 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, _| a.unbounded_shl(b)),
        (r#"PTX(u32, "shr.s32 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, _| {
            (a as i32 >> b.min(31)) as u32
        }),
        (r#"PTX(u32, "bfe.s32 %0, %1, 4, 7", "r", "r"(a))"#, |a, _, _| {
            ((a as i32) << 21 >> 25) as u32
        }),
        (r#"PTX(u32, "bfe.s32 %0, %1, 28, 9", "r", "r"(a))"#, |a, _, _| (a as i32 >> 28) as u32),
        (r#"PTX(u32, "bfe.u32 %0, %1, 28, 9", "r", "r"(a))"#, |a, _, _| a >> 28),
        (r#"PTX(u32, "bfi.b32 %0, %1, %2, 8, 4", "r", "r"(a), "r"(b))"#, |a, b, _| {
            b & !0xf00 | (a & 15) << 8
        }),
        (r#"PTX(u32, "bfind.u32 %0, %1", "r", "r"(a))"#, |a, _, _| {
            a.checked_ilog2().unwrap_or(u32::MAX)
        }),
        (r#"PTX(u32, "fns.b32 %0, %1, 0, 1", "r", "r"(a))"#, |a, _, _| {
            if a == 0 { u32::MAX } else { a.trailing_zeros() }
        }),
        (
            r#"PTX(u32, "lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) | 0xaa", "r", "r"(a), "r"(b), "r"(c))"#,
            |a, b, c| a & b | c,
        ),
    ];
    check_u32(rows, &BOTH_ENDS);
}

#[test]
fn newer_instructions() {
    let rows: &[Row<u32, u32>] = &[
        (r#"PTX(u32, "szext.wrap.s32 %0, %1, 12", "r", "r"(a))"#, |a, _, _| {
            ((a as i32) << 20 >> 20) as u32
        }),
        (r#"PTX(u32, "bmsk.clamp.b32 %0, %1, 3", "r", "r"(a))"#, |a, _, _| 7u32.unbounded_shl(a)),
        (r#"PTX(u32, "max.relu.s32 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, _| {
            (a as i32).max(b as i32).max(0) as u32
        }),
        (r#"PTX(u32, "min.s16x2 %0, %1, %2", "r", "r"(a), "r"(b))"#, |a, b, _| {
            let half = |shift: u32| {
                u32::from(((a >> shift) as i16).min((b >> shift) as i16) as u16) << shift
            };
            half(0) | half(16)
        }),
        (
            r#"PTX(u32, "cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3", "r", "r"(a), "r"(b), "r"(c))"#,
            |a, b, c| c << 16 | ((a as i32).clamp(0, 255) << 8 | (b as i32).clamp(0, 255)) as u32,
        ),
    ];
    check_u32(rows, &[90]);
}

#[test]
fn arithmetic_on_64_bits() {
    let rows: &[Row<u64, u64>] = &[
        ("a * b - c", |a, b, c| a.wrapping_mul(b).wrapping_sub(c)),
        ("a / (b | 1) ^ a % 1000003", |a, b, _| (a / (b | 1)) ^ (a % 1000003)),
        ("(i64)a % (i64)(b << 2 | 2)", |a, b, _| (a as i64 % (b << 2 | 2) as i64) as u64),
        ("__umul64hi(a, b)", |a, b, _| ((u128::from(a) * u128::from(b)) >> 64) as u64),
        ("__mul64hi(a, b)", |a, b, _| ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64),
        ("(i64)(int)a * (int)b + (u64)(u32)a * (u32)c", |a, b, c| {
            ((a & 0xffff_ffff) * (c & 0xffff_ffff))
                .wrapping_add_signed(i64::from(a as i32) * i64::from(b as i32))
        }),
        ("(u64)(__popcll(a) + 128 * __clzll(b))", |a, b, _| {
            (a.count_ones() + 128 * b.leading_zeros()).into()
        }),
        ("__brevll(a) ^ (i64)b >> (c & 63)", |a, b, c| {
            a.reverse_bits() ^ (b as i64 >> (c & 63)) as u64
        }),
        ("a << 13 | a >> 51", |a, _, _| a.rotate_left(13)),
        ("max((i64)a, (i64)b)", |a, b, _| (a as i64).max(b as i64) as u64),
        (
            r#"PTX(u64, "{.reg .b64 t; add.cc.u64 t, %1, %2; addc.u64 %0, %3, 0;} //", "l", "l"(a), "l"(b), "l"(c))"#,
            |a, b, c| c.wrapping_add(a.overflowing_add(b).1.into()),
        ),
        (
            r#"PTX(u64, "{.reg .b64 t; sub.cc.u64 t, %1, %2; subc.u64 %0, %3, 0;} //", "l", "l"(a), "l"(b), "l"(c))"#,
            |a, b, c| c.wrapping_sub((a < b).into()),
        ),
        (
            r#"PTX(u64, "{.reg .b64 t; mad.lo.cc.u64 t, %1, %2, %3; madc.hi.u64 %0, %1, %2, 0;} //", "l", "l"(a), "l"(b), "l"(c))"#,
            |a, b, c| ((u128::from(a) * u128::from(b) + u128::from(c)) >> 64) as u64,
        ),
    ];
    check(("u64", |x| x), rows, &inputs(), &BOTH_ENDS, |got, wanted| got == wanted);
}
