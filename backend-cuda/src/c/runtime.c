#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* A kernel uses only some of these helpers. */
#define TW_HELPER static inline __attribute__((unused))
#define TW_REQUIRE(holds, message) if (!(holds)) return message

/* Integers that remember their first fault. */

enum { TW_EXACT, TW_OVERFLOW, TW_BAD_DIVISION };
typedef struct { int64_t value; int fault; } tw_int;

TW_HELPER tw_int tw_of(int64_t value) { return (tw_int){value, TW_EXACT}; }
TW_HELPER tw_int tw_of_usize(uint64_t value) {
    return (tw_int){(int64_t)value, value > INT64_MAX ? TW_OVERFLOW : TW_EXACT};
}
TW_HELPER tw_int tw_result(tw_int a, tw_int b, int64_t value, int fault) {
    return (tw_int){value, a.fault ? a.fault : b.fault ? b.fault : fault};
}
TW_HELPER int tw_division_fault(tw_int a, tw_int b) {
    return b.value == 0 ? TW_BAD_DIVISION : a.value == INT64_MIN && b.value == -1 ? TW_OVERFLOW : TW_EXACT;
}
#define TW_CHECKED(name, builtin) TW_HELPER tw_int name(tw_int a, tw_int b) { \
    int64_t value; \
    bool overflows = builtin(a.value, b.value, &value); \
    return tw_result(a, b, value, overflows ? TW_OVERFLOW : TW_EXACT); }
#define TW_DIVIDING(name, op) TW_HELPER tw_int name(tw_int a, tw_int b) { \
    int fault = tw_division_fault(a, b); \
    return tw_result(a, b, fault ? 0 : a.value op b.value, fault); }
#define TW_TOTAL(name, value) TW_HELPER tw_int name(tw_int a, tw_int b) { return tw_result(a, b, value, TW_EXACT); }
TW_CHECKED(tw_add, __builtin_add_overflow)
TW_CHECKED(tw_sub, __builtin_sub_overflow)
TW_CHECKED(tw_mul, __builtin_mul_overflow)
TW_DIVIDING(tw_div, /)
TW_DIVIDING(tw_rem, %)
TW_TOTAL(tw_min, a.value < b.value ? a.value : b.value)
TW_TOTAL(tw_max, a.value > b.value ? a.value : b.value)
TW_TOTAL(tw_lt, a.value < b.value)
TW_TOTAL(tw_le, a.value <= b.value)
TW_TOTAL(tw_gt, a.value > b.value)
TW_TOTAL(tw_ge, a.value >= b.value)
TW_TOTAL(tw_eq, a.value == b.value)
TW_TOTAL(tw_ne, a.value != b.value)
TW_HELPER tw_int tw_exactdiv(tw_int a, tw_int b) {
    tw_int rest = tw_rem(a, b);
    return rest.fault ? rest : rest.value ? (tw_int){0, TW_BAD_DIVISION} : tw_div(a, b);
}
TW_HELPER tw_int tw_and(tw_int a, tw_int b) { return a.fault || !a.value ? a : tw_ne(b, tw_of(0)); }
TW_HELPER tw_int tw_or(tw_int a, tw_int b) { return tw_ne(a.fault || a.value ? a : b, tw_of(0)); }
TW_HELPER bool tw_holds(tw_int fact) { return !fact.fault && fact.value; }
TW_HELPER bool tw_is(tw_int a, int64_t value) { return !a.fault && a.value == value; }
TW_HELPER bool tw_is_multiple(tw_int a, int64_t of) { return !a.fault && a.value % of == 0; }

/* Tensors. */

typedef const tilewright_tensor *tw_tensor;

