//! Mangled schedules and PTX get an answer or an error, and never a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use tilewright_draw::{Rng, backend, seeds};
use tilewright_emulator::Module;
use tilewright_schedule::check_written;
use tilewright_schedule::steps::MENU;
use tilewright_syntax::SourceFile;

use crate::{SEEDS, each_seed};

const KERNEL: &str = "
fn matmul<T: Float<Acc = f32>>(a: &Tensor<T, M, K>, b: &Tensor<T, K, N>, w: &Tensor<f32, N>,
                               from: usize, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let mut acc = full((m, n), 0.0f32);
        for r in 0..3 {
            for k in tiles(from..K) {
                acc += a.load((m, k)).dot(b.load((k, n)), k) * w.load(n);
            }
        }
        y.store((m, n), acc);
    }
}";

/// Numbers at the edges of what a field holds, and pieces of other syntax.
const ODD_WORDS: &[&str] = &[
    "0",
    "1",
    "-1",
    "3",
    "31",
    "255",
    "256",
    "1024",
    "65536",
    "1048576",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "99999999999999999999999",
    "0x",
    "0f7FC00000",
    "1.5",
    "1e999",
    "\"\"",
    "\"é\"",
    "é",
    "'a'",
    "r#fn",
    "_",
    "()",
    "[]",
    "{}",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "<",
    ">",
    "<<",
    ",",
    ";",
    ":",
    "=",
    "==",
    "+",
    "-",
    "*",
    "/",
    "%",
    "!",
    "|",
    "@",
    ".",
    "..",
    "#",
    "/*",
    "//",
    "\"",
    "\n",
    "\0",
];

/// Names, numbers and single other characters.
fn words(text: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let pieces = text.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
    pieces.map(|piece| str::from_utf8(piece).expect("no character is cut")).collect()
}

/// `text` with a few words dropped, repeated, or replaced by its others or by odd ones.
fn mangle(rng: &mut Rng, text: &str) -> String {
    let (all, mut kept) = (words(text), words(text));
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    for _ in 0..rng.u32(1..4) {
        let (at, odd) = (rng.usize(..kept.len().max(1)), ODD_WORDS[rng.usize(..ODD_WORDS.len())]);
        let end = kept.len().min(at + rng.usize(1..4));
        let number = (at..kept.len()).find(|&it| is_number(kept[it]));
        let name = (at..kept.len()).find(|&it| kept[it].starts_with(char::is_alphabetic));
        let names = Vec::from_iter(all.iter().filter(|it| it.starts_with(char::is_alphabetic)));
        match (rng.u32(..12), number, name) {
            (0..=3, Some(number), _) => kept[number] = ODD_WORDS[rng.usize(..16)],
            (4..=6, _, Some(name)) => kept[name] = names[rng.usize(..names.len())],
            (7, ..) => drop(kept.drain(at..end)),
            (8, ..) => {
                drop(kept.splice(at..at, kept[at..end].repeat(rng.choice([1, 2, 300]).unwrap())))
            }
            (9, ..) if rng.u32(..4) == 0 => kept.truncate(at),
            (9 | 10, ..) => drop(kept.splice(at..end, [odd])),
            _ => kept.insert(at, odd),
        }
    }
    kept.concat()
}

#[test]
fn a_mangled_schedule_is_accepted_or_refused() {
    let heads = ["", "target = cpu,", "target = sm_90,", "target = trainium,", "target = \"t4\","];
    let whens =
        ["", "", "when(T = [f16], M * N <= 16 / from),", "when(K = [64], !(M.min(N) > 1 << 4)),"];
    each_seed(seeds(SEEDS, 300), |seed| {
        let rng = &mut Rng::with_seed(seed);
        let steps = (0..rng.u32(1..6)).map(|_| MENU[rng.usize(..MENU.len())].example);
        let steps = Vec::from_iter(steps).join(", ");
        let first = rng.choice(["", "tile(m = 64, n = 64, k = 32), stage(a, b),"]).unwrap();
        let (head, when) = (rng.choice(heads).unwrap(), rng.choice(whens).unwrap());
        let schedule = mangle(rng, &format!("{head} {when} {first} {steps}"));
        let source = format!("#[kernel(specialize(T = [f16]))] #[schedule({schedule})] {KERNEL}");
        let check = || {
            let file = SourceFile::read(&source).ok().filter(|it| it.kernels().count() > 0)?;
            check_written(&file.parse(0).ok()?.definition, &backend).err()
        };
        let refusal =
            catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|_| panic!("{schedule}"));
        let refusal = refusal.map(|it| it.message).unwrap_or_default();
        assert!(!refusal.contains("internal error"), "{schedule}: {refusal}");
    });
}

#[test]
fn mangled_ptx_is_accepted_or_refused() {
    let corpus =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../backend-cuda/emulator/tests/corpus");
    let mut cases = Vec::from_iter(corpus.read_dir().unwrap().map(|it| it.unwrap().path()));
    cases.sort();
    let read = |case: &std::path::PathBuf| std::fs::read_to_string(case.join("kernel.ptx")).ok();
    let files = Vec::from_iter(cases.iter().filter_map(read));
    each_seed(seeds(SEEDS, 100), |seed| {
        let rng = &mut Rng::with_seed(seed);
        let file = &files[rng.usize(..files.len())];
        if let Err(error) = Module::parse(&mangle(rng, file)) {
            assert!(!error.to_string().is_empty());
        }
    });
}
