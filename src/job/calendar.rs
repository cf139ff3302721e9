//! Calendar arithmetic on times that are days since 1970-01-01: grids of months, and working weeks.

use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};

const EPOCH: Date = date(1970, 1, 1);

/// The mean length of a Gregorian month in days.
pub const MEAN_MONTH_LENGTH: f64 = 365.2425 / 12.0;

/// How far a row's time of day may differ from the series', in days. Daylight saving moves it by an hour in UTC.
const TIME_OF_DAY_TOLERANCE: f64 = 1.5 / 24.0;

/// The day that selects the last day of every month.
const MONTH_END: i8 = 31;

/// Splits times into dates and the time of day that they share.
#[derive(Clone, Copy, Debug)]
struct TimeOfDay(f64);

impl TimeOfDay {
    fn new(time: f64) -> Self {
        Self(time - time.floor())
    }

    /// Returns `None` if `time` has another time of day, or is outside the years -9999 to 9999.
    fn to_date(self, time: f64) -> Option<Date> {
        let day_count = (time - self.0).round();
        if (time - self.0 - day_count).abs() > TIME_OF_DAY_TOLERANCE {
            return None;
        }
        EPOCH.checked_add(jiff::Span::new().try_days(day_count as i64).ok()?).ok()
    }

    fn to_time(self, date: Date) -> f64 {
        (date.duration_since(EPOCH).as_hours() / 24) as f64 + self.0
    }
}

/// Which day of each month a row falls on.
#[derive(Clone, Copy, Debug)]
enum DayRule {
    /// This day, or the last day of a shorter month.
    Fixed(i8),
    FirstWeekday,
    LastWeekday,
}

impl DayRule {
    /// Returns the rule's date in the month of `date`.
    fn apply(self, date: Date) -> Date {
        let first = date.first_of_month();
        let last = date.last_of_month();
        match self {
            Self::Fixed(day) => first + (day.min(last.day()) - 1).days(),
            Self::FirstWeekday => skip_weekend(first, 1),
            Self::LastWeekday => skip_weekend(last, -1),
        }
    }

    /// Whether a row at `date` follows the rule. A holiday may move a month's first or last weekday inwards by one.
    fn matches(self, date: Date) -> bool {
        let expected = self.apply(date);
        let direction = match self {
            Self::Fixed(_) => return date == expected,
            Self::FirstWeekday => 1,
            Self::LastWeekday => -1,
        };
        date == expected || date == skip_weekend(expected + direction.days(), direction)
    }
}

/// Returns the first weekday from `date` on, going forwards if `direction` is 1 and backwards if it is -1.
fn skip_weekend(mut date: Date, direction: i8) -> Date {
    while matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday) {
        date += direction.days();
    }
    date
}

/// One time in each calendar month. Months are indexed from January of the year 0.
#[derive(Clone, Copy, Debug)]
pub struct MonthGrid {
    day_rule: DayRule,
    time_of_day: TimeOfDay,
}

impl MonthGrid {
    /// Returns the grid that all `times` lie on, if there is one.
    pub fn infer(times: &[f64]) -> Option<Self> {
        let time_of_day = TimeOfDay::new(*times.last()?);
        let dates: Vec<Date> = times.iter().map(|&time| time_of_day.to_date(time)).collect::<Option<_>>()?;
        let max_day = dates.iter().map(|date| date.day()).max()?;
        // June 30 and September 30 are month ends, but a yearly February 28 keeps its day in a leap year.
        let preferred_day = if max_day > 28 { MONTH_END } else { max_day };
        [DayRule::Fixed(preferred_day), DayRule::Fixed(max_day), DayRule::LastWeekday, DayRule::FirstWeekday]
            .into_iter()
            .find(|rule| dates.iter().all(|&date| rule.matches(date)))
            .map(|day_rule| Self { day_rule, time_of_day })
    }

    /// Returns the index of the first of `times` that lies on no common grid with those before it.
    pub fn find_first_outlier(times: &[f64]) -> usize {
        let indices: Vec<usize> = (0..times.len()).collect();
        indices.partition_point(|&index| Self::infer(&times[..=index]).is_some())
    }

    pub fn compute_month_index(&self, time: f64) -> Option<i64> {
        let date = self.time_of_day.to_date(time)?;
        Some(12 * i64::from(date.year()) + i64::from(date.month()) - 1)
    }

    /// Returns `None` outside the years -9999 to 9999.
    pub fn compute_time(&self, month_index: i64) -> Option<f64> {
        let year = month_index.div_euclid(12).try_into().ok()?;
        let first = Date::new(year, month_index.rem_euclid(12) as i8 + 1, 1).ok()?;
        Some(self.time_of_day.to_time(self.day_rule.apply(first)))
    }

    pub fn add_months(&self, time: f64, month_count: i64) -> Option<f64> {
        self.compute_time(self.compute_month_index(time)? + month_count)
    }

    pub fn count_months(&self, start: f64, end: f64) -> Option<i64> {
        Some(self.compute_month_index(end)? - self.compute_month_index(start)?)
    }
}

/// The days of the week on which a series has rows, such as Monday to Friday for trading days.
#[derive(Clone, Copy, Debug)]
pub struct WorkingWeek {
    /// Indexed from Monday.
    is_working_day: [bool; 7],
    time_of_day: TimeOfDay,
}

impl WorkingWeek {
    const MONDAY_TO_FRIDAY: [bool; 7] = [true, true, true, true, true, false, false];

    /// The fraction of working days that must have a row. The others are holidays.
    const MIN_COVERAGE: f64 = 0.75;

    /// The days that a series must span to show a working week other than Monday to Friday.
    const MIN_SPAN: f64 = 14.0;

    /// Returns the working week of the strictly increasing `times`, if they regularly skip some days of the week.
    pub fn infer(times: &[f64]) -> Option<Self> {
        let first = *times.first()?;
        let last = *times.last()?;
        let time_of_day = TimeOfDay::new(last);
        let mut has_row = [false; 7];
        for &time in times {
            has_row[get_weekday_index(time_of_day.to_date(time)?)] = true;
        }

        let day_count = (last - first).round() + 1.0;
        let weekday_count = has_row.iter().filter(|&&has_row| has_row).count();
        let has_weekend_rows = has_row[5] || has_row[6];
        let is_working_day = if day_count >= Self::MIN_SPAN {
            has_row
        } else if !has_weekend_rows {
            Self::MONDAY_TO_FRIDAY
        } else {
            return None;
        };

        let week = Self { is_working_day, time_of_day };
        let working_day_count = week.iterate_after(first - 1.0).take_while(|&time| time < last + 0.5).count() as f64;
        let skips_days = working_day_count < day_count;
        let is_covered = times.len() as f64 >= Self::MIN_COVERAGE * working_day_count;
        (weekday_count > 1 && skips_days && is_covered).then_some(week)
    }

    /// Returns the working days after `time`.
    pub fn iterate_after(self, time: f64) -> impl Iterator<Item = f64> {
        let dates = self.time_of_day.to_date(time).into_iter().flat_map(|date| date.series(1.day()).skip(1));
        dates
            .filter(move |&date| self.is_working_day[get_weekday_index(date)])
            .map(move |date| self.time_of_day.to_time(date))
    }
}

fn get_weekday_index(date: Date) -> usize {
    date.weekday().to_monday_zero_offset() as usize
}
