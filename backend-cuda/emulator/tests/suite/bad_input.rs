//! Malformed PTX, impossible launches and broken case folders give errors that name the cause.

use std::fs;

use tilewright_emulator::case::Case;
use tilewright_emulator::{Device, Error, Launch, Module, Swizzle, TensorMap, TensorType};

use crate::corpus::{folder, load, names};
use crate::support::{launch, noise};

/// A module whose sixth line is `line`.
fn module_with(line: &str) -> String {
    format!(
        ".version 8.0\n.target sm_75\n.address_size 64\n.entry k(.param .u64 x) .maxntid 64 {{\n\
         .reg .b32 %r<4>; .reg .b64 %rd<2>;\n{line}\nret;\n}}"
    )
}

#[test]
fn malformed_ptx_is_an_error_with_its_line() {
    let deep = format!("mov.b32 %r0, {};", "(".repeat(100_000));
    let cases = [
        ("frobnicate.b32 %r0;", "`frobnicate.b32`: unknown instruction"),
        ("tcgen05.fence::before_thread_sync;", "unknown instruction"),
        ("add.s32.twice %r0, %r1, %r2;", "`.twice` is unknown"),
        ("add %r0, %r1, %r2;", "a type is missing"),
        ("add.s32 %r0, %r1;", "too few operands"),
        ("add.s32 %r0, %r1, %r2, %r3;", "too many operands"),
        ("add.s32 %r4, %r1, %r2;", "`%r4` is not defined"),
        ("add.s32 %r0, %r1, %r2", "expected `;`"),
        ("add.s32 5, %r1, %r2;", "expected a register"),
        ("mov.u32 %tid.x, 0;", "not a register"),
        ("mov.u32 %r0, 0x1g;", "not a number"),
        ("mov.u32 %r0, 1 / 0;", "not a valid integer expression"),
        ("bra nowhere;", "no label `nowhere`"),
        ("again: again:", "defined twice"),
        ("call absent;", "`absent` is not defined"),
        ("ld.global.v4.b32 {%r0, %r1}, [%rd0];", "expected 4 registers"),
        ("ld.shared.b32 %r0, [x];", "parameter memory"),
        (".shared .b8 huge[99999999999999];", "impossible size"),
        (".local .align 3 .b8 odd[4];", "alignment"),
        ("cp.async.commit_group;", "needs sm_80"),
        ("wgmma.fence.sync.aligned;", "needs sm_90a"),
        ("/* never closed", "never closed"),
        ("mov.b32 %r0, é;", "unexpected character"),
        (&deep, "nested too deeply"),
    ];
    for (line, message) in cases {
        let error = Module::parse(&module_with(line)).unwrap_err();
        assert!(error.line == 6 && error.message.contains(message), "{message}: {error}");
    }
    assert!(Module::parse("").unwrap_err().message.contains(".target"));
    Module::parse(&format!("\u{feff}{}\0", module_with("").replace('\n', "\r\n"))).unwrap();
}

/// Set `TILEWRIGHT_FUZZ_ROUNDS` for a longer run.
#[test]
fn damaged_ptx_never_panics() {
    let rounds = std::env::var("TILEWRIGHT_FUZZ_ROUNDS").map_or(25, |text| text.parse().unwrap());
    let mut bits = noise(6);
    let mut below = |bound: usize| bits() as usize % bound;
    let odd = [
        "0",
        "-1",
        "3",
        "4294967296",
        "9223372036854775807",
        "{",
        "}",
        "[",
        "_",
        "%tid.x",
        "pred",
        "u8",
        "s64",
        "f64",
        "",
    ];
    let (mut refused, mut ran) = (0, 0);
    for name in names() {
        let mut case = load(&name);
        let text = std::mem::take(&mut case.ptx);
        let pieces: Vec<_> =
            text.split_inclusive([' ', '\t', '\n', '.', ',', ';', '[', ']', '+']).collect();
        case.launch.budget = 20_000;
        for _ in 0..rounds {
            let mut damaged: Vec<String> = pieces.iter().map(|&piece| piece.into()).collect();
            let (at, other) = (below(pieces.len()), pieces[below(pieces.len())]);
            let separator = &pieces[at][pieces[at].len() - 1..];
            match below(8) {
                0 => damaged.truncate(at),
                1 => damaged[at] = other.into(),
                2..5 => damaged[at] = format!("{}{separator}", &other[..other.len() - 1]),
                _ => damaged[at] = format!("{}{separator}", odd[below(odd.len())]),
            }
            case.ptx = damaged.concat();
            *(if case.run().is_ok() { &mut ran } else { &mut refused }) += 1;
        }
    }
    assert!(refused > 0 && ran > 0, "{refused} were refused and {ran} ran");
}

