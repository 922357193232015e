//! A sweep over the parameters of CLBlast's f32 matmul, as the Auto-Tuning Association records one.

use std::path::Path;

use serde_json::{Value, json};
use tilewright_ir::Target;

use super::{Matmul, median};

const COLUMNS: [&str; 12] =
    ["MWG", "NWG", "KWG", "MDIMC", "NDIMC", "MDIMA", "NDIMB", "VWM", "VWN", "SA", "SB", "ms"];
/// CLBlast's neighbouring threads and blocks go along its M, and ours along `n`. So its M is `n`
/// here, and its A is `b`.
const MATMUL: Matmul = Matmul { types: ["f32", "f32"], axes: ["k, m", "k, n", "m, n"] };
const BEST: usize = 10;

struct Row {
    steps: String,
    measured: f64,
    /// Infinite if the compiler refuses the steps.
    predicted: f64,
    /// Whether it is of the half on which the RTX 3090's timings were used to choose constants.
    is_fitted: bool,
}

/// The steps for one configuration, unless the menu cannot express it.
fn steps(
    [n, m, k, n_threads, m_threads, n_copy, m_copy, b_width, a_width, b_staged, a_staged]: [u32;
        11],
) -> Option<String> {
    if (n_copy, m_copy) != (n_threads, m_threads) || a_width.max(b_width) > 4 {
        return None;
    }
    let (rows, columns) = (m.checked_div(m_threads)?, n.checked_div(n_threads)?);
    let mut steps =
        format!("tile(m = {m}, n = {n}, k = {k}), register_tile(m = {rows}, n = {columns})");
    for (name, staged, width) in [("a", a_staged, a_width), ("b", b_staged, b_width)] {
        if staged != 0 {
            steps += &format!(", stage({name}), vectorize({name}, bytes = {})", 4 * width);
        }
    }
    Some(steps)
}

/// Each configuration that the menu can express, with its seconds; and how many rows there are.
fn read(path: &Path) -> Result<(Vec<(String, f64)>, usize), String> {
    let shown = path.display();
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("cannot read {shown}: {error}"))?;
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.trim().is_empty());
    let cells = |line: &'_ str| {
        Vec::from_iter(line.split(',').map(|it| it.trim().trim_matches('"').to_owned()))
    };
    let header = cells(lines.next().unwrap_or_default().0);
    let place = |name: &&str| {
        let place = header.iter().position(|it| it == name);
        place.ok_or_else(|| {
            format!("{shown} has no column `{name}`; it needs {}", COLUMNS.join(","))
        })
    };
    let places = COLUMNS.iter().map(place).collect::<Result<Vec<_>, _>>()?;
    let (mut rows, mut count) = (Vec::new(), 0);
    for (line, number) in lines {
        let cells = cells(line);
        let cell = |column: usize| cells.get(places[column]).map_or("", String::as_str);
        let refuse = |column: usize, expected: &str| {
            format!(
                "{shown}:{number}: `{}` must be {expected}, not `{}`",
                COLUMNS[column],
                cell(column)
            )
        };
        let mut parameters = [0; 11];
        for (column, parameter) in parameters.iter_mut().enumerate() {
            *parameter = cell(column).parse().map_err(|_| refuse(column, "a whole number"))?;
        }
        let ms = cell(11).parse::<f64>().ok().filter(|ms| ms.is_finite() && *ms > 0.0);
        let seconds = ms.ok_or_else(|| refuse(11, "a time above 0"))? / 1e3;
        rows.extend(steps(parameters).map(|steps| (steps, seconds)));
        count += 1;
    }
    Ok((rows, count))
}

pub fn compare(path: &Path, target: Target, size: i64) -> Result<(String, Value), String> {
    if target.gpu().is_none() {
        return Err(format!("these are timings of a GPU, and {target} is not one"));
    }
    let (configurations, all) = read(path)?;
    let predict = |((steps, measured), place): ((String, f64), u64)| {
        let predicted = MATMUL.seconds(&steps, target, size).unwrap_or(f64::INFINITY);
        // A multiplicative hash, as every second row would be all those with B staged.
        Row {
            steps,
            measured,
            predicted,
            is_fitted: place.wrapping_mul(2_654_435_761) >> 7 & 1 == 0,
        }
    };
    let mut rows: Vec<Row> = configurations.into_iter().zip(0..).map(predict).collect();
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
         predicted   measured  steps\n",
        path.display(),
        error * 100.0,
        top.len(),
        nearest * 100.0,
        typical * 100.0,
        best * 1e3,
    );
    text.extend(top.iter().map(|it| {
        format!("{:8.2} ms{:8.2} ms  {}\n", it.predicted * 1e3, it.measured * 1e3, it.steps)
    }));
    let row = |it: &Row| json!({ "steps": it.steps, "predicted_seconds": it.predicted, "measured_seconds": it.measured, "fitting_half": it.is_fitted });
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

/// The correlation of the ranks, where equal values share the mean of theirs.
fn spearman(pairs: Vec<(f64, f64)>) -> f64 {
    let ranks = |values: Vec<f64>| {
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = |value: &f64| {
            sorted.partition_point(|it| it < value) + sorted.partition_point(|it| it <= value)
        };
        Vec::from_iter(values.iter().map(|value| rank(value) as f64 - values.len() as f64))
    };
    let (first, second) = pairs.into_iter().unzip();
    let (first, second) = (ranks(first), ranks(second));
    let product = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    product(&first, &second) / (product(&first, &first) * product(&second, &second)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::spearman;

    #[test]
    fn ranks_count_and_ties_share_theirs() {
        assert_eq!(spearman(vec![(1.0, 10.0), (2.0, 1000.0), (f64::INFINITY, 1001.0)]), 1.0);
        assert_eq!(spearman(vec![(1.0, 3.0), (2.0, 2.0), (3.0, 1.0)]), -1.0);
        // Ranks 1.5, 1.5, 3 against 1, 2, 3.
        let tied = spearman(vec![(1.0, 1.0), (1.0, 2.0), (2.0, 3.0)]);
        assert!((tied - 0.75f64.sqrt()).abs() < 1e-12);
    }
}
