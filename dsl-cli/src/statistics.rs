//! The two statistics that reports give. Each is a few lines, and the crates that have them bring a
//! library of linear algebra along.

/// The middle value, or the mean of the two there.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The correlation of the ranks, where equal values share the mean of theirs.
pub fn spearman(pairs: Vec<(f64, f64)>) -> f64 {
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
