//! One small kernel for each fault, beside its repair where it has one.

use tilewright_emulator::HazardKind::{self, *};
use tilewright_emulator::{Device, Error, Hazard, Launch, Space};

use crate::support::{Outcome, clean, compile, expect, launch, run};

/// Runs a body on one block of 64 threads, with 128 words at `x` and 128 shared ones at `s`.
fn block(body: &str) -> Result<Outcome, Error> {
    let source = format!(
        "KERNEL(u32* x) {{ __shared__ __align__(128) u32 s[128]; __shared__ u64 bar; {body} }}"
    );
    run(&compile(&source, 90), &launch(1, 64), &(1..=128).collect::<Vec<_>>())
}

/// The body is clean with `fix` in place of each `FIX`, and has the hazard without it.
#[track_caller]
fn needs(fix: &str, kind: HazardKind, body: &str) -> Hazard {
    clean(block(&body.replace("FIX", fix)));
    expect(kind, block(&body.replace("FIX", r#"ASM("" ::);"#)))
}

#[test]
fn a_race_names_both_threads_the_address_and_the_source_lines() {
    let hazard = needs("__syncthreads();", Race, "s[T] = x[T];\nFIX\nx[T] = s[T ^ 32];");
    assert_eq!((hazard.site.thread, hazard.others[0].thread), ([32, 0, 0], [0, 0, 0]));
    assert_eq!(hazard.address.unwrap().space, Space::Shared);
    let line =
        |site: &tilewright_emulator::Site| site.location.source.as_ref().unwrap().to_string();
    assert!(
        line(&hazard.site).ends_with("test.rs:1") && line(&hazard.others[0]).ends_with("test.rs:3")
    );
    let text = hazard.to_string();
    assert!(text.starts_with("race at shared address 0x") && text.contains("`st.shared"), "{text}");
}

#[test]
fn an_inlined_helper_points_at_its_caller_too() {
    let source = "__device__ void put(u32* p) { *p = T; }\nKERNEL(u32* x) {\nput(x);\n}";
    let location = expect(Race, run(&compile(source, 80), &launch(1, 2), &[0])).site.location;
    assert_eq!((location.source.unwrap().line, location.inlined_at.unwrap().line), (1, 3));
}

#[test]
fn races_within_a_block() {
    needs(
        "__syncthreads();",
        Race,
        "s[T] = T; __syncthreads(); x[T] = s[63 - T]; FIX s[T] = 99; __syncthreads(); x[T] += s[0];",
    );
    needs("__syncthreads();", Race, "x[T] = 0; FIX x[64 + T] = x[63 - T];");
    needs("__syncwarp();", Race, "s[T] = T; FIX x[T] = s[T ^ 1];");
    needs("__syncthreads();", Race, "if (T == 0) x[0] = 0; FIX atomicAdd(x, 1);");
    needs("__syncthreads();", Race, "atomicAdd(x, 1); FIX if (T == 63) x[1] = x[0];");
    // A warp's barrier does nothing for the other warp.
    expect(Race, block("s[T] = T; __syncwarp(); x[T] = s[T ^ 32];"));
}

#[test]
fn one_late_reader_among_many_is_remembered() {
    let body = r#"
        if (T == 0) s[0] = 5;
        __syncthreads();
        x[T] = s[0];
        if (T < 63) __syncwarp(T < 32 ? ~0u : ~0u >> 1);
        FIX
        if (T == 32) { ASM("" ::); s[0] = 6; x[64] = ((volatile u32*)s)[0]; }"#;
    needs("__syncthreads();", Race, body);
}

#[test]
fn neighbouring_bytes_and_equal_values_do_not_race() {
    clean(block("((char*)x)[T] = T; ((short*)x)[32 + T] = T;"));
    clean(block("s[0] = x[0]; __syncwarp(); x[64 + T] = ((volatile u32*)s)[0];"));
    expect(Race, block("x[0] = T / 32;"));
    expect(Race, block("if (T == 0) x[0] = 0; if (T == 63) ((char*)x)[3] = 1;"));
}

#[test]
fn a_racing_load_counts_only_if_its_thread_uses_the_value() {
    let load = r#"u32 v; ASM("ld.global.u32 %0, [%1];" : "=r"(v) : "l"(x));"#;
    for writer in [0, 63] {
        let update = format!("{load} if (T == {writer}) x[0] = v + 1;");
        assert_eq!(clean(block(&update)).words[0], 2);
        for user in [1, 40] {
            expect(Race, block(&format!("{update} if (T == {user}) x[1] = v * v;")));
        }
        expect(Race, block(&format!("{update} if (T == 40 && v > 5) x[1] = 0;")));
    }
    expect(Race, block("if (T < 32) x[0] += 1;"));
    needs("v = __shfl_xor_sync(~0u, v, 1);", Race, "u32 v = x[T]; FIX x[T ^ 1] = v + 1;");
}

#[test]
fn a_non_coherent_load_must_not_follow_a_write_of_the_launch() {
    let load = |index: &str| {
        format!(
            r#"x[T] = 0; __syncthreads(); ASM("ld.global.nc.u32 %0, [%1];" : "=r"(x[T]) : "l"(x + {index}));"#
        )
    };
    assert_eq!(clean(block(&load("64 + T"))).words[0], 65);
    assert!(expect(Race, block(&load("T"))).message.contains("non-coherent"));
}

#[test]
fn a_copy_owns_both_ends_until_its_wait() {
    let copy =
        r#"ASM("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(SHARED(s + T)), "l"(x + T));"#;
    let (commit, wait) =
        (r#"ASM("cp.async.commit_group;" ::);"#, r#"ASM("cp.async.wait_group 0;" ::);"#);
    needs(wait, MissingWait, &format!("{copy} {commit} FIX x[64 + T] = s[T];"));
    needs(wait, MissingWait, &format!("{copy} {commit} FIX x[T] = 0;"));
    needs(
        wait,
        MissingWait,
        &format!("{copy} {commit} FIX __syncthreads(); x[64 + T] = s[63 - T];"),
    );
    needs(commit, MissingWait, &format!("{copy} FIX {wait} x[64 + T] = s[T];"));
    needs(
        commit,
        MissingWait,
        &format!(r#"{copy} {commit} FIX ASM("cp.async.wait_group 1;" ::); x[64 + T] = s[T];"#),
    );
    // A wait tells only the thread that waits.
    needs("__syncthreads();", Race, &format!("{copy} {commit} {wait} FIX x[64 + T] = s[T ^ 1];"));
}

const INIT: &str = r#"if (T == 0) ASM("mbarrier.init.shared.b64 [%0], COUNT;" :: "r"(SHARED(&bar))); __syncthreads();"#;
const WAIT: &str = r#"ASM("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again;}" :: "r"(SHARED(&bar)));"#;

#[test]
fn an_mbarrier_orders_what_its_arrivals_did() {
    let arrive = r#"ASM("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(SHARED(&bar)));"#;
    let body = |count: &str| {
        format!("{} s[T] = T; {arrive} FIX x[T] = s[63 - T];", INIT.replace("COUNT", count))
    };
    needs(WAIT, Race, &body("64"));
    let stuck = expect(Deadlock, block(&body("65").replace("FIX", WAIT)));
    assert!(stuck.site.location.opcode.starts_with("mbarrier.try_wait") && stuck.address.is_some());
    let by_one_lane = format!(
        "{} s[T] = T; FIX if (T % 32 == 0) {arrive} {WAIT} x[T] = s[63 - T];",
        INIT.replace("COUNT", "2")
    );
    needs("__syncwarp();", Race, &by_one_lane);
    expect(UnwrittenRead, block(arrive));
}

#[test]
fn copies_can_signal_an_mbarrier() {
    let body = format!(
        r#"{} ASM("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(SHARED(s + T)), "l"(x + T));
        ASM("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(SHARED(&bar)));
        FIX x[64 + T] = s[T ^ 1];"#,
        INIT.replace("COUNT", "64")
    );
    needs(WAIT, MissingWait, &body);
}

#[test]
fn bulk_copies_need_their_bytes_expected_their_fence_and_their_wait() {
    let load = |expected: u32| {
        format!(
            r#"{} if (T == 0) {{
                ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], {expected};" :: "r"(SHARED(&bar)));
                for (int i = 0; i < 64; i += 32)
                    ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];"
                        :: "r"(SHARED(s + i)), "l"(x + i), "r"(SHARED(&bar)));
            }} {WAIT} x[64 + T] = s[T];"#,
            INIT.replace("COUNT", "1")
        )
    };
    assert_eq!(clean(block(&load(256))).words[64..], (1..=64).collect::<Vec<_>>());
    expect(MissingWait, block(&load(128)));
    expect(Deadlock, block(&load(384)));
    expect(MissingWait, block(&load(256).replace(&format!("{WAIT} x[64 + T] = s[T];"), "")));

    let fence = r#"ASM("fence.proxy.async.shared::cta;" ::);"#;
    let store = r#"if (T == 0) ASM("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], 256; cp.async.bulk.commit_group;" :: "l"(x), "r"(SHARED(s)));"#;
    let (read, written) = (
        r#"ASM("cp.async.bulk.wait_group.read 0;" ::);"#,
        r#"ASM("cp.async.bulk.wait_group 0;" ::);"#,
    );
    let stored = format!("s[T] = T; {fence} __syncthreads(); {store}");
    assert_eq!(clean(block(&format!("{stored} {read}"))).words[..3], [1, 3, 5]);
    needs(fence, MissingProxyFence, &format!("s[T] = T; FIX __syncthreads(); {store} {read}"));
    expect(
        MissingProxyFence,
        block(&format!("s[T] = T; if (T == 0) {fence} __syncthreads(); {store} {read}")),
    );
    needs(read, MissingWait, &format!("{stored} FIX"));
    needs(written, MissingWait, &format!("{stored} {read} FIX if (T == 0) x[64] = x[1];"));
}

#[test]
fn a_bulk_copy_needs_a_fence_after_what_threads_did_to_its_target() {
    let fence = r#"ASM("fence.proxy.async;" ::);"#;
    let refill = |before: &str| {
        format!(
            r#"s[T] = T; {fence} {} {before} if (T == 0) {{
                ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" :: "r"(SHARED(&bar)));
                ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
                    :: "r"(SHARED(s)), "l"(x), "r"(SHARED(&bar)));
            }} {WAIT}"#,
            INIT.replace("COUNT", "1")
        )
    };
    let read = "x[64 + T] = s[63 - T];";
    let hazard = needs(fence, MissingProxyFence, &refill(&format!("{read} FIX __syncthreads();")));
    assert!(hazard.message.ends_with("an ordinary read and this write"), "{hazard}");
    assert!(hazard.others[0].location.opcode.starts_with("ld.shared"), "{hazard}");
    needs(fence, MissingProxyFence, &refill("s[T] = 0; FIX __syncthreads();"));
    // The fence must lie on the way from each reader to the copy.
    clean(block(&refill(&format!("{read} __syncthreads(); if (T == 0) {fence}"))));
    expect(
        MissingProxyFence,
        block(&refill(&format!("{read} if (T < 32) {fence} __syncthreads();"))),
    );
    expect(
        MissingProxyFence,
        block(&refill(&format!("{read} __syncthreads(); if (T == 32) {fence}"))),
    );

    let store = r#"if (T == 0) ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" :: "l"(x + 64), "r"(SHARED(s)));"#;
    // The engine's own read in between does not stand for the threads'.
    let between = format!(
        "x[T] = s[63 - T]; ASM(\"fence.proxy.async.global;\" ::); FIX __syncthreads(); {store}"
    );
    needs(fence, MissingProxyFence, &refill(&between));
    let in_global = format!(
        r#"s[T] = x[64 + T]; ASM("fence.proxy.async.shared::cta;" ::); FIX __syncthreads(); {store}"#
    );
    needs(fence, MissingProxyFence, &in_global);
}

