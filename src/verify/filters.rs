//! Whole filters, compared after every stage of a row.

use super::first_difference;
use crate::bank::summary::Subject;
use crate::bank::{Backend, Fork, Member, Request, Setup, Snapshot, Summary};
use crate::compile::{Model, Purpose};
use crate::error::Result;
use crate::ir::{Staged, Timeline};
use crate::math::Precision;
use std::sync::Arc;

pub struct Case {
    pub name: &'static str,
    model: &'static str,
    particles: usize,
    threshold: f64,
}

const WALK: &str = "param sharpness; state x; obs y
    initial { x ~ normal(0, 1) }
    transition { x ~ normal(0.9 * x + sharpness * sin(t) / 100, 0.5) }
    observation { y ~ normal(3 + x, 1 / sharpness) }";

const OUTBREAK: &str = "param rate; state S, I: int; obs y: int
    initial { S = 5000; I ~ poisson(4) }
    transition {
      substep(0.5) {
        let infections ~ binomial(S, 1 - exp(-rate * I / 50000 * dt))
        S = S - infections; I = I + infections
      }
    }
    observation { y ~ poisson(I / 2) }";

pub const CASES: &[Case] = &[
    Case { name: "small filters", model: WALK, particles: 700, threshold: 0.5 },
    Case { name: "the scan and the resampler of large filters", model: WALK, particles: 70_001, threshold: 1.0 },
    Case {
        name: "filters of counts, with substeps and dead particles",
        model: OUTBREAK,
        particles: 3000,
        threshold: 0.3,
    },
];

const DATA: [f64; 6] = [3.0, 2.0, f64::NAN, 4.0, 7.0, 3.0];
const FILTERS: usize = 3;

/// The filters and their summary after each pair of rows.
fn stages(staged: &Arc<Staged>, case: &Case, backend: &dyn Backend) -> Result<Vec<(Vec<Snapshot>, Vec<Summary>)>> {
    let Case { particles, threshold, .. } = *case;
    let mut bank = backend.open(Setup {
        staged: staged.clone(),
        filters: FILTERS,
        particles,
        threshold,
        is_inspected: true,
        cancel: Default::default(),
    })?;
    bank.reset(
        0,
        &[(1, 0.5), (2, 3.0), (3 << 40, 20.0)].map(|(stream, value)| Member { parameters: vec![value], stream }),
    )?;
    let subjects = (0..staged.plan.slots.len()).map(|column| Subject { column, centre: None }).collect();
    let request = Request {
        first: 0,
        scales: vec![-0.3, 0.0, -2.0],
        weights: None,
        subjects,
        levels: vec![0.0, 0.01, 0.2, 0.3, 0.7, 0.9, 1.0],
    };
    let mut stages = Vec::new();
    for row in (0..DATA.len()).step_by(2) {
        bank.advance(0..FILTERS, row..row + 2)?;
        bank.summarise(&request)?;
        stages.push((bank.export(0..FILTERS)?, bank.summaries()?));
        bank.fork(&[Fork { from: 2 - row / 2, to: row / 2 % 2 * 2 + row / 4, stream: 10 + row as u64 }])?;
    }
    Ok(stages)
}

pub fn compare(
    case: &Case,
    precision: Precision,
    tried: &dyn Backend,
    trusted: &dyn Backend,
) -> Result<Option<String>> {
    let program = Model::new(case.model, &Default::default())?.compile(Purpose::Filter, &[])?.program;
    let timeline = Timeline {
        times: (1..=DATA.len()).map(|row| row as f64).collect(),
        observations: vec![DATA.to_vec()],
        seed: 42,
        ..Timeline::default()
    };
    let staged = Arc::new(Staged::new(program, timeline, precision)?);
    let pairs = stages(&staged, case, tried)?.into_iter().zip(stages(&staged, case, trusted)?);
    Ok(pairs.enumerate().find_map(|(stage, ((found, summary), (expected, wanted)))| {
        let of_filter = |(found, expected): (&Snapshot, &Snapshot)| match first_difference(&staged, found, expected)
            .filter(|_| expected.tally.is_running())
        {
            Some((particle, column)) => {
                Some(format!("`{}` of particle {particle} differs", staged.program.columns[column].name))
            }
            None if expected.tally.is_running() && found.log_weights != expected.log_weights => {
                Some("the weights differ".to_owned())
            }
            None => (found.tally != expected.tally)
                .then(|| format!("the scan gives {:?}, not {:?}", found.tally, expected.tally)),
        };
        let of_summary = || (summary != wanted).then(|| format!("the summary is {summary:?}, not {wanted:?}"));
        let difference = found.iter().zip(&expected).find_map(of_filter).or_else(of_summary)?;
        Some(format!("after row {} in {precision}, {difference}", 2 * stage + 2))
    }))
}
