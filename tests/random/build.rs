//! Writes drawn kernels as `#[kernel]`s, so that rustc builds their generated Rust and `reference`.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use tilewright_draw::{Drawn, Rng, Sizes, draw_steps, parse, seeds, show_steps};
use tilewright_ir::{Definition, Id, Target};
use tilewright_schedule::alternatives;

const SEEDS: &str = "TILEWRIGHT_COMPILED_SEEDS";

fn main() {
    println!("cargo::rerun-if-env-changed={SEEDS}");
    let (mut kernels, mut rows) = (String::new(), String::new());
    for seed in seeds(SEEDS, 20) {
        let (name, rng) = (format!("drawn{seed}"), &mut Rng::with_seed(seed));
        let drawn = Drawn::new(rng, Sizes::OfLoops);
        let definition = parse(&drawn.source(&name, &[]));
        let mut attributes = Vec::new();
        for target in [Target::CPU, Target::A100] {
            let scheduled = draw_steps(rng, &definition, target, None);
            // One kernel in four keeps its defaults, with all of their variants.
            let has_default = || {
                alternatives(
                    &definition,
                    &definition.variants[0],
                    target,
                    &tilewright_draw::backend,
                )
                .is_ok()
            };
            if let Some(scheduled) = scheduled.filter(|_| seed % 4 != 3 || !has_default()) {
                let (family, steps) = (target.family(), show_steps(&scheduled.steps));
                attributes.push(format!("#[schedule(target = {family}, {steps})]"));
            }
        }
        let source = drawn.source(&name, &attributes);
        kernels += &source;
        let run = run(&name, &definition);
        writeln!(rows, "    Compiled {{ seed: {seed}, source: {source:?}, run: {run} }},").unwrap();
    }
    let file = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("compiled.rs");
    fs::write(file, format!("{kernels}\npub const ALL: &[Compiled] = &[\n{rows}];\n")).unwrap();
}

/// A closure that calls the kernel `name` with views of its arguments.
fn run(name: &str, definition: &Definition) -> String {
    let params = definition.variants[0].kernel.signature.params.iter().map(|(id, param)| {
        let (dtype, arg) = (param.dtype, format!("args[{}]", id.index()));
        match (param.is_tensor(), param.is_mutable()) {
            (false, _) => format!("scalar(&{arg})"),
            (true, false) => format!("&view::<{dtype}>(&{arg})"),
            (true, true) => format!("&mut view_mut::<{dtype}>(&{arg})"),
        }
    });
    let params = Vec::from_iter(params).join(", ");
    format!(
        "|on, args| unsafe {{ match on {{ \
            On::Device(device) => {name}::{name}(device, {params}), \
            On::Reference(sizes) => {name}::{name}::reference_with(sizes, {params}), \
        }} }}"
    )
}
