//! Formats the text of a kernel's `printf`, with those of C's conversions that a device supports.

use super::Run;

/// Bounds widths and precisions, which come from the kernel.
const MAX_WIDTH: usize = 4096;

pub(super) trait Arguments {
    /// The next argument, which has this many bytes.
    fn next(&mut self, size: u64) -> Run<u64>;
    fn string(&mut self, address: u64) -> Run<String>;
}

/// What stands between `%` and the conversion.
struct Spec<'a> {
    flags: &'a str,
    width: i64,
    precision: Option<usize>,
    length: &'a str,
}

pub(super) fn format(mut rest: &str, arguments: &mut impl Arguments) -> Run<String> {
    let mut text = String::new();
    while let Some((literal, after)) = rest.split_once('%') {
        text.push_str(literal);
        rest = after;
        let flags = take(&mut rest, "-+ #0");
        let width = number(&mut rest, arguments)?;
        let mut precision = None;
        if !take(&mut rest, ".").is_empty() {
            precision = usize::try_from(number(&mut rest, arguments)?).ok();
        }
        let spec = Spec { flags, width, precision, length: take(&mut rest, "hlzjt") };
        let mut characters = rest.chars();
        let conversion = characters.next().unwrap_or('%');
        rest = characters.as_str();
        text += &spec.convert(conversion, arguments)?;
    }
    Ok(text + rest)
}

/// Splits off the leading characters that are in `set`.
fn take<'a>(rest: &mut &'a str, set: &str) -> &'a str {
    let (taken, left) = rest.split_at(rest.find(|c| !set.contains(c)).unwrap_or(rest.len()));
    *rest = left;
    taken
}

fn number(rest: &mut &str, arguments: &mut impl Arguments) -> Run<i64> {
    let value = match take(rest, "*") {
        "" => take(rest, "0123456789").parse().unwrap_or(0),
        _ => i64::from(arguments.next(4)? as i32),
    };
    Ok(value.clamp(-(MAX_WIDTH as i64), MAX_WIDTH as i64))
}

impl Spec<'_> {
    fn convert(&self, conversion: char, arguments: &mut impl Arguments) -> Run<String> {
        let text = match conversion.to_ascii_lowercase() {
            'd' | 'i' | 'u' | 'x' | 'o' => {
                let bits = match self.length {
                    "hh" => 8,
                    "h" => 16,
                    "" => 32,
                    _ => 64,
                };
                let value = arguments.next(if bits == 64 { 8 } else { 4 })?;
                self.integer(conversion.to_ascii_lowercase(), value, bits)
            }
            style @ ('f' | 'e' | 'g') => self.float(style, f64::from_bits(arguments.next(8)?)),
            'p' => self.pad("0x", &format!("{:x}", arguments.next(8)?), false),
            'c' => self.pad("", &char::from(arguments.next(4)? as u8).to_string(), false),
            's' => {
                let address = arguments.next(8)?;
                let text =
                    if address == 0 { "(null)".into() } else { arguments.string(address)? };
                let shown: String =
                    text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
                self.pad("", &shown, false)
            }
            '%' => return Ok("%".into()),
            _ => return Ok(format!("%{conversion}")),
        };
        Ok(if conversion.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text })
    }

    fn sign(&self, negative: bool) -> &'static str {
        let shown = ["+", " "].into_iter().find(|sign| self.flags.contains(sign));
        if negative { "-" } else { shown.unwrap_or("") }
    }

    fn integer(&self, conversion: char, value: u64, bits: u32) -> String {
        let unsigned = value << (64 - bits) >> (64 - bits);
        let signed = (value << (64 - bits)) as i64 >> (64 - bits);
        let marked = |prefix| if self.flags.contains('#') && unsigned != 0 { prefix } else { "" };
        let (prefix, digits) = match conversion {
            'u' => ("", unsigned.to_string()),
            'x' => (marked("0x"), format!("{unsigned:x}")),
            'o' => (marked("0"), format!("{unsigned:o}")),
            _ => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
        };
        let digits = format!("{digits:0>0$}", self.precision.unwrap_or(0));
        self.pad(prefix, &digits, self.precision.is_none())
    }

    fn float(&self, style: char, value: f64) -> String {
        let (magnitude, precision) = (value.abs(), self.precision.unwrap_or(6));
        let (digits, exponent) = match style {
            _ if !value.is_finite() => (magnitude.to_string().to_lowercase(), None),
            'f' => (format!("{magnitude:.precision$}"), None),
            'e' => scientific(magnitude, precision),
            _ => {
                let decimals = precision.max(1) - 1;
                let (mut digits, mut exponent) = scientific(magnitude, decimals);
                if let Some(power) =
                    exponent.take_if(|power| (-4..=decimals as i32).contains(power))
                {
                    digits = format!("{magnitude:.0$}", (decimals as i32 - power) as usize);
                }
                if digits.contains('.') && !self.flags.contains('#') {
                    digits = digits.trim_end_matches('0').trim_end_matches('.').to_owned();
                }
                (digits, exponent)
            }
        };
        let suffix = exponent.map_or(String::new(), |power| format!("e{power:+03}"));
        self.pad(self.sign(value.is_sign_negative()), &(digits + &suffix), value.is_finite())
    }

    fn pad(&self, prefix: &str, body: &str, may_use_zeros: bool) -> String {
        let width = self.width.unsigned_abs() as usize;
        let missing = width.saturating_sub(prefix.len() + body.len());
        if self.width < 0 || self.flags.contains('-') {
            format!("{prefix}{body}{}", " ".repeat(missing))
        } else if may_use_zeros && self.flags.contains('0') {
            format!("{prefix}{}{body}", "0".repeat(missing))
        } else {
            format!("{}{prefix}{body}", " ".repeat(missing))
        }
    }
}

/// The digits of a number with one of them before the point, and its power of ten.
fn scientific(magnitude: f64, decimals: usize) -> (String, Option<i32>) {
    let text = format!("{magnitude:.decimals$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().ok())
}
