//! Shuffles, votes and barriers.

use crate::support::{BOTH_ENDS, Row, check_words, clean, compile, launch, run};

/// Checks expressions of `a`, which is the lane's index times three.
fn check_lanes(rows: &[Row<u32, u32>], architectures: &[u32]) {
    let inputs: Vec<_> = (0..32).map(|lane| [3 * lane, lane, 0]).collect();
    check_words(rows, &inputs, architectures);
}

#[test]
fn shuffles_and_votes() {
    let rows: &[Row<u32, u32>] = &[
        ("__shfl_sync(~0u, a, 5)", |_, _, _| 15),
        ("__shfl_sync(~0u, a, b + 1, 8)", |_, lane, _| 3 * (lane / 8 * 8 + (lane + 1) % 8)),
        ("__shfl_up_sync(~0u, a, 3, 16)", |a, lane, _| if lane % 16 < 3 { a } else { a - 9 }),
        ("__shfl_down_sync(~0u, a, 3, 16)", |a, lane, _| if lane % 16 < 13 { a + 9 } else { a }),
        ("__shfl_xor_sync(~0u, a, 6)", |_, lane, _| 3 * (lane ^ 6)),
        ("__shfl_xor_sync(b < 16 ? 0xffff : 0xffff0000, a, 1)", |_, lane, _| 3 * (lane ^ 1)),
        ("__ballot_sync(~0u, a % 2)", |_, _, _| 0xaaaa_aaaa),
        ("__all_sync(~0u, a < 93) + 2 * __any_sync(~0u, a == 93)", |_, _, _| 2),
        ("b < 4 ? __ballot_sync(0xf, a > 0) : 0", |_, lane, _| if lane < 4 { 0xe } else { 0 }),
        (r#"PTX(u32, "mov.u32 %0, %%lanemask_lt", "r", "r"(a))"#, |_, lane, _| (1 << lane) - 1),
    ];
    check_lanes(rows, &BOTH_ENDS);
    let newer: &[Row<u32, u32>] = &[
        ("__match_any_sync(~0u, b / 8)", |_, lane, _| 0xff << (lane / 8 * 8)),
        ("__reduce_add_sync(~0u, a)", |_, _, _| 3 * 31 * 16),
        ("__reduce_min_sync(~0u, 5 - (int)a)", |_, _, _| -88i32 as u32),
    ];
    check_lanes(newer, &[80]);
}

#[test]
fn threads_reconverge_after_a_loop_of_uneven_length() {
    let source = "KERNEL(u32* x) {
        u32 total = 0;
        for (u32 i = 0; i < x[T]; i++) if (__builtin_expect(i % 5 == T % 3, 0)) total += __sinf(i) < 2;
        x[T] = __activemask() + (total > 100);
    }";
    let data: Vec<u32> = (0..32).collect();
    for architecture in BOTH_ENDS {
        assert_eq!(
            clean(run(&compile(source, architecture), &launch(1, 32), &data)).words,
            [u32::MAX; 32]
        );
    }
}

#[test]
fn barriers_count_votes_and_ignore_threads_that_left_at_once() {
    let source = "KERNEL(u32* x) {
        if (T >= 70) return;
        x[T] = __syncthreads_count(T % 2) + 100 * __syncthreads_or(T == 69) + 1000 * __syncthreads_and(T < 69);
    }";
    for architecture in BOTH_ENDS {
        assert_eq!(
            clean(run(&compile(source, architecture), &launch(1, 128), &[0; 70])).words,
            [135; 70]
        );
    }
}

#[test]
fn named_barriers_hand_data_from_a_producer_to_a_consumer() {
    let source = r#"KERNEL(u32* x) {
        __shared__ u32 slot[32];
        for (u32 i = 1; i <= 3; i++) {
            if (T < 32) {
                if (i > 1) ASM("bar.sync 2, 64;" ::);
                slot[T] = i * T;
                ASM("bar.arrive 1, 64;" ::);
            } else if (T < 64) {
                ASM("bar.sync 1, 64;" ::);
                x[T - 32] += slot[63 - T];
                if (i < 3) ASM("bar.arrive 2, 64;" ::);
            }
        }
    }"#;
    let outcome = clean(run(&compile(source, 80), &launch(1, 96), &[0; 32]));
    assert_eq!(outcome.words, (0..32).rev().map(|t| 6 * t).collect::<Vec<_>>());
}

#[test]
fn halves_of_a_warp_meet_at_different_instructions() {
    for barrier in ["bar.warp.sync 0xffffffff;", "barrier.sync 0;"] {
        let source = format!(
            r#"KERNEL(u32* x) {{
                __shared__ u32 slot[16];
                if (T < 16) {{ slot[T] = T + 1; ASM("{barrier} // first" ::); }}
                else {{ ASM("{barrier} // second" ::); x[T - 16] = slot[T - 16]; }}
            }}"#
        );
        let outcome = clean(run(&compile(&source, 80), &launch(1, 32), &[0; 16]));
        assert_eq!(outcome.words, (1..=16).collect::<Vec<_>>());
    }
}
