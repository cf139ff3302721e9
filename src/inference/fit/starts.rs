//! Where a search for the maximum likelihood starts, and the prior's scale there.

use super::Point;
use crate::bank::Member;
use crate::compile::{CoordinateKind, Prior};
use crate::error::Result;
use crate::inference::{Engine, likelihood};
use crate::math::dice::Dice;

/// For each start, the draws from the prior that are tried.
const CANDIDATES_PER_START: usize = 32;
/// The draws that measure the prior's spread.
const SPREAD_SAMPLE_SIZE: usize = 256;
/// The interquartile range of a standard normal distribution.
const NORMAL_INTERQUARTILE_RANGE: f64 = 1.35;
/// A logarithmic coordinate with a larger sd than this has a vague prior. Most draws of `gamma(0.001, 0.001)` are under
/// 1e-100, where no filter can tell which way to go, so half of the candidates take it from a normal of this sd.
const VAGUE_SPREAD: f64 = 4.0;

/// Each coordinate's sd under the prior, from its quartiles.
pub fn estimate_prior_spreads(prior: &Prior) -> Result<Vec<f64>> {
    let points: Vec<Point> = Dice::new(0).points(prior, SPREAD_SAMPLE_SIZE)?.into_iter().flatten().collect();
    let mut spreads = Vec::new();
    for index in 0..prior.free.len() {
        let mut values: Vec<f64> = points.iter().map(|point| point.coordinates[index]).collect();
        values.sort_by(f64::total_cmp);
        spreads.push((values[values.len() * 3 / 4] - values[values.len() / 4]) / NORMAL_INTERQUARTILE_RANGE);
    }
    Ok(spreads)
}

fn draw_candidates(prior: &Prior, count: usize, dice: &mut Dice) -> Result<Vec<Point>> {
    let spreads = estimate_prior_spreads(prior)?;
    let vague_indices: Vec<usize> = (0..spreads.len())
        .filter(|&index| prior.coordinate_kinds[index] != CoordinateKind::Linear && spreads[index] > VAGUE_SPREAD)
        .collect();
    let mut evaluator = prior.evaluator();
    let mut candidates: Vec<Point> = dice.points(prior, count)?.into_iter().flatten().collect();
    for candidate in candidates.iter_mut().step_by(2) {
        let mut coordinates = candidate.coordinates.clone();
        for &index in &vague_indices {
            coordinates[index] = VAGUE_SPREAD * dice.normal();
        }
        if let Some(point) = Point::at(coordinates, &mut evaluator) {
            *candidate = point;
        }
    }
    Ok(candidates)
}

/// The `start_count` best of many draws from the prior, by one filter of `particle_count` particles each.
pub fn choose_starts(engine: &Engine, prior: &Prior, start_count: usize, particle_count: usize) -> Result<Vec<Point>> {
    let mut dice = Dice::new(engine.staged.timeline.seed);
    let candidates = draw_candidates(prior, CANDIDATES_PER_START * start_count, &mut dice)?;
    let members: Vec<Member> =
        candidates.iter().map(|point| Member { parameters: point.parameters.clone(), stream: dice.stream() }).collect();
    let row_count = engine.staged.rows();
    let tallies = likelihood::run(engine, particle_count, row_count, members.len(), |index| members[index].clone())?;
    let get_log_posterior = |index: usize| candidates[index].log_prior + tallies[index].log_likelihood();
    let mut ranking: Vec<usize> = (0..candidates.len()).collect();
    ranking.sort_by(|&a, &b| get_log_posterior(b).total_cmp(&get_log_posterior(a)));
    Ok(ranking.iter().cycle().take(start_count).map(|&index| candidates[index].clone()).collect())
}
