//! The times of a job's rows: `t0`, gaps, `time_step`, and what a checkpoint left off at.

use super::cadence::{Cadence, add_duration, are_gaps_equal, count_month_gaps, count_whole_steps, suggest_time_step};
use super::calendar::{MEAN_MONTH_LENGTH, MonthGrid};
use super::spec::{CalendarUnit, Job, Task, TimeStep, count};
use super::tables::{TIME, Tables};
use crate::compile::{Compiled, Model};
use crate::data::{MAX_ROWS, MAX_VALUES, Source, Table, Wanted, format_date};
use crate::error::{Error, Result, readable};
use crate::ir::{Input, Timeline, compute_input_tolerance};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// In days.
const MAX_YEAR_LENGTH: f64 = 366.0;

/// What a later job must know to go on after these rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rows {
    pub timeline: Timeline,
    pub has_time_column: bool,
    /// The first gap that is not zero.
    pub gap: Option<f64>,
}

/// The job's `t0`.
#[derive(Clone, Copy)]
struct StartTime {
    time: f64,
    is_date: bool,
}

fn parse_start_time(given: &Value) -> Result<StartTime> {
    let table = Source::Columns([("t0".to_owned(), Value::from([given.clone()]))].into_iter().collect());
    let read = Table::read(&table, "t0", &[Wanted { name: "t0".into(), header: "t0".into(), is_time: true }]).ok();
    let start = read
        .and_then(|table| table.column("t0").map(|times| StartTime { time: times[0], is_date: table.has_dates() }))
        .filter(|_| given.is_string() || given.is_number());
    start.ok_or_else(|| {
        Error::job(format!("`t0` must be a number or a date like \"2020-01-31\", but it is {given:.40}"))
    })
}

/// Rejects a `t0` in another unit than the data's `times`, such as 0 or a year beside dates.
///
/// Days since 1970 may stand for a date, so only a `t0` long before the data is taken for such a mistake.
fn check_start_unit(t0: StartTime, times: &[f64], has_dates: bool) -> Result<()> {
    let (Some(&first), Some(&last)) = (times.first(), times.last()) else { return Ok(()) };
    if t0.is_date == has_dates || first - t0.time <= MAX_YEAR_LENGTH.max(last - first) {
        return Ok(());
    }
    let date = format_date(t0.time);
    Err(Error::job(match has_dates {
        true => format!("the data has dates, so `t0` = {} would mean {date}; write `t0` as a date", t0.time),
        false => {
            format!("`t0` is the date {date}, but the data's times are numbers from {first}; write `t0` as a number")
        }
    }))
}

/// Returns the cadence that `time_step` prescribes, if any. For a calendar unit, `known_times` fix the day of the month.
fn resolve_time_step(time_step: Option<TimeStep>, known_times: &[f64], has_dates: bool) -> Result<Option<Cadence>> {
    let unit = match time_step {
        None | Some(TimeStep::Row) => return Ok(None),
        Some(TimeStep::Length(length)) => return Ok(Some(Cadence::Fixed(length))),
        Some(TimeStep::Calendar(unit)) => unit,
    };
    if !has_dates {
        return Err(Error::job(format!(
            "`time_step` = \"{}\" needs dates: a `time` column of dates, or no `time` column and a date as `t0`; \
             for numeric times, set `time_step` to a number",
            unit.name()
        )));
    }
    let grid = MonthGrid::infer(known_times).ok_or_else(|| irregular_day_error(unit, known_times))?;
    Ok(Some(Cadence::Months { grid, month_count: unit.month_count() }))
}

fn irregular_day_error(unit: CalendarUnit, times: &[f64]) -> Error {
    let outlier = times[MonthGrid::find_first_outlier(times)];
    Error::data(format!(
        "`time_step` = \"{}\" needs `t0` and all rows on the same day of the month, but {} does not match {}; \
         correct the date, or set `time_step` to \"row\" for one transition a row",
        unit.name(),
        format_date(outlier),
        format_date(times[0])
    ))
}

fn date_range_error() -> Error {
    Error::limit("the job's rows reach a date outside the years -9999 to 9999, the limit")
}

/// Returns the default `t0`: one step, or else the first gap, before the first of `times`.
fn compute_default_start(times: &[f64], time_step: Option<Cadence>) -> Result<f64> {
    let Some(&first) = times.first() else { return Ok(0.0) };
    match time_step {
        Some(Cadence::Months { grid, month_count }) => {
            grid.add_months(first, -month_count).ok_or_else(date_range_error)
        }
        Some(Cadence::Fixed(step)) => Ok(add_duration(first, -step)),
        _ => Ok(add_duration(first, -find_first_gap(times).unwrap_or(1.0))),
    }
}

