//! Compiles CUDA C++ with NVRTC, and runs it on buffers of words.

use tilewright_cuda::nvrtc::Nvrtc;
use tilewright_emulator::{Counters, Device, Error, Hazard, HazardKind, Launch, Module};

/// The oldest and the newest card, which NVRTC 12 and 13 compile for with different front ends.
pub const BOTH_ENDS: [u32; 2] = [61, 120];

const PRELUDE: &str = r#"
typedef unsigned u32;
typedef unsigned long long u64;
typedef long long i64;
typedef unsigned short u16;
#define KERNEL extern "C" __global__ void k
#define T threadIdx.x
#define SHARED(p) ((u32)__cvta_generic_to_shared(p))
#define ASM(...) asm volatile(__VA_ARGS__ : "memory")
#line 1 "test.rs"
"#;

/// The source's kernel is called `k`.
pub fn compile(source: &str, architecture: u32) -> Module {
    let source = format!("{PRELUDE}{source}");
    let compiled = Nvrtc::for_architecture(architecture)
        .and_then(|nvrtc| nvrtc.compile("test.cu", &source, architecture))
        .unwrap_or_else(|error| panic!("{error}"));
    Module::parse(&compiled.ptx).unwrap_or_else(|error| {
        panic!("{error}\n{}", compiled.ptx.lines().nth(error.line as usize - 1).unwrap_or(""))
    })
}

pub fn launch(blocks: u32, threads: u32) -> Launch {
    Launch::new([blocks, 1, 1], [threads, 1, 1])
}

pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn words(device: &Device, address: u64, count: usize) -> Vec<u32> {
    let mut bytes = vec![0; 4 * count];
    device.read(address, &mut bytes).unwrap();
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[derive(Debug)]
pub struct Outcome {
    pub words: Vec<u32>,
    pub counters: Counters,
    pub printed: String,
}

/// Runs a kernel whose one parameter points at a copy of `data`.
pub fn run(module: &Module, launch: &Launch, data: &[u32]) -> Result<Outcome, Error> {
    let mut device = Device::new();
    let address = device.upload(&bytes(data))?;
    let counters = device.launch(module, "k", launch, &address.to_le_bytes())?;
    Ok(Outcome {
        words: words(&device, address, data.len()),
        counters,
        printed: device.take_output(),
    })
}

#[track_caller]
pub fn clean(result: Result<Outcome, Error>) -> Outcome {
    result.unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
pub fn expect(kind: HazardKind, result: Result<Outcome, Error>) -> Hazard {
    match result {
        Err(Error::Hazard(hazard)) if hazard.kind == kind => *hazard,
        Err(error) => panic!("expected a {kind}, got: {error}"),
        Ok(_) => panic!("expected a {kind}, but the kernel ran to its end"),
    }
}

/// A reproducible stream of bits.
pub fn noise(mut state: u64) -> impl FnMut() -> u64 {
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state ^ state >> 29).rotate_left(17)
    }
}

/// Every triple of `edges`, and then `random` random ones.
pub fn triples(edges: &[u64], random: usize, mut draw: impl FnMut() -> u64) -> Vec<[u64; 3]> {
    let n = edges.len();
    let crossed = (0..n * n * n).map(|i| [edges[i % n], edges[i / n % n], edges[i / n / n]]);
    crossed.chain((0..random).map(|_| [draw(), draw(), draw()])).collect()
}

/// Evaluates C++ expressions of `a`, `b` and `c`, which have type `ty`, for each triple of bit
/// patterns. Gives the bits of each expression's value for each triple.
pub fn evaluate(
    ty: &str,
    expressions: &[&str],
    inputs: &[[u64; 3]],
    architecture: u32,
) -> Vec<Vec<u64>> {
    let stride = 3 + expressions.len();
    let stores = expressions.iter().zip(3..).map(|(text, i)| format!("row[{i}] = bits({text});\n"));
    let source = format!(
        r#"template <class V> __device__ u64 bits(V v) {{ u64 x = 0; memcpy(&x, &v, sizeof v); return x; }}
        template <class V> __device__ V from(u64 x) {{ V v; memcpy(&v, &x, sizeof v); return v; }}
        #define PTX(R, text, out, ...) [&] {{ R r; asm(text ";" : "=" out(r) : __VA_ARGS__); return r; }}()
        KERNEL(u64* rows) {{
            u64* row = rows + (blockIdx.x * 32 + T) * {stride};
            if (blockIdx.x * 32 + T >= {count}) return;
            {ty} a = from<{ty}>(row[0]), b = from<{ty}>(row[1]), c = from<{ty}>(row[2]);
            {stores}
        }}"#,
        count = inputs.len(),
        stores = stores.collect::<String>(),
    );
    let row = |input: &[u64; 3]| {
        input.iter().copied().chain(expressions.iter().map(|_| 0)).collect::<Vec<_>>()
    };
    let data: Vec<u32> =
        inputs.iter().flat_map(row).flat_map(|x| [x as u32, (x >> 32) as u32]).collect();
    let shape = launch(inputs.len().div_ceil(32) as u32, 32);
    let words = clean(run(&compile(&source, architecture), &shape, &data)).words;
    let value = |at: usize| u64::from(words[2 * at]) | u64::from(words[2 * at + 1]) << 32;
    (3..stride)
        .map(|column| (0..inputs.len()).map(|i| value(i * stride + column)).collect())
        .collect()
}

/// A C++ expression and what it should give.
pub type Row<T, R> = (&'static str, fn(T, T, T) -> R);

/// Checks each row on each input. `agrees` compares the emulator's bits with the expected value.
pub fn check<T: Copy + std::fmt::Debug, R: Copy + std::fmt::Debug>(
    (ty, from_bits): (&str, fn(u64) -> T),
    rows: &[Row<T, R>],
    inputs: &[[u64; 3]],
    architectures: &[u32],
    agrees: impl Fn(u64, R) -> bool,
) {
    let expressions: Vec<_> = rows.iter().map(|row| row.0).collect();
    let mut faults = Vec::new();
    for &architecture in architectures {
        for ((text, expected), results) in
            rows.iter().zip(evaluate(ty, &expressions, inputs, architecture))
        {
            faults.extend(inputs.iter().zip(results).find_map(|(input, got)| {
                let [a, b, c] = input.map(from_bits);
                let wanted = expected(a, b, c);
                let fault = || format!("sm_{architecture}: {text} of {a:x?}, {b:x?}, {c:x?} gave {got:#x}, not {wanted:x?}");
                (!agrees(got, wanted)).then(fault)
            }));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// [`check`] for rows that take and give exact words.
pub fn check_words(rows: &[Row<u32, u32>], inputs: &[[u64; 3]], architectures: &[u32]) {
    let agrees = |got: u64, wanted: u32| got == u64::from(wanted);
    check(("u32", |x| x as u32), rows, inputs, architectures, agrees);
}
