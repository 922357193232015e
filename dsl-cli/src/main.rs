//! `cargo tilewright`.

fn main() -> std::process::ExitCode {
    cargo_tilewright::main(std::env::args_os(), Vec::new())
}