fn find_first_gap(times: &[f64]) -> Option<f64> {
    times.array_windows().map(|[start, end]| end - start).find(|&gap| gap > 0.0)
}

/// Concatenates sorted sequences of times that follow one another, without repeats.
fn join_distinct(parts: &[&[f64]]) -> Vec<f64> {
    let mut times = parts.concat();
    times.dedup();
    times
}

impl Rows {
    /// `earlier` are the rows of a checkpoint, which these follow.
    pub fn new(
        job: &Job,
        model: &Model,
        compiled: &Compiled,
        tables: &Tables,
        earlier: Option<&Self>,
        seed: u64,
    ) -> Result<Self> {
        if tables.data.is_none() && job.steps.is_none() {
            return Err(Error::job(if job.task == Task::Simulate {
                "the job needs `data` or `steps`"
            } else {
                "the job needs `data`"
            }));
        }
        let (data, observations) = (tables.data.as_ref(), tables.observations(model, job.task != Task::Simulate)?);
        let mut inputs = Vec::new();
        for (variable, &is_read) in model.inputs.iter().zip(&compiled.reads_input) {
            for name in variable.element_names() {
                let stored = earlier
                    .map(|earlier| &earlier.timeline.inputs[inputs.len()])
                    .filter(|input| matches!(input, Input::OnGrid { .. }));
                inputs.push(match stored {
                    _ if !is_read => Input::ByRow(Vec::new()),
                    Some(stored) if !tables.is_gridded(variable) => stored.clone(),
                    _ => tables.input(name, variable)?,
                });
            }
        }
        let column = data.and_then(|data| data.column(TIME));
        if let Some((data, times)) = data.zip(column) {
            data.check_times(times)?;
        }
        let t0 = job.t0.as_ref().map(parse_start_time).transpose()?;
        let has_dates = match column {
            Some(_) => data.is_some_and(Table::has_dates),
            None => t0.is_some_and(|t0| t0.is_date),
        };
        if let Some(earlier) = earlier {
            earlier.check_time_column(column.is_some(), has_dates)?;
        }
        if let (Some(t0), Some(times), None) = (t0, column, earlier) {
            check_start_unit(t0, times, has_dates)?;
        }
        let t0 = t0.map(|t0| t0.time);
        let earlier_times = earlier.map(Self::list_reached_times).unwrap_or_default();
        let known_times = [t0.as_slice(), &earlier_times, column.unwrap_or_default()].concat();
        let time_step = resolve_time_step(job.time_step, &known_times, has_dates)?;

        let given_start = earlier_times.last().copied().or(t0);
        let times = match column {
            Some(times) => times.to_vec(),
            None => {
                // A numeric `t0` leaves the rows of a table at times 1, 2, ...
                let follows_start = earlier.is_some() || data.is_none() || has_dates;
                let origin = given_start.filter(|_| follows_start).unwrap_or(0.0);
                let cadence = time_step.unwrap_or(Cadence::Fixed(1.0));
                cadence.generate_times(origin, data.map_or(0, Table::rows)).ok_or_else(date_range_error)?
            }
        };
        let start = match given_start {
            Some(start) => start,
            None => compute_default_start(&times, time_step)?,
        };
        let gap = earlier.and_then(|earlier| earlier.gap).or(find_first_gap(&[&[start], &times[..]].concat()));
        let rows_before = earlier.map_or(0, |earlier| earlier.timeline.rows_before + earlier.timeline.rows());
        let timeline = Timeline { start, rows_before, times, observations, inputs, has_dates, seed, is_halved: false };
        let mut rows = Self { timeline, has_time_column: column.is_some(), gap };

        if let Some(earlier) = earlier {
            rows.follow(earlier)?;
        }
        rows.check_start(earlier.is_some())?;
        // A default `t0` is derived from the rows, so it is no evidence of their spacing.
        let spaced_times = join_distinct(&[given_start.as_slice(), &rows.timeline.times]);
        match time_step {
            Some(Cadence::Fixed(step)) => rows.fill_fixed_gaps(model, step, &spaced_times)?,
            Some(Cadence::Months { grid, month_count }) => rows.fill_calendar_gaps(model, &grid, month_count)?,
            _ if job.time_step.is_none() && !compiled.is_timed => rows.check_even(&known_times, &spaced_times)?,
            _ => {}
        }
        let given = rows.timeline.rows();
        let steps = match (job.task, rows.timeline.observed_rows()) {
            (Task::Forecast, observed) if observed == given && job.horizon.is_none() => {
                return Err(Error::job(
                    "`forecast` needs a `horizon`, or rows with no observation at the end of the data",
                ));
            }
            (Task::Forecast, observed) => observed + count("horizon", job.horizon, given - observed, 1..=MAX_ROWS)?,
            _ => count("steps", job.steps, given, 1..=MAX_ROWS)?,
        };
        rows.resize(model, steps, time_step)?;
        Ok(rows)
    }

