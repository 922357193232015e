//! `cargo tilewright`.

fn main() -> std::process::ExitCode {
    cargo_tilewright::main()
}
