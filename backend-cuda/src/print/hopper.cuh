//# warp
// The shuffle tells the assembler that it is the same in every lane.
TW_INLINE u32 warp() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

//# elect
// True in one lane of the warp.
TW_INLINE bool elect() {
    u32 is_chosen;
    asm volatile("{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff; selp.u32 %0, 1, 0, chosen; }" : "=r"(is_chosen));
    return is_chosen;
}

//# give_registers take_registers
template <int Kept> TW_INLINE void give_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(Kept)); }
template <int Wanted> TW_INLINE void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(Wanted)); }

//# fence_proxy
// Orders this thread's accesses to shared memory before those of `wgmma` and the copy engine.
TW_INLINE void fence_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

//# init_mbarrier expect_bytes wait_for_mbarrier release_mbarrier
// An `mbarrier` completes a round when it has had all its arrivals, and all the bytes that they expect.
template <int Arrivals> TW_INLINE void init_mbarrier(u64* barrier) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"((u32)__cvta_generic_to_shared(barrier)), "r"(Arrivals) : "memory");
}
template <int Bytes> TW_INLINE void expect_bytes(u64* barrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"((u32)__cvta_generic_to_shared(barrier)), "r"(Bytes) : "memory");
}
// Waits until the latest round with this parity is complete.
TW_INLINE void wait_for_mbarrier(u64* barrier, u32 parity) {
    asm volatile("{ .reg .pred done;\nagain: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra again; }"
        :: "r"((u32)__cvta_generic_to_shared(barrier)), "r"(parity) : "memory");
}
// One arrival for the whole warp.
TW_INLINE void release_mbarrier(u64* barrier) {
    __syncwarp();
    asm volatile("{ .reg .pred first; setp.eq.u32 first, %1, 0;\n@first mbarrier.arrive.shared::cta.b64 _, [%0]; }"
        :: "r"((u32)__cvta_generic_to_shared(barrier)), "r"(threadIdx.x % 32) : "memory");
}

//# TensorMap copy_tensor
struct alignas(64) TensorMap { u64 opaque[16]; };
#if __CUDA_ARCH__ >= 1000
#define TW_SHARED "shared::cta"
#else
#define TW_SHARED "shared::cluster"
#endif
#define TW_COPY(rank, corner, ...) \
    asm volatile("cp.async.bulk.tensor." #rank "d." TW_SHARED ".global.mbarrier::complete_tx::bytes [%0], [%2, {" corner "}], [%1];" \
        :: "r"((u32)__cvta_generic_to_shared(to)), "r"((u32)__cvta_generic_to_shared(barrier)), "l"(&map), __VA_ARGS__ : "memory")
// Starts the copy of the box with this corner, from the last index to the first. Its bytes count on `barrier`.
template <class... Int> TW_INLINE void copy_tensor(void* to, u64* barrier, const TensorMap& map, Int... corner) {
    const int at[] = {(int)corner...};
    if constexpr (sizeof...(Int) == 1) TW_COPY(1, "%3", "r"(at[0]));
    else if constexpr (sizeof...(Int) == 2) TW_COPY(2, "%3, %4", "r"(at[0]), "r"(at[1]));
    else if constexpr (sizeof...(Int) == 3) TW_COPY(3, "%3, %4, %5", "r"(at[0]), "r"(at[1]), "r"(at[2]));
    else if constexpr (sizeof...(Int) == 4) TW_COPY(4, "%3, %4, %5, %6", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]));
    else TW_COPY(5, "%3, %4, %5, %6, %7", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]));
}

//# describe: keep
// The descriptor of the matrix that lies `chunks` of 16 bytes past `tile`. `Leading` and `Stride` are PTX's
// two byte offsets.
template <int RowBytes, int Leading, int Stride> TW_INLINE u64 describe(const void* tile, u32 chunks) {
    constexpr u32 swizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : RowBytes == 32 ? 3 : 0;
    const u32 low = keep((u32)__cvta_generic_to_shared(tile) >> 4 & 0x3fff | Leading / 16 % 0x4000 << 16) + chunks;
    u64 both;
    asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "n"(Stride / 16 % 0x4000 | swizzle << 30));
    return both;
}

//# pin begin_products commit_products wait_for_products: Vector
// Keeps the compiler from moving work on these registers past the fences and waits around `wgmma`.
TW_INLINE void pin(float& x) { asm volatile("" : "+f"(x) :: "memory"); }
TW_INLINE void pin(int& x) { asm volatile("" : "+r"(x) :: "memory"); }
template <class T, int N> TW_INLINE void pin(Vector<T, N>& x) { asm volatile("" : "+r"(x.words[0]) :: "memory"); }
TW_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TW_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Running> TW_INLINE void wait_for_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Running) : "memory"); }