#[test]
fn reads_of_what_nothing_wrote() {
    let hazard =
        expect(UnwrittenRead, block("if (T != 40) s[T] = T; __syncthreads(); x[T] = s[63 - T];"));
    assert_eq!(hazard.site.thread, [23, 0, 0]);
    expect(UnwrittenRead, block("u32 own[9]; own[x[T] % 2] = 1; x[T] = own[x[T] % 9];"));

    let (module, mut device) = (compile("KERNEL(u32* x) { x[0] = x[1]; }", 80), Device::new());
    let x = device.alloc(8).unwrap();
    device.write(x, &[1; 7]).unwrap();
    let error = device.launch(&module, "k", &launch(1, 1), &x.to_le_bytes()).unwrap_err();
    let hazard = error.hazard().unwrap();
    assert_eq!((hazard.kind, hazard.address.unwrap().address), (UnwrittenRead, x + 7));
}

/// NVRTC loads a row of seven bytes as eight, and says so in a pragma.
#[test]
fn bytes_that_a_widened_load_does_not_use_are_not_checked() {
    let load = |mask: u32, before: &str| {
        block(&format!(
            r#"char* row = (char*)s + 8 * T;
            for (int i = 0; i < 8; i++) if (i != 2 && i != 7) ((volatile char*)row)[i] = i;
            {before}
            u32 low, high;
            ASM(".pragma \"used_bytes_mask {mask:#x}\"; ld.shared.v2.u32 {{%0, %1}}, [%2];"
                : "=r"(low), "=r"(high) : "r"(SHARED(row)));
            x[T] = low ^ high;"#
        ))
    };
    clean(load(0x7b, ""));
    for (mask, byte) in [(0x7f, 2), (0xfb, 7)] {
        assert_eq!(expect(UnwrittenRead, load(mask, "")).address.unwrap().address % 8, byte);
    }
    let neighbour_writes = "((volatile char*)s)[8 * (T ^ 32) + 7] = 1;";
    clean(load(0x7b, neighbour_writes));
    expect(Race, load(0xfb, neighbour_writes));
}

