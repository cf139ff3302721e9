//! Collects summaries of a bank, row by row, into a series for each name.

use crate::bank::summary::Subject;
use crate::bank::{Bank, Marginal, Request, Tally};
use crate::error::Result;
use crate::ir::{Program, Role};
use indexmap::IndexMap;
use serde::Serialize;
use std::collections::VecDeque;

/// What to report.
#[derive(Clone, Debug)]
pub struct Report {
    pub levels: Vec<f64>,
    /// Positions among the program's columns, of any role.
    pub columns: Vec<usize>,
}

/// One quantity, with an entry for each row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Series {
    pub mean: Vec<f64>,
    pub sd: Vec<f64>,
    pub quantiles: IndexMap<String, Vec<f64>>,
    /// For a predicted observation: the probability of a value below the one seen. None where it is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pit: Option<Vec<Option<f64>>>,
}

impl Series {
    pub fn new(levels: &[f64]) -> Self {
        Self { quantiles: levels.iter().map(|level| (level.to_string(), Vec::new())).collect(), ..Self::default() }
    }

    pub fn push(&mut self, mean: f64, sd: f64, quantiles: impl Iterator<Item = f64>) {
        self.mean.push(mean);
        self.sd.push(sd);
        self.quantiles.values_mut().zip(quantiles).for_each(|(all, value)| all.push(value));
    }
}

/// The weights that a summary goes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// After the row's observation: for states and outputs.
    Filtered,
    /// Before it: for the observations themselves.
    Predicted,
}

/// The circular mean and sd of an angle.
type Circle = Option<(f64, f64)>;

pub type Saved = Vec<Vec<Vec<f64>>>;

pub struct Chronicle<'a> {
    program: &'a Program,
    levels: &'a [f64],
    /// For each view, its columns and their series.
    views: [Vec<(usize, Series)>; 2],
    pending: VecDeque<(View, Vec<Circle>)>,
    /// For each filtered row, the tally of the first filter.
    pub tallies: Vec<Tally>,
}

impl<'a> Chronicle<'a> {
    pub fn new(program: &'a Program, report: &'a Report) -> Self {
        let role = |column: usize| program.columns.get(column).map(|column| column.role);
        let (predicted, filtered): (Vec<usize>, Vec<usize>) =
            report.columns.iter().partition(|&&column| matches!(role(column + 1), Some(Role::Rank(_))));
        // Some columns are followed by others that say more of them.
        let is_follower = |&column: &usize| matches!(role(column), Some(Role::Rank(_) | Role::Mean | Role::Spread));
        let with_followers = |column: usize| std::iter::once(column).chain((column + 1..).take_while(is_follower));
        let views = [filtered, predicted].map(|columns| {
            columns.into_iter().flat_map(with_followers).map(|column| (column, Series::new(&report.levels))).collect()
        });
        Self { program, levels: &report.levels, views, pending: VecDeque::new(), tallies: Vec::new() }
    }

    /// Adds a row to a view. `scales` are those of a [`Request`], for the filters from slot 0 on.
    pub fn note(&mut self, bank: &mut dyn Bank, view: View, scales: Vec<f64>) -> Result<()> {
        let columns: Vec<usize> = self.views[view as usize].iter().map(|&(column, _)| column).collect();
        if view == View::Predicted && columns.is_empty() {
            return Ok(());
        }
        let weights =
            self.program.columns_where(|role| role == Role::PriorWeight).pop().filter(|_| view == View::Predicted);
        let mut request = Request { first: 0, scales, weights, subjects: Vec::new(), levels: Vec::new() };
        let circles = self.circles(bank, &columns, &mut request)?;
        let subject = |(&column, circle): (&usize, &Circle)| Subject { column, centre: circle.map(|(mean, _)| mean) };
        (request.subjects, request.levels) =
            (columns.iter().zip(&circles).map(subject).collect(), self.levels.to_vec());
        self.pending.push_back((view, circles));
        bank.summarise(&request)
    }

