//! Remembers earlier winners on disk, so that a search for a similar shape can start from them.

use std::path::PathBuf;

use serde_json::{Value, json};
use tilewright_ir::StepCall;

use super::search::Named;
use super::store;
use super::task::Task;
use crate::spelling::{read_steps, spell_all};

const RECALLED: usize = 3;
const MOST_KEPT: usize = 2000;

#[derive(Default)]
pub struct Memory {
    /// `None` if it is not kept.
    path: Option<PathBuf>,
    /// The latest is first.
    winners: Vec<Value>,
}

fn key(task: &Task) -> Value {
    json!([task.definition.name, task.variant.label(), task.target.name()])
}

impl Memory {
    pub fn load() -> Result<Self, String> {
        let path = store::cache_folder().map(|folder| folder.join("winners.json"));
        Ok(Self { winners: path.as_deref().map_or(Ok(Vec::new()), store::read)?, path })
    }

    /// The winners of the nearest shapes. That of the same shape is left out unless it `may_repeat`,
    /// so that running a search again gives the same result.
    pub fn recall(&self, task: &Task, may_repeat: bool) -> Named {
        let known =
            self.winners.iter().filter(|it| it["kernel"] == key(task)).filter_map(|winner| {
                let (mut distance, mut shape) = (0.0, Vec::new());
                for (name, &value) in &task.values {
                    let then = winner["values"][name].as_i64()?;
                    distance += ((then as f64).abs().ln_1p() - (value as f64).abs().ln_1p()).abs();
                    shape.extend((then != value).then(|| format!(" {name}={then}")));
                }
                let steps = read_steps(winner["steps"].as_str()?).ok()?;
                let name = match shape.is_empty() {
                    true => may_repeat.then(|| "the last winner".to_owned())?,
                    false => format!("the winner for{}", shape.concat()),
                };
                Some((distance, (name, steps)))
            });
        let mut known = Vec::from_iter(known);
        known.sort_by(|a, b| a.0.total_cmp(&b.0));
        known.into_iter().take(RECALLED).map(|(_, winner)| winner).collect()
    }

    pub fn remember(&mut self, task: &Task, steps: &[StepCall]) -> Result<(), String> {
        // Another search may have ended meanwhile.
        let _lock = self.path.as_deref().and_then(store::lock);
        if let Some(path) = &self.path {
            self.winners = store::read(path)?;
        }
        let winner =
            json!({ "kernel": key(task), "values": task.values, "steps": spell_all(steps) });
        self.winners
            .retain(|it| it["kernel"] != winner["kernel"] || it["values"] != winner["values"]);
        self.winners.insert(0, winner);
        self.winners.truncate(MOST_KEPT);
        let Some(path) = &self.path else { return Ok(()) };
        _ = path.parent().map(std::fs::create_dir_all);
        store::write(path, &self.winners)
    }
}