TW_HELPER bool tw_is_empty(tw_tensor t) {
    for (int axis = 0; axis < t->rank; axis++) if (t->shape[axis] == 0) return true;
    return false;
}
TW_HELPER uint64_t tw_address(tw_tensor t) { return tw_is_empty(t) ? 0 : (uintptr_t)t->data; }
/* 0 where the stride cannot matter, and so may be anything. */
TW_HELPER int64_t tw_stride(tw_tensor t, int axis) {
    return t->shape[axis] > 1 && !tw_is_empty(t) ? t->strides[axis] : 0;
}
TW_HELPER tw_int tw_abs(int64_t value) { return tw_max(tw_of(value), tw_sub(tw_of(0), tw_of(value))); }
/* The elements from the first that the axes with strides of this sign reach. */
TW_HELPER tw_int tw_reach(tw_tensor t, int sign) {
    tw_int reach = tw_of(0);
    for (int axis = 0; axis < t->rank; axis++)
        if ((tw_stride(t, axis) < 0) == (sign < 0))
            reach = tw_add(reach, tw_mul(tw_abs(tw_stride(t, axis)), tw_of(t->shape[axis] - 1)));
    return reach;
}
TW_HELPER tw_int tw_first_byte(tw_tensor t, int size) {
    return tw_sub(tw_of_usize(tw_address(t)), tw_mul(tw_reach(t, -1), tw_of(size)));
}
TW_HELPER tw_int tw_end_byte(tw_tensor t, int size) {
    return tw_add(tw_of_usize(tw_address(t)), tw_mul(tw_add(tw_reach(t, 1), tw_of(1)), tw_of(size)));
}
TW_HELPER bool tw_is_valid(tw_tensor t, int size) {
    for (int axis = 0; axis < t->rank; axis++) if (t->shape[axis] < 0) return false;
    return tw_is_empty(t) || (tw_address(t) % size == 0 && !tw_end_byte(t, size).fault
                              && tw_holds(tw_gt(tw_first_byte(t, size), tw_of(0))));
}
/* Whether each axis steps over all that the axes of smaller stride reach, as in any slice. */
TW_HELPER bool tw_is_nested(tw_tensor t) {
    for (int outer = 0; outer < t->rank && !tw_is_empty(t); outer++) {
        int64_t step = llabs(tw_stride(t, outer)), reach = 0;
        for (int inner = 0; inner < t->rank; inner++) {
            int64_t own = llabs(tw_stride(t, inner));
            if (own < step || (own == step && inner < outer)) reach += own * (t->shape[inner] - 1);
        }
        if (t->shape[outer] > 1 && reach >= step) return false;
    }
    return true;
}
TW_HELPER bool tw_are_apart(tw_tensor a, int a_size, tw_tensor b, int b_size) {
    return tw_is_empty(a) || tw_is_empty(b)
        || tw_end_byte(a, a_size).value <= tw_first_byte(b, b_size).value
        || tw_end_byte(b, b_size).value <= tw_first_byte(a, a_size).value;
}

/* What the fast entry points need. */

TW_HELPER bool tw_is_small(tw_int a) { return a.value >= 0 && a.value <= 1000000000; }
TW_HELPER bool tw_has_short_strides(tw_tensor t) {
    for (int axis = 0; axis < t->rank; axis++) if (t->shape[axis] > INT32_MAX) return false;
    if (t->rank == 0 || tw_is_empty(t)) return true;
    return (t->shape[t->rank - 1] == 1 || t->strides[t->rank - 1] == 1)
        && tw_holds(tw_le(tw_add(tw_reach(t, -1), tw_reach(t, 1)), tw_of(INT32_MAX)));
}
TW_HELPER bool tw_is_aligned(tw_tensor t, int size, int width) {
    for (int axis = 0; axis + 1 < t->rank; axis++) if (tw_stride(t, axis) % width) return false;
    return tw_address(t) % (size * width) == 0;
}

/* A tensor for the copy engine. Axes go from the last to the first. */
typedef struct {
    unsigned type, swizzle, rank;
    uint32_t tile[5];
    uint64_t address, lengths[5], strides[6];
} tw_map;

/* Completes a map whose `tile` is set. Beyond its entry in `ends`, an axis reads as zeros. */
TW_HELPER bool tw_describe(tw_map *map, tw_tensor t, int size, const tw_int *ends) {
    map->address = tw_address(t);
    map->rank = t->rank;
    for (int place = 0, axis = t->rank - 1; axis >= 0; place++, axis--) {
        tw_int len = tw_of(t->shape[axis]), end = tw_min(ends[place], len);
        if (!tw_is_small(len) || end.fault || end.value <= 0) return false;
        if (len.value > 1 && t->strides[axis] <= 0) return false;
        map->lengths[place] = end.value;
        map->strides[place] = len.value == 1 ? 16 : (uint64_t)t->strides[axis] * size;
    }
    return true;
}