    /// The quantiles of an angle are taken about its circular mean, so that must be fetched first.
    fn circles(&mut self, bank: &mut dyn Bank, columns: &[usize], request: &mut Request) -> Result<Vec<Circle>> {
        let is_angle = |column: &&usize| self.program.columns[**column].is_angle;
        let parts = |&angle: &usize| {
            self.program.columns_where(|role| role == Role::Sine(angle) || role == Role::Cosine(angle))
        };
        request.subjects =
            columns.iter().filter(is_angle).flat_map(parts).map(|column| Subject { column, centre: None }).collect();
        if request.subjects.is_empty() {
            return Ok(vec![None; columns.len()]);
        }
        self.catch_up(bank)?;
        bank.summarise(request)?;
        let mut parts = bank.summaries()?.into_iter().flat_map(|summary| summary.marginals);
        let mut circle = || {
            let (sine, cosine) = (parts.next()?, parts.next()?);
            // One less the squared length of the mean direction, without the cancellation.
            let spread = (sine.sd * sine.sd + cosine.sd * cosine.sd).min(1.0 - f64::EPSILON);
            Some((libm::atan2(sine.mean, cosine.mean), (-libm::log1p(-spread)).sqrt()))
        };
        Ok(columns.iter().map(|&column| if self.program.columns[column].is_angle { circle() } else { None }).collect())
    }

    /// Waits for the summaries so far.
    pub fn catch_up(&mut self, bank: &mut dyn Bank) -> Result<()> {
        for (summary, (view, circles)) in bank.summaries()?.into_iter().zip(self.pending.drain(..)) {
            if view == View::Filtered {
                self.tallies.push(summary.tally);
            }
            for (((_, series), Marginal { mean, sd, quantiles }), circle) in
                self.views[view as usize].iter_mut().zip(summary.marginals).zip(circles)
            {
                let (centre, (mean, sd)) = (circle.map(|(mean, _)| mean), circle.unwrap_or((mean, sd)));
                series.push(mean, sd, quantiles.into_iter().map(|value| centre.map_or(value, |centre| centre + value)));
            }
        }
        Ok(())
    }

    /// The filtered series so far, in a form that any serialiser takes.
    pub fn saved(&self) -> Saved {
        let lists = |series: &Series| {
            [&series.mean, &series.sd].into_iter().chain(series.quantiles.values()).cloned().collect()
        };
        self.views[View::Filtered as usize].iter().map(|(_, series)| lists(series)).collect()
    }

    pub fn restore(&mut self, saved: Saved) {
        for ((_, series), lists) in self.views[View::Filtered as usize].iter_mut().zip(saved) {
            let places = [&mut series.mean, &mut series.sd].into_iter().chain(series.quantiles.values_mut());
            places.zip(lists).for_each(|(place, list)| *place = list);
        }
    }

    /// The filtered and the predicted series. `observations` has the data of the rows that were noted.
    pub fn finish(self, observations: &[Vec<f64>]) -> [IndexMap<String, Series>; 2] {
        let columns = &self.program.columns;
        self.views.map(|view| {
            let mut named = IndexMap::<String, Series>::new();
            for (column, series) in view {
                match (columns[column].role, named.last_mut()) {
                    (Role::Rank(index), Some((_, drawn))) => {
                        let pit = |(&pit, seen): (&f64, &f64)| (!seen.is_nan()).then_some(pit.clamp(0.0, 1.0));
                        drawn.pit = Some(series.mean.iter().zip(&observations[index]).map(pit).collect());
                    }
                    // The particles' own moments are exact, where a draw from each adds noise.
                    (Role::Mean, Some((_, drawn))) => (drawn.mean, drawn.sd) = (series.mean, series.sd),
                    (Role::Spread, Some((_, drawn))) => {
                        for ((sd, mean), spread) in drawn.sd.iter_mut().zip(series.mean).zip(series.sd) {
                            *sd = (*sd * *sd + mean * mean + spread * spread).sqrt();
                        }
                    }
                    _ => drop(named.insert(columns[column].name.clone(), series)),
                }
            }
            named
        })
    }
}

/// The scales that give each running filter the same weight. `mean` is a filter's mean weight, from its tally in `of`.
pub fn equal_scales(tallies: &[Tally], of: &[Tally], mean: fn(&Tally) -> f64) -> Vec<f64> {
    scales(
        tallies.iter().zip(of).map(|(tally, of)| (if tally.is_running() { 0.0 } else { f64::NEG_INFINITY }, mean(of))),
    )
}

/// The scales of a [`Request`] that gives each filter a weight, from its logarithm and its particles' mean weight.
pub fn scales(filters: impl Iterator<Item = (f64, f64)>) -> Vec<f64> {
    let scales: Vec<f64> = filters.map(|(log_weight, mean)| log_weight * std::f64::consts::LOG2_E - mean).collect();
    let top = scales.iter().copied().fold(f64::MIN, f64::max);
    scales.into_iter().map(|scale| (scale - top).max(-100.0)).collect()
}
