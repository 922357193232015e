//! Runs a test in a process of its own, since a process loads its driver and NVRTC only once.

use std::env;
use std::ffi::OsStr;

use crate::Installation;

const IS_CHILD: &str = "TILEWRIGHT_TEST_CHILD";

/// Runs `body`, a closure in a test, in a process that has these libraries and variables. Gives all
/// that it printed, or `None` in that process itself.
pub fn in_child<F: FnOnce()>(
    libraries: &Installation,
    variables: &[(&str, &dyn AsRef<OsStr>)],
    body: F,
) -> Option<String> {
    if env::var_os(IS_CHILD).is_some() {
        body();
        return None;
    }
    let (_crate, test) = std::any::type_name::<F>().split_once("::").expect("a closure has a path");
    let mut command = libraries.command(env::current_exe().expect("a test has a file"));
    command.args(["--exact", test.trim_end_matches("::{{closure}}"), "--nocapture"]);
    let output = command.env(IS_CHILD, "1").envs(variables.iter().copied()).output();
    let output = output.expect("the test can be started again");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
    Some(printed)
}