/* The blocks, and what they share. */

typedef struct { tw_int lo, hi; } tw_range;

TW_HELPER bool tw_has_none(tw_range range) { return range.hi.value <= range.lo.value; }
TW_HELPER tw_int tw_span(tw_range range) { return tw_sub(range.hi, range.lo); }
TW_HELPER uint64_t tw_blocks(tw_range range, uint64_t size) { return (tw_span(range).value - 1) / size + 1; }

/* The counters and partial sums of `split_reduction`. The counters come first. */
typedef struct { tw_int bytes; int64_t counter_bytes; } tw_workspace;

/* Adds a row-major tensor, whose `data` is its offset. */
TW_HELPER tilewright_tensor tw_reserve(tw_workspace *workspace, int size, int rank, const tw_int *shape) {
    tilewright_tensor t = {.data = (void *)(uintptr_t)workspace->bytes.value, .rank = rank};
    tw_int elements = tw_of(1);
    for (int axis = rank - 1; axis >= 0; axis--) {
        t.shape[axis] = shape[axis].value;
        t.strides[axis] = elements.value;
        elements = tw_mul(elements, shape[axis]);
    }
    tw_int end = tw_add(workspace->bytes, tw_mul(elements, tw_of(size)));
    workspace->bytes = tw_mul(tw_div(tw_add(end, tw_of(255)), tw_of(256)), tw_of(256));
    if (!workspace->counter_bytes) workspace->counter_bytes = workspace->bytes.value;
    return t;
}

/* The driver. These follow cuda.h, which is then not needed. */

int cuInit(unsigned);
int cuGetErrorString(int, const char **);
int cuDevicePrimaryCtxRetain(void **, int);
int cuDeviceGetAttribute(int *, int, int);
int cuCtxGetCurrent(void **);
int cuCtxSetCurrent(void *);
int cuCtxGetDevice(int *);
int cuCtxGetId(void *, unsigned long long *);
int cuModuleLoadData(void **, const void *);
int cuModuleGetFunction(void **, void *, const char *);
int cuFuncSetAttribute(void *, int, int);
int cuMemAllocAsync(uint64_t *, size_t, void *);
int cuMemFreeAsync(uint64_t, void *);
int cuMemsetD8Async(uint64_t, unsigned char, size_t, void *);
int cuTensorMapEncodeTiled(void *, unsigned, unsigned, void *, const uint64_t *, const uint64_t *,
                           const uint32_t *, const uint32_t *, unsigned, unsigned, unsigned, unsigned);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void **, void **);
enum { TW_OUT_OF_MEMORY = 2, TW_MULTIPROCESSORS = 16, TW_MAJOR = 75, TW_MOST_SHARED = 8, TW_L2_128B = 2 };

#define TW_TRY(call) do { int status = call; if (status) return status; } while (0)

/* An entry point in one context. */
typedef struct tw_loaded {
    unsigned long long context;
    void *function;
    int multiprocessors, major;
    struct tw_loaded *next;
} tw_loaded;

typedef struct {
    const char *name;
    const unsigned char *cubin, *ptx;
    /* `resident` is 0, or for a persistent kernel the blocks that one multiprocessor holds. */
    unsigned threads, shared_bytes, resident;
    _Atomic(tw_loaded *) loaded;
} tw_entry;

