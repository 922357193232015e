//! The command `emulate` runs a PTX kernel on the emulator. A folder of files describes the launch.

use std::path::Path;

use tilewright_emulator::case::Case;

use crate::output::{Failure, Report};

pub fn run(folder: &Path) -> Result<Report, Failure> {
    let verdict =
        Case::load(folder).and_then(|case| case.run()).map_err(|error| error.to_string())?;
    let json = serde_json::to_value(&verdict).map_err(|error| error.to_string())?;
    Ok(Report { passed: verdict.passed, ..Report::new(format!("{verdict}\n"), json) })
}
