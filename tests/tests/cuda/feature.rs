//! What a user builds, with the `cuda` feature and without.

use std::collections::BTreeSet;
use std::process::Command;

fn crates_with(flags: &[&str]) -> BTreeSet<String> {
    let arguments = "tree --offline -p tilewright -e no-dev --prefix none".split(' ');
    let output = Command::new(env!("CARGO")).args(arguments).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    tree.lines().filter_map(|line| line.split(' ').next().map(String::from)).collect()
}

#[test]
fn without_the_feature_a_build_is_light() {
    let crates = crates_with(&["--no-default-features"]);
    assert!(crates.contains("ndarray") && crates.len() < 50, "{crates:?}");
    assert!(!crates.contains("tilewright-emulator") && !crates.contains("cudarc"), "{crates:?}");
}

#[test]
fn the_default_features_leave_cudarc_to_the_program() {
    let crates = crates_with(&[]);
    assert!(crates.contains("tilewright-emulator") && !crates.contains("cudarc"), "{crates:?}");
}
