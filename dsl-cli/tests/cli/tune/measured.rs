//! Measured scores. No test looks at a time.

use tilewright_test_driver::{CARDS_VARIABLE, Installation};

use super::Project;
use crate::finish;

const DOUBLE: &str = "#[kernel]
fn double(by: f32, x: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        x.store(n, x.load(n) * by);
    }
}";

#[test]
fn a_card_that_is_present_is_timed_and_any_other_target_is_predicted() {
    let (project, driver) = (Project::new(DOUBLE), Installation::complete());
    let tune = |target: &str| {
        let mut command =
            project.command(&format!("double --target {target} --set N=64 --budget 2 --json"));
        finish(command.env("LD_LIBRARY_PATH", driver.folder()).env(CARDS_VARIABLE, "t4,a100"))
            .json()
    };
    let found = tune("a100");
    assert_eq!(
        (&found["score"], &found["candidates"]),
        (&"measured".into(), &2.into()),
        "{found:#}"
    );
    let card = found["device"].as_str().unwrap();
    assert!(found["checks"][0].as_str().unwrap().contains(card), "{found:#}");
    assert_eq!(tune("h100")["score"], "predicted");
}

#[test]
fn without_the_runtimes_sources_the_processor_is_not_timed() {
    let project = Project::new(DOUBLE);
    let mut command = project.command("double --set N=64");
    finish(command.env("TILEWRIGHT_SOURCE", project.0.path())).fails_with("--score predicted");
    assert_eq!(
        project.json("double --set N=64 --score predicted --budget 5")["score"],
        "predicted"
    );
}

#[test]
#[ignore = "builds the CPU runtime in release mode, which takes a minute or two"]
fn the_processor_runs_compiled_candidates() {
    let found = Project::new(DOUBLE).json("double --set N=100000 --budget 6");
    assert_eq!((&found["score"], &found["candidates"]), (&"measured".into(), &6.into()));
    assert!(found["checks"][0].as_str().unwrap().contains("this processor"), "{found:#}");
}