#[test]
fn impossible_launches_are_refused() {
    let (module, mut device) = (Module::parse(&module_with("")).unwrap(), Device::new());
    let cases = [
        ("other", launch(1, 1), 8, "no kernel `other`"),
        ("k", launch(0, 1), 8, "grid"),
        ("k", Launch::new([1, 65536, 1], [1; 3]), 8, "grid"),
        ("k", Launch::new([u32::MAX; 3], [u32::MAX; 3]), 8, "grid"),
        ("k", launch(1, 65), 8, "64 threads"),
        ("k", Launch { shared_bytes: 1 << 20, ..launch(1, 1) }, 8, "shared memory"),
        ("k", launch(1, 1), 4, "take 8 bytes"),
    ];
    for (name, launch, param_bytes, message) in cases {
        let error = device.launch(&module, name, &launch, &vec![0; param_bytes]).unwrap_err();
        assert!(
            matches!(&error, Error::Invalid(text) if text.contains(message)),
            "{message}: {error}"
        );
    }
    device.launch(&module, "k", &launch(1, 64), &[0; 8]).unwrap();
}

#[test]
fn device_memory_checks_its_bounds_and_knows_what_was_written() {
    fn is_send_and_sync<T: Send + Sync>(_: &T) {}
    let mut device = Device::with_memory(100);
    is_send_and_sync(&(&device, Module::parse(&module_with(""))));
    let (a, b) = (device.alloc(70).unwrap(), device.upload(&[9; 30]).unwrap());
    assert_eq!(device.alloc(1), Err(Error::OutOfMemory { requested: 1, available: 0 }));
    device.write(a + 62, &[1, 2, 3]).unwrap();
    let mut copy = [0; 5];
    device.read(a + 61, &mut copy).unwrap();
    assert_eq!(copy, [0xff, 1, 2, 3, 0xff]);
    assert_eq!(device.first_unwritten(a + 62, 8), Ok(Some(a + 65)));
    assert_eq!(device.first_unwritten(b, 30), Ok(None));
    assert!(device.write(a + 69, &[0; 2]).is_err() && device.read(a - 1, &mut copy).is_err());
    assert!(device.free(a + 1).is_err() && device.free(a).is_ok() && device.free(a).is_err());
    assert!(device.read(a, &mut copy).is_err());
    assert_eq!(device.available_memory(), 70);
}

#[test]
fn tensor_maps_have_the_drivers_limits() {
    let good = TensorMap {
        data_type: TensorType::F16,
        global_address: 4096,
        global_dim: vec![64, 64],
        global_strides: vec![128],
        box_dim: vec![32, 8],
        element_strides: vec![1, 1],
        swizzle: Swizzle::B64,
        fill_with_nan: true,
    };
    good.encode().unwrap();
    let cases = [
        (TensorMap { global_address: 4104, ..good.clone() }, "address"),
        (TensorMap { global_dim: vec![64, 0], ..good.clone() }, "extents"),
        (TensorMap { global_dim: vec![64], ..good.clone() }, "rank 1"),
        (TensorMap { global_strides: vec![136], ..good.clone() }, "strides"),
        (TensorMap { box_dim: vec![32, 257], ..good.clone() }, "box"),
        (TensorMap { box_dim: vec![12, 8], ..good.clone() }, "multiple of 16"),
        (TensorMap { box_dim: vec![64, 8], ..good.clone() }, "swizzle"),
        (TensorMap { data_type: TensorType::U16, ..good.clone() }, "NaN"),
    ];
    for (map, message) in cases {
        assert!(map.encode().unwrap_err().to_string().contains(message), "{message}");
    }
}

#[test]
fn a_broken_case_folder_names_the_file_and_the_fault() {
    let replace = |old: &'static str, new: &'static str| {
        move |bytes: Vec<u8>| String::from_utf8(bytes).unwrap().replacen(old, new, 1).into_bytes()
    };
    type Damage<'a> = &'a dyn Fn(Vec<u8>) -> Vec<u8>;
    let cases: [(&str, Damage, &str); 9] = [
        ("x.npy", &|bytes| bytes[..200].to_vec(), "x.npy: its shape [2501] needs 10004 bytes"),
        ("x.npy", &|_| b"text".to_vec(), "x.npy: it is not a .npy file"),
        ("case.json", &|bytes| bytes[..50].to_vec(), "case.json: EOF"),
        ("case.json", &replace("y.npy", "z.npy"), "z.npy"),
        ("case.json", &replace("\"f32\"", "\"f16\""), "x.npy: its elements are not f16"),
        ("case.json", &replace("\"i32\"", "\"int\""), "parameter 3: unknown variant `int`"),
        ("case.json", &replace("\"i32\"", "\"i64\""), "parameter 3 of `vector_add` has 4 bytes"),
        ("case.json", &replace("{", "{\"version\": 2,"), "version 2"),
        ("kernel.ptx", &replace("ret;", "retire;"), "`retire`: unknown instruction"),
    ];
    for (file, damage, message) in cases {
        let copy = tempfile::tempdir().unwrap();
        for entry in folder().join("vector_add_ragged").read_dir().unwrap().map(Result::unwrap) {
            let bytes = fs::read(entry.path()).unwrap();
            let bytes = if entry.file_name() == file { damage(bytes) } else { bytes };
            fs::write(copy.path().join(entry.file_name()), bytes).unwrap();
        }
        let error = Case::load(copy.path()).and_then(|case| case.run()).unwrap_err().to_string();
        assert!(error.contains(message), "{message}: {error}");
    }
}
