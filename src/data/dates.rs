//! Dates and date-times as days since 1970-01-01.

use std::ops::RangeInclusive;

use csv::StringRecord;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time, Weekday, date};
use jiff::fmt::strtime::{BrokenDownTime, Meridiem};

use super::numbers::{is_missing, is_number};
use super::table::Flaw;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const SECONDS_PER_DAY: f64 = 86_400.0;

/// The years that the leading digits of a number may stand for.
const YEARS: RangeInclusive<i64> = 1800..=2199;

/// A column keeps to one of these. Nobody puts the month first between points. After `Q`, `%m` is a quarter.
#[rustfmt::skip]
const FORMATS: &[&str] = &[
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%y-%m-%d", "%y/%m/%d", "%y.%m.%d",
    "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y",
    "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y",
    "%a, %d %b %Y", "%A, %B %d, %Y", "%A, %d %B %Y",
    "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%YM%m", "%G-W%V", "%GW%V",
    "%YQ%m", "%Yq%m", "%Y-Q%m", "%Y Q%m", "Q%m %Y", "Q%m-%Y", "Q%m/%Y",
];

/// Digits whose last few count periods and then start again. Read as numbers, they would leap at that point.
struct DigitCalendar {
    /// The number divided by this is the cycle, and the remainder is the period.
    divisor: i64,
    cycles: RangeInclusive<i64>,
    /// The periods that may end a cycle.
    last_periods: RangeInclusive<i64>,
    description: &'static str,
    example: &'static str,
}

#[rustfmt::skip]
const DIGIT_CALENDARS: &[DigitCalendar] = &[
    DigitCalendar { divisor: 10, cycles: YEARS, last_periods: 4..=4, description: "a quarter (YYYYQ)", example: "2020Q1" },
    DigitCalendar { divisor: 100, cycles: YEARS, last_periods: 52..=53, description: "a week (YYYYWW)", example: "2020-W05" },
    DigitCalendar { divisor: 1000, cycles: YEARS, last_periods: 365..=366, description: "a day (YYYYDDD)", example: "2020-01-31" },
    DigitCalendar { divisor: 100, cycles: 101..=9912, last_periods: 28..=31, description: "a day (YYMMDD)", example: "2020-01-31" },
];

impl DigitCalendar {
    /// The row that starts a new cycle, if all `numbers` fit the calendar.
    fn find_rollover(&self, numbers: &[f64]) -> Option<usize> {
        let periods = 1..=*self.last_periods.end();
        let fits = numbers.iter().all(|&number| {
            let digits = number as i64;
            number.fract() == 0.0
                && self.cycles.contains(&(digits / self.divisor))
                && periods.contains(&(digits % self.divisor))
        });
        let mut pairs = numbers.windows(2).take_while(|_| fits);
        let index = pairs.position(|pair| {
            self.last_periods.contains(&(pair[0] as i64 % self.divisor)) && pair[1] as i64 % self.divisor == 1
        });
        index.map(|index| index + 1)
    }
}

/// Days since 1970-01-01 as an ISO date, with the time of day if it is not midnight.
pub fn format_date(days: f64) -> String {
    // Milliseconds are coarse enough to hide the rounding of a fraction of a day.
    let since_epoch = SignedDuration::from_millis((days * SECONDS_PER_DAY * 1e3).round() as i64);
    match EPOCH.checked_add(since_epoch).ok().filter(|_| days.is_finite()) {
        Some(moment) if moment.time() == Time::midnight() => moment.date().to_string(),
        Some(moment) => moment.to_string(),
        None => days.to_string(),
    }
}

/// Whether a time column is to be read as dates, going by its first value.
pub fn are_dates(cells: &StringRecord) -> bool {
    cells.iter().find(|cell| !is_missing(cell)).is_some_and(|cell| !is_number(cell))
}

pub fn convert_to_days(duration: SignedDuration) -> f64 {
    duration.as_secs_f64() / SECONDS_PER_DAY
}

/// The day that a number like 20200131 stands for.
pub fn parse_yyyymmdd(number: f64) -> Option<f64> {
    let digits = Some(number as i64).filter(|digits| number.fract() == 0.0 && YEARS.contains(&(digits / 10_000)))?;
    let date = Date::new((digits / 10_000) as i16, (digits / 100 % 100) as i8, (digits % 100) as i8).ok()?;
    Some(to_days(date.into(), 0))
}