#[test]
fn stray_and_misaligned_addresses() {
    let past = expect(OutOfBounds, block("x[65 + T] = 0;"));
    assert_eq!(past.site.thread, [63, 0, 0]);
    assert_eq!(past.message, "a write of 4 bytes is at offset 512 of an allocation of 512 bytes");
    assert!(expect(OutOfBounds, block("x[(int)T - 1] = 0;")).message.contains("offset -4"));
    expect(OutOfBounds, block("s[T * x[T]] = 1; __syncthreads(); x[T] = s[0];"));
    let into_next = "__shared__ u32 t[64]; s[T] = t[T] = T; __syncthreads();
        if (T == 0) { s[127 + x[0]] = 1; t[63 + x[0]] = 1; } __syncthreads(); x[T] = s[T] + t[T];";
    assert!(expect(OutOfBounds, block(into_next)).message.contains("every shared variable"));
    expect(OutOfBounds, block("*(u32*)(u64)(x[0] - 1) = 1;"));
    expect(Misaligned, block("*(uint4*)(x + 2 * T % 64) = make_uint4(1, 2, 3, 4);"));
    expect(
        Misaligned,
        block(r#"ASM("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(SHARED(s)), "l"(x + 1));"#),
    );
}

#[test]
fn divergent_barriers() {
    expect(DivergentBarrier, block("if (T < 16) __syncthreads(); x[T] = 0;"));
    expect(DivergentBarrier, block("if (T < 32) __syncthreads(); x[T] = 0;"));
    expect(DivergentBarrier, block("for (u32 i = 0; i < x[T]; i++) __syncthreads(); x[T] = 0;"));
    expect(
        DivergentBarrier,
        block(r#"ASM("{.reg .pred p; setp.lt.u32 p, %0, 5; @p bar.sync 0;}" :: "r"(T));"#),
    );
    expect(DivergentBarrier, block("if (T % 2) x[T] = __shfl_sync(~0u, T, 0); __syncthreads();"));
    expect(DivergentBarrier, block("x[T] = __shfl_sync(0xffff, T, 0);"));
}

#[test]
fn warps_at_different_barriers_deadlock() {
    let hazard = expect(
        Deadlock,
        block(r#"if (T < 32) ASM("bar.sync 1, 64;" ::); else ASM("bar.sync 2, 64;" ::);"#),
    );
    assert_eq!((hazard.site.thread, hazard.others[0].thread), ([0, 0, 0], [32, 0, 0]));
    expect(Deadlock, block("while (*(volatile u32*)x != 0);"));
}

#[test]
fn a_kernel_that_never_ends_is_stopped_at_its_budget() {
    let module = compile("KERNEL(u32* x) { for (;;) { x[T]++; __syncthreads(); } }", 80);
    let error = run(&module, &Launch { budget: 3_000_000, ..launch(1, 64) }, &[0; 64]).unwrap_err();
    assert!(matches!(error, Error::BudgetExceeded { budget: 3_000_000, .. }), "{error}");
    let finite = compile("KERNEL(u32* x) { x[T] = 1; }", 80);
    let needed = clean(run(&finite, &launch(1, 64), &[0; 64])).counters.instructions;
    clean(run(&finite, &Launch { budget: needed, ..launch(1, 64) }, &[0; 64]));
    assert!(run(&finite, &Launch { budget: needed - 1, ..launch(1, 64) }, &[0; 64]).is_err());
}

#[test]
fn an_old_access_is_still_known_after_a_long_run() {
    let body = r#"
        if (T == 0) x[127] = 0;
        for (int i = 0; i < 100000; i++) { x[T] += i; ASM("" ::); }
        FIX
        if (T == 63) x[126] = x[127];"#;
    assert_eq!(
        needs("__syncthreads();", Race, body).others[0].location.source.as_ref().unwrap().line,
        2
    );
}
