//! Iterated filtering (Ionides and others 2015). Each start is one filter of a bank, whose particles carry parameters
//! that take a random walk, and whose swarm goes on from one pass over the data to the next with smaller steps.

use super::Point;
use super::liu_west::coordinates;
use crate::bank::{Member, Snapshot, Tally};
use crate::error::Result;
use crate::inference::{Engine, Progress};
use crate::math::dice::Dice;

pub struct Settings {
    pub particles: usize,
    /// The share of a step's sd that is left in the last iteration of a round.
    pub cooling: f64,
}

#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// With the fixed parameters too.
    pub point: &'a Point,
    /// The sd of a step of each coordinate in the first iteration.
    pub step_sds: &'a [f64],
}

/// One cooling schedule for each of `starts`.
pub struct Round<'a> {
    /// How many rounds came before it.
    pub index: usize,
    pub iteration_count: usize,
    pub starts: Vec<Start<'a>>,
}

/// What one start has done. It has an entry for each iteration.
#[derive(Clone, Default)]
pub struct Trace {
    /// The mean of the swarm.
    pub coordinates: Vec<Vec<f64>>,
    /// Of the model with wandering parameters.
    pub log_likelihood: Vec<f64>,
}

/// The engine's program is [`crate::rewrite::wandering`].
pub fn run(engine: &Engine, settings: &Settings, round: &Round, dice: &mut Dice) -> Result<Vec<Trace>> {
    let starts = &round.starts;
    let (staged, rows, slots) = (&*engine.staged, engine.staged.rows(), 0..starts.len());
    let columns = coordinates(staged, starts[0].step_sds.len());
    let swarm = |start: &Start| {
        let mut snapshot = Snapshot::blank(staged, Member::default(), settings.particles);
        columns
            .clone()
            .zip(&start.point.coordinates)
            .for_each(|(column, &x)| snapshot.set_column(staged, column, vec![x; settings.particles]));
        snapshot
    };
    let (mut swarms, mut traces) = (starts.iter().map(swarm).collect::<Vec<_>>(), vec![Trace::default(); starts.len()]);
    let mut bank = engine.open(starts.len(), settings.particles, true)?;
    for iteration in 0..round.iteration_count {
        let share = libm::pow(settings.cooling, iteration as f64 / (round.iteration_count - 1).max(1) as f64);
        for (swarm, start) in swarms.iter_mut().zip(starts) {
            let parameters =
                start.point.parameters.iter().copied().chain(start.step_sds.iter().map(|step| step * share)).collect();
            (swarm.member, swarm.tally) = (Member { parameters, stream: dice.stream() }, Tally::default());
        }
        bank.import(0, &swarms)?;
        for stride in engine.strides(0..rows, settings.particles * starts.len()) {
            let round_fraction = (iteration as f64 + stride.end as f64 / rows as f64) / round.iteration_count as f64;
            // The number of rounds is not known, so each takes half of what is left.
            let fraction = 1.0 - libm::exp2(-(round.index as f64)) * (1.0 - round_fraction / 2.0);
            bank.advance(slots.clone(), stride)?;
            (engine.report)(Progress {
                fraction,
                moves: Some(round.index * round.iteration_count + iteration),
                ..Progress::default()
            });
        }
        for ((swarm, trace), ended) in swarms.iter_mut().zip(&mut traces).zip(bank.export(slots.clone())?) {
            // A swarm that the data wiped out tries again from where it was.
            if ended.tally.is_running() {
                *swarm = ended.resampled(staged, &dice.choose(&ended.weights(), settings.particles));
                swarm.planes[..staged.plan.slots[columns.start].plane].iter_mut().for_each(|plane| plane.fill(0));
            }
            let mean = |column| swarm.column(staged, column).iter().sum::<f64>() / settings.particles as f64;
            trace.coordinates.push(columns.clone().map(mean).collect());
            trace.log_likelihood.push(ended.tally.log_likelihood());
        }
    }
    Ok(traces)
}
