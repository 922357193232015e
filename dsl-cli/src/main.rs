//! This is the command `cargo tilewright`. It parses the arguments, and hands each subcommand to
//! the module of the same name.

fn main() -> std::process::ExitCode {
    cargo_tilewright::main(std::env::args_os(), Vec::new())
}
