//! The manual's page for the menu is written from the step table.

use std::path::Path;
use std::{env, fs};

use tilewright_schedule::steps::{MENU, Step};

const OPENING: &str = "# The menu

<!-- Written from the step table by `INSTA_UPDATE=always cargo test -p tilewright-schedule --test manual`. -->

These are the steps that a [schedule](schedules.md) may list. `cargo tilewright menu` prints them
too. A step does what it says or is refused, with the numbers and a fix. Only those marked as trading
accuracy change a result beyond the order of sums.

| Step | Effect | On | Refused when |
| --- | --- | --- | --- |
";

fn row(step: &Step) -> String {
    let Step { example, effect, refused, .. } = step;
    let machines = Vec::from_iter(step.machines.iter().map(|kind| kind.name())).join(", ");
    let accuracy = if step.loses_accuracy { " **Trades accuracy.**" } else { "" };
    format!("| `{example}` | {effect}{accuracy} | {machines} | {refused} |\n")
}

#[test]
fn the_menu_page_is_current() {
    let page = MENU.iter().fold(OPENING.to_owned(), |page, step| page + &row(step));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/menu.md");
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, &page).unwrap();
    }
    let written = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(written == page, "docs/menu.md is out of date; its first comment says how to write it");
}
