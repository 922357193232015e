//! The command `menu` prints the steps that a schedule can hold.

use serde_json::json;
use tilewright_schedule::steps::{MENU, Step};

use crate::output::Report;

pub fn run() -> Report {
    let machines = |step: &Step| Vec::from_iter(step.machines.iter().map(|kind| kind.name()));
    let entries = MENU.iter().map(|step| {
        let accuracy = if step.loses_accuracy { "; trades accuracy" } else { "" };
        let Step { example, effect, refused, .. } = step;
        let machines = machines(step).join(", ");
        let refused =
            if refused.is_empty() { String::new() } else { format!("    Refused: {refused}\n") };
        format!("{example}  [{machines}{accuracy}]\n    {effect}\n{refused}")
    });
    let steps = MENU.iter().map(|step| {
        json!({
            "name": step.name,
            "example": step.example,
            "effect": step.effect,
            "refused": step.refused,
            "machines": machines(step),
            "loses_accuracy": step.loses_accuracy,
        })
    });
    Report::new(Vec::from_iter(entries).join("\n"), json!({ "steps": Vec::from_iter(steps) }))
}
