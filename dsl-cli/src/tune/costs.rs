//! `tune --record` keeps predicted costs in a file beside the source, and `tune --check` compares
//! today's with them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tilewright_ir::Target;

use super::store;
use super::task::Task;
use crate::output::{Failure, Report};
use crate::selection::{KernelArgs, Selection};
use crate::source::Source;
use crate::spelling::duration;
use crate::target::TargetArg;

const FILE_NAME: &str = "tilewright-costs.json";

pub struct Costs<'a> {
    arguments: &'a KernelArgs,
    path: PathBuf,
    records: Vec<Value>,
    /// The kernel's file as seen from `path`, and its path within that file.
    file: String,
    kernel: String,
}

/// The launch that `arguments` describe, and the predicted seconds of what it runs now.
fn predict(arguments: &KernelArgs) -> Result<(Task, f64), Failure> {
    let selection = Selection::new(arguments, Target::CPU)?;
    let (task, (_, scheduled, _)) = (Task::new(&selection)?, selection.launch()?);
    let seconds = task.predict(scheduled)?;
    Ok((task, seconds))
}

/// The way to `file` from the folder of `other`, with `/` on every system.
fn relative(file: &Path, other: &Path) -> std::io::Result<String> {
    let folder = |path: &Path| std::path::absolute(path)?.with_file_name("").canonicalize();
    let (to, from) = (folder(file)?.join(file.file_name().unwrap_or_default()), folder(other)?);
    let way = pathdiff::diff_paths(&to, from).unwrap_or(to);
    Ok(Vec::from_iter(way.iter().map(|it| it.to_string_lossy())).join("/"))
}

impl<'a> Costs<'a> {
    /// Those in `path`, or else beside the kernel's file.
    pub fn read(arguments: &'a KernelArgs, path: Option<&Path>) -> Result<Self, Failure> {
        let path = path.map_or_else(|| arguments.file.with_file_name(FILE_NAME), Path::to_owned);
        let kernel = Source::read(&arguments.file, &arguments.kernel)?.path;
        let file = relative(&arguments.file, &path)
            .map_err(|error| format!("cannot use {}: {error}", path.display()))?;
        Ok(Self { arguments, records: store::read(&path)?, path, file, kernel })
    }

    fn is_for_this_kernel(&self, record: &Value) -> bool {
        record["file"] == self.file && record["kernel"] == self.kernel
    }

    /// Records the cost of the launch as the source now stands, but over a lower one only if it
    /// `may_rise`.
    pub fn record(mut self, may_rise: bool) -> Result<Report, Failure> {
        let (task, seconds) = predict(self.arguments)?;
        let new = json!({
            "file": self.file, "kernel": self.kernel, "target": task.target.name(),
            "set": task.settings(), "predicted_seconds": seconds,
        });
        let _lock = store::lock(&self.path);
        self.records = store::read(&self.path)?;
        let is_same = |it: &Value| {
            self.is_for_this_kernel(it) && ["target", "set"].iter().all(|key| it[key] == new[key])
        };
        let is_lower = |it: &Value| it["predicted_seconds"].as_f64().is_some_and(|it| it < seconds);
        match self.records.iter().position(is_same) {
            Some(place) if !may_rise && is_lower(&self.records[place]) => {
                let (path, now) = (self.path.display(), duration(seconds));
                let text =
                    format!("{path} keeps a cost below the predicted {now}; see `--record`.");
                return Ok(Report::new(text, json!({})));
            }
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
