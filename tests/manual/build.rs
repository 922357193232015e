//! Turns each block of Rust in the README and the manual into a test, named for its page and line.
//!
//! | The block | Becomes |
//! | --- | --- |
//! | Has a `fn main` | A program |
//! | Has only attributes | Those, on the page's last `#[kernel] fn`, or else on the README's |
//! | Is anything else | Statements, which see the variables in [`GIVEN`] |
//!
//! A block that opens with `rust no_run` is only compiled.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const GIVEN: &str = "\
    let (m, n, device) = (5, 5, Cpu::new());
    let [a, b, mut c] = [(); 3].map(|()| Array2::<f32>::ones((m, n)));";

fn main() -> io::Result<()> {
    let root = Path::new("../..");
    let (readme, docs) = (root.join("README.md"), root.join("docs"));
    println!("cargo::rerun-if-changed={}", readme.display());
    println!("cargo::rerun-if-changed={}", docs.display());
    let mut first_kernel = String::new();
    let mut text = tests(&readme, &mut first_kernel)?;
    for entry in docs.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "md") {
            text += &tests(&path, &mut first_kernel.clone())?;
        }
    }
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("blocks.rs"), text)
}

fn tests(page: &Path, kernel: &mut String) -> io::Result<String> {
    let name =
        page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace('-', "_");
    let (markdown, mut text) = (fs::read_to_string(page)?, String::new());
    let mut lines = markdown.lines().zip(1..);
    while let Some((fence, number)) = lines.find(|(line, _)| line.starts_with("```rust")) {
        let block = lines.by_ref().map(|(line, _)| line).take_while(|&line| line != "```");
        let block = String::from_iter(block.map(|line| format!("{line}\n")));
        let body = if block.starts_with("#[schedule") && !block.contains("fn ") {
            format!("#[kernel]\n{block}{kernel}")
        } else if block.contains("fn main()") {
            format!("{block}main()?;")
        } else {
            block.clone()
        };
        if let Some(function) = first_kernel(&block) {
            *kernel = function.to_owned();
        }
        let test = if fence.ends_with("no_run") { "" } else { "#[test]" };
        let header = format!("{test}\nfn {name}_line_{number}() -> Outcome");
        text += &format!("{header} {{\n{GIVEN}\n{{\n{body}\n}}\nOk(())\n}}\n");
    }
    Ok(text)
}

/// The function after the first `#[kernel]` at the margin, without its attributes.
fn first_kernel(block: &str) -> Option<&str> {
    let marked = &block[block.find("#[kernel]")?..];
    let function = &marked[marked.find("\nfn ")? + 1..];
    Some(&function[..function.find("\n}")? + 2])
}
