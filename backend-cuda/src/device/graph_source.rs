//! One kernel that runs all the launches of a graph.
//!
//! Each distinct entry becomes a function of one block's indices and its launch's values. Blocks of
//! the one kernel draw shares of the work in order, from a counter. What a share waits for was
//! drawn earlier, by a block that is running, so any number of resident blocks will finish.

use std::fmt::Write;

use tilewright_ir::limits::MAX_GRID_RANK;

use crate::entry::Entry;
use crate::print::Helpers;

/// The kernel's name in its module.
pub const NAME: &str = "graph";

/// The source of the kernel for blocks of `threads`. A piece names its member by place.
pub fn source(members: &[Entry], threads: u32) -> String {
    let (mut functions, mut cases, mut helpers) =
        (String::new(), String::new(), Helpers::default());
    for (place, member) in members.iter().enumerate() {
        let (name, own, rank) =
            (member.name(), member.threads(), member.function.assumptions.grid.0.len());
        let guard =
            if own < threads { format!("if (threadIdx.x < {own}) ") } else { String::new() };
        let _ = writeln!(functions, "{}", member.definition(&mut helpers));
        let _ = writeln!(
            cases,
            "                case {place}: {guard}{name}(values + piece.values, tw::Indices<{rank}>(piece, block).of); break;"
        );
    }
    helpers.name("Piece");
    helpers.before(&format!(
        r#"{functions}static_assert(tw::most_rank == {MAX_GRID_RANK});
#line 1 "graph"
extern "C" __global__ void __launch_bounds__({threads}) {NAME}(
    const tw::Share* __restrict__ shares, const tw::Piece* __restrict__ pieces, const tw::Awaited* __restrict__ waits,
    const u64* __restrict__ values, u32* counters, u32* drawn, u32 all_shares)
{{
    for (;;) {{
        if (threadIdx.x == 0) *(u32*)shared = atomicAdd(drawn, 1);
        __syncthreads();
        const u32 number = *(u32*)shared;
        if (number >= all_shares) return;
        const tw::Share share = shares[number];
        const tw::Piece& piece = pieces[share.piece];
        for (u32 wait = piece.first_wait + threadIdx.x; wait < piece.end_wait; wait += {threads})
            tw::await(counters + waits[wait].counter, waits[wait].count);
        __syncthreads();
        _Pragma("unroll 1") for (u32 block = share.first_block; block < share.end_block; ++block) {{
            switch (piece.member) {{
{cases}            }}
            __syncthreads();
        }}
        if (threadIdx.x == 0) tw::announce(counters + share.piece, counters + piece.launch_counter);
    }}
}}
"#
    ))
}
