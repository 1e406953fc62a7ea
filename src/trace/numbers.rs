//! A column of numbers, with either decimal mark, grouped digits and the units that Grafana adds.

use super::table::Cell;
use super::{DecimalMark, Fault, Options, only_reading, quoted};

/// Larger values would overflow when a long run adds them up.
const LARGEST: f64 = 1e30;

/// What Grafana writes after a number that it has shortened.
const MAGNITUDES: [(&str, f64); 6] =
    [("K", 1e3), ("k", 1e3), ("M", 1e6), ("Mil", 1e6), ("G", 1e9), ("Bil", 1e9)];
/// Units that it may join to an SI prefix, as in `mreq/s`.
const RATES: [&str; 2] = ["req/s", "ops/s"];

/// What exports write where there was no sample.
pub(crate) fn is_missing(text: &str) -> bool {
    ["", "-", "nan", "null", "undefined", "none", "na", "n/a", "#n/a", "no data"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

pub(crate) fn starts_like_one(text: &str) -> bool {
    text.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit())
}

/// `None` stands for a missing value.
pub(crate) fn read<'a>(
    cells: impl Iterator<Item = Cell<'a>> + Clone,
    separator: u8,
    options: &Options,
) -> Result<Vec<Option<f64>>, Fault> {
    let has_comma = cells.clone().any(|cell| cell.text.contains(','));
    let marks = match options.decimal {
        Some(mark) => vec![mark],
        // Where commas separate the cells, a point is a decimal point.
        None if separator == b',' && !has_comma => vec![DecimalMark::Point],
        None => vec![DecimalMark::Point, DecimalMark::Comma],
    };
    only_reading(marks.into_iter().map(|mark| read_with(cells.clone(), mark)), |row| {
        let Cell { line, text } = cells.clone().nth(row).unwrap_or(Cell { line: 0, text: "" });
        let advice = "has either a fraction or grouped thousands: pass --decimal point or --decimal comma";
        Fault::at(line, format!("{} {advice}", quoted(text)))
    })
}

fn read_with<'a>(
    cells: impl Iterator<Item = Cell<'a>>,
    mark: DecimalMark,
) -> Result<Vec<Option<f64>>, Fault> {
    let mut column_unit = None;
    let read_one = |Cell { line, text }| {
        if is_missing(text) {
            return Ok(None);
        }
        let fault = |what: &str| Fault::at(line, format!("{} {what}", quoted(text)));
        let (value, unit) = with_unit(text, mark).ok_or_else(|| fault("is not a number"))?;
        if !unit.is_empty() && *column_unit.get_or_insert(unit) != unit {
            return Err(fault("is not in the unit of the rows above: export the data without formatting"));
        }
        checked(value).map(Some).map_err(fault)
    };
    cells.map(read_one).collect()
}

/// The value, or what is wrong with it.
pub(crate) fn checked(value: f64) -> Result<f64, &'static str> {
    match value {
        ..0.0 => Err("is negative"),
        0.0..=LARGEST => Ok(value.abs()),
        _ => Err("is not a finite number of at most 1e30"),
    }
}

fn with_unit(text: &str, mark: DecimalMark) -> Option<(f64, &str)> {
    if let Some(value) = plain(text, mark) {
        return Some((value, ""));
    }
    let (digits, suffix) = text.split_at(text.find(|c: char| c.is_alphabetic() || c == '%')?);
    if suffix.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let rate = RATES.into_iter().find_map(|rate| Some((suffix.strip_suffix(rate)?.trim_end(), rate)));
    let (word, rest) = rate.or_else(|| suffix.split_once(char::is_whitespace)).unwrap_or((suffix, ""));
    let magnitude = MAGNITUDES.into_iter().chain(rate.map(|_| ("m", 1e-3))).find(|(name, _)| *name == word);
    let (factor, unit) = magnitude.map_or((1.0, suffix), |(_, factor)| (factor, rest));
    Some((plain(digits.trim_end(), mark)? * factor, unit))
}

fn plain(text: &str, mark: DecimalMark) -> Option<f64> {
    let (point, comma) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let groups_digits = |c: char| c == comma || c == '\'' || c.is_whitespace();
    if point == '.' && !text.contains(groups_digits) {
        return text.parse().ok();
    }
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split(groups_digits).collect();
    let well_grouped = match groups.as_slice() {
        [first, rest @ ..] if !rest.is_empty() => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|group| group.len() == 3)
        }
        _ => true,
    };
    let mark = if fraction.is_empty() { "" } else { "." };
    format!("{}{mark}{fraction}", groups.concat()).parse().ok().filter(|_| well_grouped)
}