/// Reads times that are calendar digits, such as 20200131 or 202001, as days. Returns `None` for plain numbers.
pub fn read_digits(numbers: &[f64]) -> Result<Option<Vec<f64>>, Flaw> {
    let Some(&first) = numbers.first() else { return Ok(None) };
    if let Some(days) = numbers.iter().map(|&number| parse_yyyymmdd(number)).collect() {
        return Ok(Some(days));
    }
    let months: Option<Vec<f64>> =
        numbers.iter().map(|&number| parse_yyyymmdd(100.0 * number + 1.0).filter(|_| number.fract() == 0.0)).collect();
    if months.is_some() && numbers.iter().any(|&number| number != first) {
        // Only a change of both the year and the month tells months from weeks and from plain numbers.
        let has_other_year = numbers.iter().any(|&number| number as i64 / 100 != first as i64 / 100);
        let has_other_month = numbers.iter().any(|&number| number as i64 % 100 != first as i64 % 100);
        if has_other_year && has_other_month {
            return Ok(months);
        }
        return Err(make_digits_flaw(0, first, "a month (YYYYMM)", "2020-01"));
    }
    for calendar in DIGIT_CALENDARS {
        if let Some(row) = calendar.find_rollover(numbers) {
            return Err(make_digits_flaw(row, numbers[row], calendar.description, calendar.example));
        }
    }
    // YYYYMMDD, then two, four or six digits of a time of day.
    for divisor in [1e2, 1e4, 1e6] {
        let has_date = |number: &f64| parse_yyyymmdd((number / divisor).floor()).is_some();
        if numbers.iter().all(|number| has_date(number) && number % divisor < 0.24 * divisor)
            && let Some(row) = numbers.iter().position(|number| (number / divisor).floor() != (first / divisor).floor())
        {
            return Err(make_digits_flaw(row, numbers[row], "a date and time (YYYYMMDDhh)", "2020-01-31 14:00"));
        }
    }
    Ok(None)
}

fn make_digits_flaw(row: usize, number: f64, description: &str, example: &str) -> Flaw {
    let problem = format!(
        "could be a number or {description}; write dates like `{example}`, or subtract an offset from plain numbers"
    );
    Flaw::new(row, &number.to_string(), problem)
}

/// Tries every format on the whole column, so that one `13/02/2020` settles the order of day and month for all.
pub fn read(cells: &StringRecord) -> Result<Vec<f64>, Flaw> {
    let mut readings = read_in_all_formats(cells)?;
    let first = readings.remove(0);
    for other in readings {
        if let Some(row) = first.iter().zip(&other).position(|(a, b)| a.total_cmp(b).is_ne()) {
            let [one, another] = [first[row], other[row]].map(format_date);
            return Err(Flaw::new(
                row,
                &cells[row],
                format!("could be {one} or {another}; write the dates as YYYY-MM-DD"),
            ));
        }
    }
    Ok(first)
}

/// Every way to read `cells` as dates, for a column that need not hold any.
pub fn list_readings(cells: &StringRecord) -> Vec<Vec<f64>> {
    if cells.iter().all(is_missing) { Vec::new() } else { read_in_all_formats(cells).unwrap_or_default() }
}

/// At least one reading, or else the flaw of the format that fits most rows.
fn read_in_all_formats(cells: &StringRecord) -> Result<Vec<Vec<f64>>, Flaw> {
    let mut readings = Vec::new();
    let mut unordered_readings = Vec::new();
    let mut furthest: Option<Flaw> = None;
    for format in FORMATS {
        match read_as(cells, format) {
            // With the day and a two-digit year swapped, the dates of a series jump back and forth.
            Ok(days) if format.contains("%y") && !days.is_sorted() && !days.iter().rev().is_sorted() => {
                unordered_readings.push(days);
            }
            Ok(days) => readings.push(days),
            Err(flaw) => furthest = furthest.filter(|furthest| furthest.row >= flaw.row).or(Some(flaw)),
        }
    }
    if readings.is_empty() {
        readings = unordered_readings;
    }
    match furthest {
        Some(flaw) if readings.is_empty() => Err(flaw),
        _ => Ok(readings),
    }
}

