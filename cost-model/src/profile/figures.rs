//! How a profile writes its figures, and any text that goes into a page.

use std::fmt::{self, Write};

/// Displays as itself in HTML, within an element or within quotes.
pub(super) struct Text<T>(pub T);

impl<T: fmt::Display> fmt::Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => f.write_char(character),
        })
    }
}

/// To three digits, with the prefix that leaves it from 1 to 999: `1.23 ms`, `45.6 GB`.
pub(super) fn amount(value: f64, unit: &str) -> String {
    const PREFIXES: [&str; 10] = ["n", "µ", "m", "", "k", "M", "G", "T", "P", "E"];
    let (least, most) = if unit == "s" { (-3.0, 0.0) } else { (0.0, 6.0) };
    let thousands =
        if value > 0.0 { ((value / 0.9995).log10() / 3.0).floor().clamp(least, most) } else { 0.0 };
    let scaled = value / 1000f64.powf(thousands);
    let is_whole = thousands == 0.0 && scaled.fract() == 0.0;
    let digits = if is_whole { 0 } else { decimals(scaled) };
    format!("{scaled:.digits$} {}{unit}", PREFIXES[(thousands + 3.0) as usize])
        .trim_end()
        .to_owned()
}

/// The places after the point that leave `value` with three digits.
fn decimals(value: f64) -> usize {
    usize::from(value < 99.95) + usize::from(value < 9.995)
}

pub(super) fn times(gain: f64) -> String {
    format!("{gain:.*}×", decimals(gain))
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::amount;

    #[test]
    fn amounts_keep_three_digits() {
        let shown = [
            (0.001234, "s"),
            (0.0009997, "s"),
            (4000.0, "s"),
            (45.6e9, "B"),
            (96.0, "B"),
            (0.0, ""),
        ];
        let expected = ["1.23 ms", "1.00 ms", "4000 s", "45.6 GB", "96 B", "0"];
        assert_eq!(shown.map(|(value, unit)| amount(value, unit)), expected);
    }
}
