//! What `cargo check` says of invalid kernels and schedules.
//!
//! `TRYBUILD=overwrite` rewrites the expected messages. Read each change as a user would.

use std::fs;
use std::path::Path;

#[test]
fn invalid_kernels_get_these_messages() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*/*.rs");
}

#[test]
fn one_mistake_gives_one_error_with_a_fix() {
    let paths = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compile_fail");
    let files = paths(&root).flat_map(|topic| paths(&topic));
    let cases = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "rs")));
    assert!(!cases.is_empty());
    for case in cases {
        let message = fs::read_to_string(case.with_extension("stderr")).unwrap();
        let headings =
            message.lines().filter(|it| it.starts_with("error") || it.starts_with("warning"));
        assert_eq!(headings.count(), 1, "{}", case.display());
        assert!(message.contains("help: "), "{}", case.display());
    }
}
