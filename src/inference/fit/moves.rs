//! The Metropolis-Hastings move on estimated likelihoods, for many points at once, and the noise of those estimates.

use super::Point;
use super::proposal::{Proposal, Proposed, Record};
use crate::bank::{Fate, Member, Tally};
use crate::compile::{CoordinateKind, PriorEvaluator};
use crate::error::Result;
use crate::inference::{Engine, likelihood};
use crate::math::dice::Dice;
use serde::{Deserialize, Serialize};

/// The variance of the log-likelihood to aim for, and the one above which more particles pay (Doucet and others 2015).
pub const BEST_VARIANCE: f64 = 1.0;
pub const WORST_VARIANCE: f64 = 2.0;
/// The pairs of filters that measure it, if it is only reported and if it decides the number of particles.
const PAIRS: [usize; 2] = [16, 48];
/// The cap on a pair's difference, which keeps one outlying pair, or one with a likelihood of zero, from deciding alone.
const MAX_PAIR_DIFFERENCE: f64 = 6.0;
/// An angle whose coordinate is beyond this is within about a radian of the cut where its range's ends meet.
const CUT_COORDINATE: f64 = 1.5;
/// How often a point with such an angle proposes to cross the cut.
const REFLECTION_PROBABILITY: f64 = 0.2;

/// The filters that failed by an invalid operation, and so were given no weight.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rejections {
    pub count: usize,
    /// The first such filter, with its particles and its fate, so that it can be explained.
    pub first: Option<(Member, usize, Fate)>,
}

impl Rejections {
    pub fn note(&mut self, member: &Member, particles: usize, tally: &Tally) {
        if let Fate::Invalid(_) = tally.fate {
            self.count += 1;
            self.first.get_or_insert_with(|| (member.clone(), particles, tally.fate));
        }
    }
}

/// The proposals that the prior allows, each with the point that it would replace.
pub struct Round {
    candidates: Vec<Candidate>,
    pub members: Vec<Member>,
    record: Record,
}

struct Candidate {
    index: usize,
    point: Point,
    /// What the log-likelihood must gain for the move to be accepted.
    hurdle: f64,
    /// Its index in a [`Record`]. None for a reflection, which says nothing of the fitted proposal.
    record_index: Option<usize>,
}

/// Sometimes proposes to mirror an angle in the cut, since no short step leads across that. The move is symmetric.
fn propose_reflection(coordinates: &[f64], kinds: &[CoordinateKind], dice: &mut Dice) -> Option<Proposed> {
    let near_cut: Vec<usize> = (0..coordinates.len())
        .filter(|&index| kinds[index] == CoordinateKind::Circular && coordinates[index].abs() > CUT_COORDINATE)
        .collect();
    if near_cut.is_empty() || dice.uniform() >= REFLECTION_PROBABILITY {
        return None;
    }
    let mut coordinates = coordinates.to_vec();
    coordinates[near_cut[dice.below(near_cut.len())]] *= -1.0;
    Some(Proposed { coordinates, log_ratio: 0.0, is_independent: false })
}

impl Round {
    pub fn propose<'a>(
        points: impl Iterator<Item = &'a Point>,
        proposal: &Proposal,
        prior: &mut PriorEvaluator,
        dice: &mut Dice,
    ) -> Self {
        let mut round = Self { candidates: Vec::new(), members: Vec::new(), record: Record::default() };
        for (index, old) in points.enumerate() {
            let reflection = propose_reflection(&old.coordinates, prior.get_coordinate_kinds(), dice);
            let is_fitted = reflection.is_none();
            let proposed = reflection.unwrap_or_else(|| proposal.draw(&old.coordinates, dice));
            let record_index = is_fitted.then_some(usize::from(proposed.is_independent));
            if let Some(record_index) = record_index {
                round.record.tried[record_index] += 1.0;
            }
            let Some((parameters, log_prior)) = prior.at(&proposed.coordinates) else { continue };
            let hurdle = libm::log(dice.uniform()) - (log_prior - old.log_prior + proposed.log_ratio);
            round.members.push(Member { parameters: parameters.clone(), stream: dice.stream() });
            let point = Point { coordinates: proposed.coordinates, parameters, log_prior };
            round.candidates.push(Candidate { index, point, hurdle, record_index });
        }
        round
    }

    /// The point of each of `members`.
    pub fn get_points(&self) -> impl Iterator<Item = &Point> {
        self.candidates.iter().map(|candidate| &candidate.point)
    }

    /// `gain` is a member's log-likelihood less that of the point at an index. Gives each accepted (member, index,
    /// point).
    pub fn decide(self, gain: impl Fn(usize, usize) -> f64) -> (Vec<(usize, usize, Point)>, Record) {
        let (mut accepted, mut record) = (Vec::new(), self.record);
        for (member, candidate) in self.candidates.into_iter().enumerate() {
            if gain(member, candidate.index) > candidate.hurdle {
                if let Some(record_index) = candidate.record_index {
                    record.accepted[record_index] += 1.0;
                }
                accepted.push((member, candidate.index, candidate.point));
            }
        }
        (accepted, record)
    }
}

/// The variance of the log-likelihood of the first `rows` rows, over weighted points.
pub fn noise(
    engine: &Engine,
    particles: usize,
    rows: usize,
    dice: &mut Dice,
    points: &[(&Point, f64)],
    decides: bool,
) -> Result<f64> {
    estimate_tempered_variance(engine, particles, rows, dice, points, decides, 1.0)
}

/// The same for the likelihood raised to a `power`.
pub fn estimate_tempered_variance(
    engine: &Engine,
    particles: usize,
    rows: usize,
    dice: &mut Dice,
    points: &[(&Point, f64)],
    decides: bool,
    power: f64,
) -> Result<f64> {
    if engine.staged.program.is_noise_free() {
        return Ok(0.0);
    }
    let weights: Vec<f64> = points.iter().map(|&(_, weight)| weight).collect();
    let twice = dice.choose(&weights, PAIRS[usize::from(decides)]).into_iter().flat_map(|index| [index; 2]);
    let members: Vec<Member> =
        twice.map(|index| Member { parameters: points[index].0.parameters.clone(), stream: dice.stream() }).collect();
    let tallies = likelihood::run(&engine.quiet(), particles, rows, members.len(), |index| members[index].clone())?;
    let spread =
        |pair: &[Tally]| (power * (pair[0].log_likelihood() - pair[1].log_likelihood())).abs().min(MAX_PAIR_DIFFERENCE);
    Ok(tallies.chunks(2).map(spread).map(|spread| spread * spread / 2.0).sum::<f64>() / (tallies.len() / 2) as f64)
}

/// How many particles would bring `variance` to the best. SIMD lanes come in 64s, so fewer would save nothing.
pub fn enough_particles(particles: usize, variance: f64) -> usize {
    ((particles as f64 * (variance / BEST_VARIANCE).min(8.0)) as usize).max(1).next_multiple_of(64)
}

/// The share of proposals that would be accepted if they hardly moved (Pitt and others 2012).
pub fn ceiling(variance: f64) -> f64 {
    libm::erfc(variance.sqrt() / 2.0).max(0.02)
}
