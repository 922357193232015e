//! `emit --as c`. Each launcher is compiled with `cc`, and run against a stand-in for NVIDIA's driver.

use std::fs;
use std::path::Path;

use tilewright_test_driver::{CARDS_VARIABLE, Installation, TRACE_VARIABLE};

use crate::{Ran, finish, run};

const STRICT: &str =
    "-std=c11 -Wall -Wextra -Werror -fsanitize=undefined -fsanitize-undefined-trap-on-error";

fn project() -> Installation {
    let driver = Installation::complete();
    for (name, text) in
        [("kernels.rs", include_str!("kernels.rs.txt")), ("main.c", include_str!("main.c"))]
    {
        fs::write(driver.folder().join(name), text).unwrap();
    }
    driver
}

/// Runs the part of `main.c` that calls `kernel`.
fn call(kernel: &str, target: &str, card: &str, options: &str) -> Ran {
    let driver = project();
    let folder = driver.folder();
    run(folder, &format!("emit kernels.rs {kernel} --as c --target {target} -o out.c {options}"))
        .ok();
    let line = format!("{STRICT} -D{} main.c out.c -L. -l:libcuda.so.1", kernel.to_uppercase());
    finish(driver.command("cc").args(line.split(' ')).current_dir(folder)).ok();
    finish(driver.command(folder.join("a.out")).env(CARDS_VARIABLE, card).env(TRACE_VARIABLE, "1"))
}

fn launched(ran: &Ran) -> Vec<&str> {
    ran.err.lines().filter_map(|line| line.strip_prefix("the test driver launches ")).collect()
}

#[test]
fn a_product_takes_each_entry_point_with_the_copy_engine() {
    let ran = call("product", "h100", "h100", "--line-info");
    let entries =
        ["`product_whole_tiles`", "`product_fast`", "`product_fitted`", "`product_general`"];
    assert_eq!(launched(&ran), entries, "{}", ran.err);
    assert!(ran.err.contains("loads a cubin for sm_90a"), "{}", ran.err);
    ran.ok();
}

#[test]
fn variants_guards_scalars_and_a_workspace_run_on_a_later_card() {
    let ran = call("sums", "a100", "rtx_5090", "");
    assert!(ran.err.contains("loads PTX for sm_80"), "{}", ran.err);
    assert_eq!(launched(&ran).len(), 4, "a refused call launches nothing\n{}", ran.err);
    let refusals = [
        "`x` must have rank 3",
        "`x` has a negative length, or a null, misaligned or overflowing address",
        "`x` has a negative length, or a null, misaligned or overflowing address",
        "axis 0 of `int` must have length `M`",
        "no variant has these extents; there are: T = f32, D = 1; T = f32, D = 2",
        "the kernel requires `from <= N`",
        "the kernel requires `from <= N`",
        "the output `int` may overlap itself",
        "the output `int` may overlap `x`",
    ];
    assert_eq!(Vec::from_iter(ran.ok().lines()), refusals);
}

#[test]
fn bad_input_is_named_and_writes_nothing() {
    let driver = project();
    for (line, words) in [
        ("sums", "give `-o NAME.c`"),
        ("sums -o out.h", "give `-o NAME.c`"),
        ("sums -o out.c --target cpu", "there is no `c` for cpu"),
        ("noisy -o out.c", "remove its `println!`"),
    ] {
        run(driver.folder(), &format!("emit kernels.rs --as c {line}")).fails_with(words);
    }
    assert!(!["out.c", "out.h"].iter().any(|name| driver.folder().join(name).exists()));
}

/// All of the PyTorch example that needs no PyTorch.
#[test]
fn python_calls_a_launcher() {
    let (driver, examples) = (project(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples"));
    let folder = driver.folder();
    fs::copy(examples.join("pytorch/kernel.rs"), folder.join("kernel.rs")).unwrap();
    run(folder, "emit kernel.rs swiglu --as c --set T=f32 -o swiglu.c").ok();
    let line = "-shared -fPIC swiglu.c -o libswiglu.so -L. -l:libcuda.so.1";
    finish(driver.command("cc").args(line.split(' ')).current_dir(folder)).ok();
    let mut python = driver.command("python3");
    python.args(["-B", "-m", "tests.on_the_driver"]).arg(folder.join("libswiglu.so"));
    assert_eq!(finish(python.current_dir(examples.join("pytorch"))).ok().trim(), "right");
}
