//! Reads the option `--target`. The command `target`, which prints a target as a file, is here too.

use std::path::{Path, PathBuf};

use serde_json::json;
use tilewright_ir::{Target, words};

use crate::output::{Failure, Place, Report};

/// A target as the command line names it. A file is read later, so that its mistakes are reported
/// as those of a source file are.
#[derive(Clone)]
pub enum TargetArg {
    BuiltIn(Target),
    File(PathBuf),
    /// Between commas.
    Several(Vec<Self>),
}

impl TargetArg {
    pub fn parse(name: &str) -> Result<Self, String> {
        if name.contains(',') && !Path::new(name).is_file() {
            let each = name.split(',').map(|one| Self::parse(one.trim()));
            return each.collect::<Result<_, _>>().map(Self::Several);
        }
        let is_path = name.contains(['.', '/', '\\']) || Path::new(name).is_file();
        match Target::from_name_or_architecture(name) {
            Some(target) => Ok(Self::BuiltIn(target)),
            None if is_path => Ok(Self::File(name.into())),
            None => Err(format!(
                "the targets are {}; or give the path of a target file",
                words::list(Target::ALL)
            )),
        }
    }

    pub fn load(&self) -> Result<Target, Failure> {
        let path = match self {
            Self::BuiltIn(target) => return Ok(*target),
            Self::File(path) => path,
            Self::Several(_) => return Err("only `emit --as c` takes several targets".into()),
        };
        Target::from_file(path).map_err(|error| match error.line {
            None => error.to_string().into(),
            Some(line) => {
                let (file, rendered) = (path.display().to_string(), format!("error: {error}"));
                let place = Place { file, line, column: 1, rendered };
                Failure { message: error.message, place: Some(Box::new(place)) }
            }
        })
    }
}

pub fn run(target: &TargetArg) -> Result<Report, Failure> {
    let target = target.load()?;
    Ok(Report::new(target.to_toml(), json!({ "target": target.name(), "toml": target.to_toml() })))
}
