//! A sweep over the parameters of CLBlast's f32 matmul, as the Auto-Tuning Association records one.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use serde_json::{Value, json};
use tilewright_ir::Target;

use super::clblast::{Configuration, PARAMETERS};
use crate::source::read_text;
use crate::statistics::{median, spearman};

const TIME: &str = "ms";
const BEST: usize = 10;

struct Row {
    values: [u32; 11],
    measured: f64,
    /// Infinite if the compiler refuses it.
    predicted: f64,
    /// Whether it is of the half on which the RTX 3090's timings were used to choose constants.
    is_fitted: bool,
}

/// The values of the parameters in each row, and its seconds.
fn read(path: &Path) -> Result<Vec<([u32; 11], f64)>, String> {
    let (shown, text) = (path.display(), read_text(path)?);
    let unreadable = |error| format!("cannot read {shown}: {error}");
    let mut csv = ReaderBuilder::new().flexible(true).trim(Trim::All).from_reader(text.as_bytes());
    let header = csv.headers().map_err(unreadable)?.clone();
    let column = |name| header.iter().position(|it| it == name);
    if let Some(name) = PARAMETERS.into_iter().chain([TIME]).find(|&it| column(it).is_none()) {
        let all = PARAMETERS.join(",");
        return Err(format!("{shown} has no column `{name}`; it needs {all},{TIME}"));
    }
    let (mut rows, mut row) = (Vec::new(), StringRecord::new());
    while csv.read_record(&mut row).map_err(unreadable)? {
        if row.iter().all(str::is_empty) {
            continue;
        }
        let cell = |name| column(name).and_then(|it| row.get(it)).unwrap_or_default();
        let refuse = |name, expected| {
            let line = text[..csv.position().byte() as usize].trim_end().lines().count();
            format!("{shown}:{line}: `{name}` must be {expected}, not `{}`", cell(name))
        };
        let mut values = [0; PARAMETERS.len()];
        for (value, name) in values.iter_mut().zip(PARAMETERS) {
            *value = cell(name).parse().map_err(|_| refuse(name, "a whole number"))?;
        }
        let ms = cell(TIME).parse::<f64>().ok().filter(|ms| ms.is_finite() && *ms > 0.0);
        rows.push((values, ms.ok_or_else(|| refuse(TIME, "a time above 0"))? / 1e3));
    }
    Ok(rows)
}

pub fn compare(path: &Path, target: Target, size: i64) -> Result<(String, Value), String> {
    if target.gpu().is_none() {
        return Err(format!("these are timings of a GPU, and {target} is not one"));
    }
    let timed = read(path)?;
    let (all, mut rows) = (timed.len(), Vec::new());
    for (values, measured) in timed {
        let Some(configuration) = Configuration::new(values) else { continue };
        let predicted = configuration.seconds(target, size).unwrap_or(f64::INFINITY);
        // A multiplicative hash, as every second row would be all those with B staged.
        let is_fitted = (rows.len() as u64).wrapping_mul(2_654_435_761) >> 7 & 1 == 0;
        rows.push(Row { values, measured, predicted, is_fitted });
    }
    rows.sort_by(|a, b| a.predicted.total_cmp(&b.predicted));
    let accepted = &rows[..rows.partition_point(|row| row.predicted.is_finite())];
    if accepted.len() < 2 {
        return Err(format!(
            "{} has fewer than two rows that the menu can express on {target}",
            path.display()
        ));
    }
    let correlation = |keep: fn(&Row) -> bool| {
        spearman(rows.iter().filter(|it| keep(it)).map(|it| (it.predicted, it.measured)).collect())
    };
    let (overall, held_out) = (correlation(|_| true), correlation(|row| !row.is_fitted));
    let (count, refused) = (rows.len(), rows.len() - accepted.len());
    let unfitted = rows.iter().filter(|row| !row.is_fitted).count();
    let error =
        median(accepted.iter().map(|it| (it.predicted / it.measured - 1.0).abs()).collect());
    let best = rows.iter().map(|row| row.measured).fold(f64::INFINITY, f64::min);
    let top = &accepted[..BEST.min(accepted.len())];
    let gaps: Vec<f64> = top.iter().map(|row| row.measured / best - 1.0).collect();
    let (nearest, typical) = (gaps.iter().copied().fold(f64::INFINITY, f64::min), median(gaps));

    let mut text = format!(
        "{} on {target}, at {size}^3\n\n\
         Rows that the menu can express   {count} of {all}; the compiler refuses {refused}, which rank last\n\
         Spearman correlation             {overall:.3}; {held_out:.3} on the {unfitted} outside the fitting half\n\
         Median error                     {:.0}%\n\
         The model's top {:<2}               best {:.0}% and median {:.0}% slower than the best measured, {:.2} ms\n\n  \
         predicted   measured  {}\n",
        path.display(),
        error * 100.0,
        top.len(),
        nearest * 100.0,
        typical * 100.0,
        best * 1e3,
        PARAMETERS.join(","),
    );
    text.extend(top.iter().map(|it| {
        format!(
            "{:8.2} ms{:8.2} ms  {}\n",
            it.predicted * 1e3,
            it.measured * 1e3,
            it.values.map(|it| it.to_string()).join(",")
        )
    }));
    let row = |it: &Row| json!({ "parameters": it.values, "predicted_seconds": it.predicted, "measured_seconds": it.measured, "fitting_half": it.is_fitted });
    let json = json!({
        "target": target.name(),
        "refused": refused,
        "spearman": overall,
        "spearman_held_out": held_out,
        "median_error": error,
        "top_ten_best_gap": nearest,
        "top_ten_median_gap": typical,
        "rows": Vec::from_iter(rows.iter().map(row)),
    });
    Ok((text + "\n", json))
}