fn read_as(cells: &StringRecord, format: &str) -> Result<Vec<f64>, Flaw> {
    let mut has_offsets = None;
    let read_cell = |(row, cell)| {
        if is_missing(cell) {
            return Ok(f64::NAN);
        }
        let Some((moment, offset)) = parse(cell, format) else {
            let problem = if has_offsets.is_none() { "a number or a date" } else { "a date like those above it" };
            return Err(Flaw::new(row, cell, format!("is not {problem}; write dates as `2020-01-31 14:30`")));
        };
        if *has_offsets.get_or_insert(offset.is_some()) != offset.is_some() {
            return Err(Flaw::new(row, cell, "mixes local times and offsets from UTC; give every time one, or none"));
        }
        Ok(to_days(moment, offset.unwrap_or(0)))
    };
    cells.iter().enumerate().map(read_cell).collect()
}

fn to_days(moment: DateTime, offset_seconds: i32) -> f64 {
    (moment.duration_since(EPOCH).as_secs_f64() - f64::from(offset_seconds)) / SECONDS_PER_DAY
}

/// Parses `2020-01-31` and `2020-01-31T14:30:05` several times as fast as a format string does.
fn parse_iso(cell: &str) -> Option<DateTime> {
    // The pattern excludes an offset, which the parser would accept and ignore.
    match cell.as_bytes() {
        [b'1'..=b'9', _, _, _, b'-', _, _, b'-', _, _]
        | [b'1'..=b'9', _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _, b':', _, _] => cell.parse().ok(),
        _ => None,
    }
}

/// Whether `cells` are ISO dates that strictly increase. These sort as text, so only the first is parsed.
pub fn are_increasing_iso_dates(cells: &StringRecord) -> bool {
    cells.get(0).and_then(parse_iso).is_some()
        && cells.iter().is_sorted_by(|earlier, later| earlier.len() == later.len() && earlier < later)
}

/// A date in `format`, then perhaps a time of day, then perhaps an offset from UTC, which is given in seconds.
fn parse(cell: &str, format: &str) -> Option<(DateTime, Option<i32>)> {
    if format == FORMATS[0]
        && let Some(datetime) = parse_iso(cell)
    {
        return Some((datetime, None));
    }
    let (mut fields, rest) = prefix(cell, &[format])?;
    // `%Y` would take the 31 of `31/01/20` for a year, and `%Y%m%d` the digits of any number for a date.
    if fields.year().is_some_and(|year| year < 1000) || (format == "%Y%m%d" && cell.len() - rest.len() != 8) {
        return None;
    }
    // Nobody writes the year 2001 as `1`.
    if format.starts_with("%y") && !cell.as_bytes().get(1).is_some_and(u8::is_ascii_digit) {
        return None;
    }
    if format.contains(['Q', 'q']) {
        fields.set_month(Some(3 * fields.month()? - 2)).ok()?;
    }
    match (fields.iso_week(), fields.day()) {
        (Some(_), _) => fields.set_weekday(Some(Weekday::Monday)),
        (None, None) => fields.set_day(Some(1)).ok()?,
        (None, Some(_)) => {}
    }
    let date = fields.to_date().ok()?;
    if rest.is_empty() {
        return Some((date.into(), None));
    }

    let clock = rest.strip_prefix(['T', ' ', ','])?.trim_start();
    let (mut fields, rest) = prefix(clock, &["%H:%M:%S%.f", "%H:%M", "%H%M%S"])?;
    let mut zone = rest.trim_start();
    for (suffix, meridiem) in [("AM", Meridiem::AM), ("PM", Meridiem::PM)] {
        if let Some((_, rest)) = zone.split_at_checked(2).filter(|(start, _)| start.eq_ignore_ascii_case(suffix)) {
            fields.set_meridiem(Some(meridiem));
            zone = rest.trim_start();
        }
    }
    let offset = match zone {
        "" => None,
        "Z" | "UTC" | "GMT" => Some(0),
        _ => {
            let (fields, _) = prefix(zone, &["%:z", "%z", "%:::z"]).filter(|(_, rest)| rest.is_empty())?;
            Some(fields.offset()?.seconds())
        }
    };
    Some((date.to_datetime(fields.to_time().ok()?), offset))
}

/// The start of `text` in the first of `formats` that fits, and the rest.
fn prefix<'a>(text: &'a str, formats: &[&str]) -> Option<(BrokenDownTime, &'a str)> {
    let (fields, length) = formats.iter().find_map(|format| BrokenDownTime::parse_prefix(format, text).ok())?;
    Some((fields, text.get(length..)?))
}