    /// Returns the times of the stored rows, after that of the row before them if there was one.
    fn list_reached_times(&self) -> Vec<f64> {
        let previous = (self.timeline.rows_before > 0).then_some(self.timeline.start);
        [previous.as_slice(), &self.timeline.times].concat()
    }

    /// Whether a job with all these rows and `time_step` starts at the same time without a `t0`.
    ///
    /// That fails for a resumed run whose first job had one row, and so no gap to subtract.
    pub fn has_default_start(&self, time_step: Option<TimeStep>) -> bool {
        let has_fixed_first_gap = !self.has_time_column || time_step.is_some_and(|step| step != TimeStep::Row);
        has_fixed_first_gap || compute_default_start(&self.timeline.times, None).ok() == Some(self.timeline.start)
    }

    /// Requires the data of a resumed job to give its times as these stored rows did.
    fn check_time_column(&self, has_time_column: bool, has_dates: bool) -> Result<()> {
        if has_time_column != self.has_time_column {
            let (this, that) = if has_time_column { ("a", "none") } else { ("no", "one") };
            return Err(Error::data(format!(
                "the data has {this} `time` column, but that of the checkpoint had {that}"
            )));
        }
        if has_time_column && has_dates != self.timeline.has_dates {
            let [new_type, stored_type] = if has_dates { ["dates", "numbers"] } else { ["numbers", "dates"] };
            let example = self.timeline.format_time(self.timeline.start);
            return Err(Error::data(format!(
                "the data's times are {new_type}, but the checkpoint's are {stored_type}; write them like {example}"
            )));
        }
        Ok(())
    }

    fn check_start(&self, is_resumed: bool) -> Result<()> {
        let timeline = &self.timeline;
        let Some(&first) = timeline.times.first().filter(|&&first| first < timeline.start) else { return Ok(()) };
        let [first, start] = [first, timeline.start].map(|time| timeline.format_time(time));
        Err(Error::data(match is_resumed {
            true => format!(
                "the data starts at time {first}, but the checkpoint has reached {start}; give only the new rows"
            ),
            false => format!("the data starts at time {first}, which is before `t0`, {start}"),
        }))
    }

    /// Each row's time less the one before it.
    fn gaps(&self) -> impl Iterator<Item = f64> {
        let times = &self.timeline.times;
        times.iter().zip(std::iter::once(&self.timeline.start).chain(times)).map(|(time, before)| time - before)
    }

    /// Requires equal gaps, in time or in calendar months.
    ///
    /// `known_times` include `t0` and a checkpoint's rows. `spaced_times` are the distinct times that bound the gaps.
    fn check_even(&self, known_times: &[f64], spaced_times: &[f64]) -> Result<()> {
        let first_gap = self.gap.unwrap_or(1.0);
        let Some((row, gap)) = self.gaps().enumerate().find(|&(_, gap)| gap > 0.0 && !are_gaps_equal(gap, first_gap))
        else {
            return Ok(());
        };
        let mut difference =
            format!("first {}, but {} before {}", readable(first_gap), readable(gap), self.timeline.place(row));

        let first_month_gap = (first_gap / MEAN_MONTH_LENGTH).round() as i64;
        if self.timeline.has_dates
            && first_month_gap > 0
            && let Some(grid) = MonthGrid::infer(known_times)
        {
            let month_gaps = count_month_gaps(&grid, spaced_times);
            let Some(index) = month_gaps.iter().position(|&gap| gap != first_month_gap) else { return Ok(()) };
            let row = self.timeline.times.partition_point(|&time| time < spaced_times[index + 1]);
            let location = self.timeline.place(row);
            difference = format!("in months, first {first_month_gap}, but {} before {location}", month_gaps[index]);
        }
        Err(Error::data(format!(
            "the gaps in time are uneven ({difference}), and the transition has no `dt`, `substep` or `ode`: {}",
            self.format_time_step_advice(spaced_times)
        )))
    }