/* Two threads may both load an entry, which only wastes a module. */
static int tw_load(tw_entry *entry, tw_loaded **found) {
    void *context, *module;
    tw_loaded fresh;
    int device;
    TW_TRY(cuInit(0));
    TW_TRY(cuCtxGetCurrent(&context));
    if (!context) {
        /* As CUDA's runtime does on a thread that has chosen no device. */
        TW_TRY(cuDevicePrimaryCtxRetain(&context, 0));
        TW_TRY(cuCtxSetCurrent(context));
    }
    TW_TRY(cuCtxGetId(context, &fresh.context));
    for (*found = entry->loaded; *found; *found = (*found)->next)
        if ((*found)->context == fresh.context) return 0;

    TW_TRY(cuCtxGetDevice(&device));
    TW_TRY(cuDeviceGetAttribute(&fresh.multiprocessors, TW_MULTIPROCESSORS, device));
    TW_TRY(cuDeviceGetAttribute(&fresh.major, TW_MAJOR, device));
    /* A card of a later generation refuses the cubin, and its driver then compiles the PTX. */
    if (cuModuleLoadData(&module, entry->cubin)) TW_TRY(cuModuleLoadData(&module, entry->ptx));
    TW_TRY(cuModuleGetFunction(&fresh.function, module, entry->name));
    if (entry->shared_bytes > 48 * 1024)
        TW_TRY(cuFuncSetAttribute(fresh.function, TW_MOST_SHARED, entry->shared_bytes));
    if (!(*found = malloc(sizeof fresh))) return TW_OUT_OF_MEMORY;
    fresh.next = NULL;
    **found = fresh;
    while (!atomic_compare_exchange_weak(&entry->loaded, &(*found)->next, *found)) {}
    return 0;
}

/* One parameter of an entry point. */
typedef struct { uint64_t bits; bool is_in_workspace; const tw_map *map; } tw_value;

TW_HELPER uint64_t tw_bits(const void *scalar, size_t size) {
    uint64_t bits = 0;
    memcpy(&bits, scalar, size);
    return bits;
}

typedef struct { _Alignas(128) uint64_t words[16]; } tw_parameter;

static int tw_encode(const tw_map *map, int major, tw_parameter *encoded) {
    static const uint32_t steps[5] = {1, 1, 1, 1, 1};
    TW_TRY(cuTensorMapEncodeTiled(encoded, map->type, map->rank, (void *)(uintptr_t)map->address,
                                  map->lengths, map->strides + 1, map->tile, steps, 0, map->swizzle,
                                  TW_L2_128B, 0));
    /* Some drivers set a bit that makes Blackwell fault near a small tensor. */
    uint64_t spanned = map->lengths[0] << (map->type == 4 ? 3 : map->type);
    for (unsigned axis = 1; axis < map->rank; axis++) spanned += (map->lengths[axis] - 1) * map->strides[axis];
    if (major >= 10 && spanned < 128 * 1024) encoded->words[1] &= ~(UINT64_C(1) << 21);
    return 0;
}

static int tw_queue(const tw_entry *entry, const tw_loaded *loaded, void *stream, uint64_t blocks,
                    uint64_t workspace, size_t count, const tw_value *values) {
    tw_parameter parameters[count];
    void *pointers[count];
    for (size_t place = 0; place < count; place++) {
        const tw_value *value = &values[place];
        parameters[place].words[0] = value->bits + (value->is_in_workspace ? workspace : 0);
        if (value->map) TW_TRY(tw_encode(value->map, loaded->major, &parameters[place]));
        pointers[place] = &parameters[place];
    }
    uint64_t resident = (uint64_t)entry->resident * loaded->multiprocessors;
    if (resident && resident < blocks) blocks = resident;
    uint64_t rows = (blocks - 1) / INT32_MAX + 1, z = (rows - 1) / 65535 + 1, y = (rows - 1) / z + 1;
    return cuLaunchKernel(loaded->function, (blocks - 1) / (y * z) + 1, y, z, entry->threads, 1, 1,
                          entry->shared_bytes, stream, pointers, NULL);
}

static const char *tw_launch(tw_entry *entry, void *stream, uint64_t blocks, tw_workspace workspace,
                             size_t count, const tw_value *values) {
    tw_loaded *loaded = NULL;
    uint64_t memory = 0;
    int status = tw_load(entry, &loaded);
    if (!status && workspace.counter_bytes) status = cuMemAllocAsync(&memory, workspace.bytes.value, stream);
    if (!status && memory) status = cuMemsetD8Async(memory, 0, workspace.counter_bytes, stream);
    if (!status) status = tw_queue(entry, loaded, stream, blocks, memory, count, values);
    if (memory) cuMemFreeAsync(memory, stream);
    const char *message = NULL;
    if (status && cuGetErrorString(status, &message)) message = "the driver failed";
    return message;
}

/* The kernel. */
