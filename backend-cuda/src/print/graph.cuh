//# most_rank Share Piece Awaited Indices await announce
// The tables of a graph, as `device/graph.rs` writes them.
constexpr int most_rank = 6;
struct Share { u32 piece, first_block, end_block; };
struct Piece {
    u32 member, values, first_wait, end_wait, launch_counter, unused;
    // For each variable of `blocks`: how many tiles it has here, and the number of the first.
    u32 counts[most_rank];
    u64 firsts[most_rank];
};
struct Awaited { u32 counter, count; };
template <int Rank> struct Indices {
    u64 of[Rank + 1];
    TW_INLINE Indices(const Piece& piece, u32 block) {
        each(i, Rank) {
            const int place = Rank - 1 - i;
            of[place] = piece.firsts[place] + (place == 0 ? block : block % piece.counts[place]);
            if (place > 0) block /= piece.counts[place];
        }
    }
};

// A barrier follows `await` and precedes `announce`, so one thread's fence orders the whole block's accesses.
TW_INLINE void await(const u32* counter, u32 count) {
    while (*(const volatile u32*)counter < count) {}
    __threadfence();
}
TW_INLINE void announce(u32* piece, u32* launch) {
    __threadfence();
    atomicAdd(piece, 1);
    atomicAdd(launch, 1);
}