    fn format_time_step_advice(&self, spaced_times: &[f64]) -> String {
        let step = match suggest_time_step(spaced_times, self.timeline.has_dates) {
            Some(TimeStep::Length(length)) => readable(length),
            Some(step) => Value::from(step).to_string(),
            None => return r#"set `time_step` to "row" for one transition a row"#.into(),
        };
        format!(r#"set `time_step` to {step} if absent rows are missing values, or to "row" for one transition a row"#)
    }

    /// Inserts a row with no observations for each step of length `step` that has none.
    fn fill_fixed_gaps(&mut self, model: &Model, step: f64, spaced_times: &[f64]) -> Result<()> {
        let mut step_counts = Vec::new();
        for (row, gap) in self.gaps().enumerate() {
            step_counts.push(count_whole_steps(gap, step).ok_or_else(|| {
                Error::data(format!(
                    "{} comes after a gap of {}, which is no multiple of the `time_step`, {step}; {}",
                    self.timeline.place(row),
                    readable(gap),
                    self.format_time_step_advice(spaced_times)
                ))
            })?);
        }
        let gaps: Vec<f64> = self.gaps().collect();
        self.insert_absent_rows(model, &step_counts, |row, time, steps_before| {
            Some(add_duration(time, -gaps[row] * steps_before as f64 / step_counts[row]))
        })
    }

    /// Inserts a row with no observations for each period of `month_count` months that has none.
    fn fill_calendar_gaps(&mut self, model: &Model, grid: &MonthGrid, month_count: i64) -> Result<()> {
        let mut step_counts = Vec::new();
        let mut previous = self.timeline.start;
        for (row, &time) in self.timeline.times.iter().enumerate() {
            let month_gap = grid.count_months(previous, time).ok_or_else(date_range_error)?;
            if month_gap % month_count != 0 || (month_gap == 0 && time > previous) {
                return Err(Error::data(format!(
                    "{} comes after a gap of {month_gap} months, which is no whole number of steps: \
                     the `time_step` has {month_count}",
                    self.timeline.place(row)
                )));
            }
            step_counts.push((month_gap / month_count) as f64);
            previous = time;
        }
        self.insert_absent_rows(model, &step_counts, |_, time, steps_before| {
            grid.add_months(time, -month_count * steps_before)
        })
    }

    /// Gives each row `step_counts[row] - 1` empty rows before it, at `compute_time(row, its time, steps before it)`.
    fn insert_absent_rows(
        &mut self,
        model: &Model,
        step_counts: &[f64],
        compute_time: impl Fn(usize, f64, i64) -> Option<f64>,
    ) -> Result<()> {
        self.check_size(step_counts.iter().map(|count| count.max(1.0)).sum())?;
        let mut times = Vec::new();
        let mut sources = Vec::new();
        for (row, &time) in self.timeline.times.iter().enumerate() {
            for steps_before in (1..step_counts[row] as i64).rev() {
                times.push(compute_time(row, time, steps_before).ok_or_else(date_range_error)?);
                sources.push(None);
            }
            times.push(time);
            sources.push(Some(row));
        }
        self.rearrange(model, times, &sources)
    }

    /// Drops rows, or adds rows by `time_step`, or else by the cadence of the existing ones.
    fn resize(&mut self, model: &Model, row_count: usize, time_step: Option<Cadence>) -> Result<()> {
        self.check_size(row_count as f64)?;
        let given_count = self.timeline.times.len();
        let mut times = self.timeline.times.clone();
        if row_count > given_count {
            let last = times.last().copied().unwrap_or(self.timeline.start);
            let cadence = time_step.unwrap_or_else(|| self.infer_cadence());
            times.extend(cadence.generate_times(last, row_count - given_count).ok_or_else(date_range_error)?);
        }
        times.truncate(row_count);
        let sources: Vec<_> = (0..row_count).map(|row| (row < given_count).then_some(row)).collect();
        self.rearrange(model, times, &sources)
    }

    fn infer_cadence(&self) -> Cadence {
        let Timeline { start, times, has_dates, .. } = &self.timeline;
        // The interval from `t0` may be a run-in of any length, so it counts only if there is no other.
        Cadence::infer(&join_distinct(&[times]), *has_dates)
            .or_else(|| Cadence::infer(&join_distinct(&[&[*start], times]), *has_dates))
            .unwrap_or(Cadence::Fixed(1.0))
    }

    fn check_size(&self, rows: f64) -> Result<()> {
        match rows > MAX_ROWS as f64 || rows * self.timeline.observations.len() as f64 > MAX_VALUES as f64 {
            true => Err(Error::limit(format!(
                "the job makes more than {MAX_ROWS} rows or {MAX_VALUES} observations, the limit"
            ))),
            false => Ok(()),
        }
    }

    /// Each new row takes its values from an old one, or has none.
    fn rearrange(&mut self, model: &Model, times: Vec<f64>, sources: &[Option<usize>]) -> Result<()> {
        let timeline = &mut self.timeline;
        let pick = |column: &[f64]| {
            sources.iter().map(|source| source.and_then(|row| column.get(row).copied()).unwrap_or(f64::NAN)).collect()
        };
        timeline.times = times;
        timeline.observations.iter_mut().for_each(|column| *column = pick(column));
        let absent = sources.iter().position(Option::is_none).map(|row| timeline.format_time(timeline.times[row]));
        for ((name, _), input) in Model::elements(&model.inputs).zip(&mut timeline.inputs) {
            match (input, &absent) {
                (Input::ByRow(values), Some(time)) if !values.is_empty() => {
                    return Err(Error::data(format!(
                        "the data has no row for the input `{name}` at time {time}; add one, or use `inputs`"
                    )));
                }
                (Input::ByRow(values), None) if !values.is_empty() => *values = pick(values),
                _ => {}
            }
        }
        Ok(())
    }

    /// Keeps each input's grid as far as the earlier rows used it, so that they still see the same values.
    fn follow(&mut self, earlier: &Self) -> Result<()> {
        // A row at the checkpoint's own time is a second observation then, unless it is the last one sent again.
        let mut columns = self.timeline.observations.iter().zip(&earlier.timeline.observations);
        let is_repeated = columns.all(|(new, old)| new.first().map(|y| y.to_bits()) == old.last().map(|y| y.to_bits()));
        if is_repeated && self.timeline.times.first() == Some(&self.timeline.start) {
            return Err(Error::data("the data starts with the last row of the checkpoint; give only the new rows"));
        }
        for (input, stored) in self.timeline.inputs.iter_mut().zip(&earlier.timeline.inputs) {
            merge_input_grids(input, stored, self.timeline.start);
        }
        Ok(())
    }

    /// Puts the earlier rows in front, for a method that goes back over them.
    pub fn prepend(&mut self, earlier: &Timeline) {
        let join = |old: &[f64], new: &mut Vec<f64>| *new = [old, new].concat();
        let timeline = &mut self.timeline;
        (timeline.start, timeline.rows_before) = (earlier.start, earlier.rows_before);
        join(&earlier.times, &mut timeline.times);
        earlier.observations.iter().zip(&mut timeline.observations).for_each(|(old, new)| join(old, new));
        for pair in earlier.inputs.iter().zip(&mut timeline.inputs) {
            if let (Input::ByRow(old), Input::ByRow(new)) = pair {
                join(old, new);
            }
        }
    }
}

/// Joins the `stored` grid of a checkpoint at `checkpoint_time` with the new grid `input`, which decides what follows.
fn merge_input_grids(input: &mut Input, stored: &Input, checkpoint_time: f64) {
    let Input::OnGrid { times, values, held, .. } = input else { return };
    let Input::OnGrid { times: stored_times, values: stored_values, .. } = stored else { return };
    let past_count = stored_times.partition_point(|&time| time <= checkpoint_time).max(1);
    // Interpolation up to the checkpoint has used the next point too.
    let uses_next_point = !*held && stored_times[past_count - 1] != checkpoint_time;
    let used_count = stored_times.len().min(past_count + usize::from(uses_next_point));
    let kept_count = used_count.max(stored_times.partition_point(|&time| time < times[0]));
    let mut merged_times = stored_times[..kept_count].to_vec();
    let mut merged_values = stored_values[..kept_count].to_vec();

    let mut cutoff = stored_times[kept_count - 1];
    if *held && cutoff <= checkpoint_time {
        // A jump that is reported late takes effect just after the checkpoint: beyond what its last row reads, and
        // within the distance at which a step treats the jump as being at its start.
        cutoff = (checkpoint_time + 1.5 * compute_input_tolerance(stored_times, checkpoint_time)).next_up();
        let current_value = values[..times.partition_point(|&time| time <= cutoff)].last();
        if let Some(&value) = current_value.filter(|&value| Some(value) != merged_values.last()) {
            merged_times.push(cutoff);
            merged_values.push(value);
        }
    }
    let first_new = times.partition_point(|&time| time <= cutoff);
    merged_times.extend(&times[first_new..]);
    merged_values.extend(&values[first_new..]);
    *times = merged_times;
    *values = merged_values;
}
