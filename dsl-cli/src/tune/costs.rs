//! `--record` and `--check`: predicted costs that are kept beside the source.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tilewright_ir::Target;

use super::spelling::duration;
use super::store;
use super::task::Task;
use crate::output::{Failure, Report};
use crate::selection::{KernelArgs, Selection};
use crate::target::TargetArg;

const FILE_NAME: &str = "tilewright-costs.json";

pub struct Costs<'a> {
    arguments: &'a KernelArgs,
    path: PathBuf,
    records: Vec<Value>,
}

/// The launch that `arguments` describe, and the predicted seconds of what it runs now.
fn predict(arguments: &KernelArgs) -> Result<(Task, f64), Failure> {
    let selection = Selection::new(arguments, Target::CPU)?;
    let (task, (_, scheduled, _)) = (Task::new(&selection)?, selection.launch()?);
    let seconds = task.predict(scheduled)?;
    Ok((task, seconds))
}

impl<'a> Costs<'a> {
    /// Those in `path`, or else beside the kernel's file.
    pub fn read(arguments: &'a KernelArgs, path: Option<&Path>) -> Result<Self, String> {
        let path = path.map_or_else(|| arguments.file.with_file_name(FILE_NAME), Path::to_owned);
        Ok(Self { arguments, records: store::read(&path)?, path })
    }

    fn file_name(&self) -> Value {
        self.arguments.file.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// A kernel may be named with or without its modules.
    fn is_for_this_kernel(&self, record: &Value) -> bool {
        let (one, other) = (record["kernel"].as_str().unwrap_or_default(), &self.arguments.kernel);
        record["file"] == self.file_name()
            && one.rsplit("::").zip(other.rsplit("::")).all(|(a, b)| a == b)
    }

    /// Records the cost of the launch as the source now stands.
    pub fn record(mut self) -> Result<Report, Failure> {
        let (task, seconds) = predict(self.arguments)?;
        let new = json!({
            "file": self.file_name(), "kernel": self.arguments.kernel, "target": task.target.name(),
            "set": task.settings(), "predicted_seconds": seconds,
        });
        let is_same = |it: &Value| {
            self.is_for_this_kernel(it) && ["target", "set"].iter().all(|key| it[key] == new[key])
        };
        match self.records.iter().position(is_same) {
            Some(place) => self.records[place] = new.clone(),
            None => self.records.push(new.clone()),
        }
        store::write(&self.path, &self.records)?;
        let text =
            format!("Recorded a predicted {} in {}.\n", duration(seconds), self.path.display());
        Ok(Report::new(text, json!({ "recorded": new })))
    }

    /// Predicts again each recorded launch that `--target` and `--set` leave.
    pub fn check(&self, percent: f64) -> Result<Report, Failure> {
        let asked = Selection::new(self.arguments, Target::CPU)?;
        let (mut text, mut checks, mut passed) = (String::new(), Vec::new(), true);
        for record in self.records.iter().filter(|it| self.is_for_this_kernel(it)) {
            let damaged = || format!("{} has a damaged record: {record}", self.path.display());
            let set: Vec<String> =
                serde_json::from_value(record["set"].clone()).map_err(|_| damaged())?;
            let name = record["target"].as_str().ok_or_else(damaged)?;
            let recorded = record["predicted_seconds"].as_f64().ok_or_else(damaged)?;
            let target = match &self.arguments.target {
                Some(_) if asked.target.name() != name => continue,
                Some(target) => target.clone(),
                None => TargetArg::BuiltIn(Target::from_name(name).ok_or_else(|| {
                    format!(
                        "a cost is recorded for `{name}`; check each target with its own `--target`"
                    )
                })?),
            };
            if !set.iter().all(|pair| asked.settings.allows(pair, &asked.source.definition)) {
                continue;
            }
            let shown = format!("`{}` on {name} with {}", self.arguments.kernel, set.join(","));
            let (_, now) =
                predict(&KernelArgs { target: Some(target), set, ..self.arguments.clone() })?;
            let change = 100.0 * (now / recorded - 1.0);
            let holds = change <= percent;
            let (verdict, now_shown, then) =
                (if holds { "ok   " } else { "WORSE" }, duration(now), duration(recorded));
            text += &format!(
                "{verdict} {shown}: predicted {now_shown}, recorded {then} ({change:+.1}%)\n"
            );
            checks.push(json!({
                "target": name, "set": record["set"], "recorded_seconds": recorded,
                "predicted_seconds": now, "passed": holds,
            }));
            passed &= holds;
        }
        if checks.is_empty() {
            let (path, kernel) = (self.path.display(), &self.arguments.kernel);
            return Err(format!(
                "{path} has no cost for this launch of `{kernel}`; add one with `--record`"
            )
            .into());
        }
        Ok(Report { passed, ..Report::new(text, json!({ "passed": passed, "checks": checks })) })
    }
}
