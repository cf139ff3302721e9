//! Likelihoods of any number of parameter vectors, in bounded memory.

use super::{Engine, Progress, log_mean_exp, mean_and_variance};
use crate::bank::{Bank, Member, Setup, Snapshot, Tally};
use crate::error::{Code, Result};
use std::ops::Range;

/// Runs `count` filters through the first `rows` rows, as many at a time as the back end likes.
pub fn run(
    engine: &Engine,
    particles: usize,
    rows: usize,
    count: usize,
    member: impl Fn(usize) -> Member,
) -> Result<Vec<Tally>> {
    in_turns(engine.setup(count, particles, false), engine, rows, member, |bank, slots| bank.tallies(slots))
}

/// The same, for the filters themselves as they end.
pub fn ends(engine: &Engine, particles: usize, rows: usize, members: &[Member]) -> Result<Vec<Snapshot>> {
    let setup = engine.setup(members.len(), particles, true);
    in_turns(setup, engine, rows, |index| members[index].clone(), |bank, slots| bank.export(slots))
}

fn in_turns<T>(
    setup: Setup,
    engine: &Engine,
    rows: usize,
    member: impl Fn(usize) -> Member,
    read: impl Fn(&mut dyn Bank, Range<usize>) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let (count, particles) = (setup.filters, setup.particles);
    if count == 0 {
        return Ok(Vec::new());
    }
    let filter_bytes = setup.filter_bytes();
    let turns = count.div_ceil((engine.backend.comfortable_bytes() / filter_bytes).max(1));
    let mut together = count.div_ceil(turns.max(1)).next_multiple_of(engine.backend.lanes(particles)).min(count).max(1);
    let mut bank = loop {
        match engine.open(together, particles, setup.is_inspected) {
            Err(error) if error.code == Code::LimitExceeded && together > 1 => together = together.div_ceil(2),
            opened => break opened?,
        }
    };
    let mut found = Vec::with_capacity(count);
    for first in (0..count).step_by(together) {
        let members: Vec<Member> = (first..count.min(first + together)).map(&member).collect();
        bank.reset(0, &members)?;
        for stride in engine.strides(0..rows, particles * members.len()) {
            let fraction = (first as f64 + (members.len() * stride.end) as f64 / rows as f64) / count as f64;
            bank.advance(0..members.len(), stride)?;
            (engine.report)(Progress { fraction, ..Progress::default() });
        }
        found.extend(read(&mut *bank, 0..members.len())?);
    }
    Ok(found)
}

/// The logarithm of the mean likelihood of independent filters, and its standard error by the jackknife. That is None
/// unless two filters have a likelihood above zero.
pub fn pool(tallies: &[Tally]) -> (f64, Option<f64>) {
    let log_likelihoods: Vec<f64> = tallies.iter().map(Tally::log_likelihood).collect();
    (log_mean_exp(&log_likelihoods), estimate_jackknife_error(log_likelihoods))
}

/// Of the logarithm of the mean likelihood. The delta method's error is at most 1, however far apart the filters are.
fn estimate_jackknife_error(mut log_likelihoods: Vec<f64>) -> Option<f64> {
    log_likelihoods.sort_by(f64::total_cmp);
    let count = log_likelihoods.len() as f64;
    let (&largest, others) = log_likelihoods.split_last()?;
    if *others.last()? == f64::NEG_INFINITY {
        return None;
    }
    // Each is the logarithm of the sum without one filter, relative to the largest likelihood. Subtracting the largest
    // itself would cancel, so that sum is formed directly.
    let ratios: Vec<f64> = others.iter().map(|value| libm::exp(value - largest)).collect();
    let ratio_sum: f64 = ratios.iter().sum();
    let mut leave_one_out: Vec<f64> = ratios.iter().map(|ratio| libm::log1p(ratio_sum - ratio)).collect();
    leave_one_out.push(log_mean_exp(others) - largest + libm::log(count - 1.0));
    let (_, variance) = mean_and_variance(&leave_one_out);
    Some((count - 1.0) * (variance / count).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jackknife_error_matches_the_definition() {
        // Likelihoods of 1, 2, 5 and 0 leave means of 7/3, 6/3, 3/3 and 8/3.
        let leave_one_out = [7.0_f64, 6.0, 3.0, 8.0].map(|sum| (sum / 3.0).ln());
        let mean = leave_one_out.iter().sum::<f64>() / 4.0;
        let expected = (0.75 * leave_one_out.iter().map(|value| (value - mean).powi(2)).sum::<f64>()).sqrt();
        let error = estimate_jackknife_error([1.0_f64, 2.0, 5.0, 0.0].map(|value| value.ln() - 900.0).to_vec());
        assert!((error.unwrap() - expected).abs() < 1e-12);
    }

    #[test]
    fn jackknife_error_grows_with_the_gap_between_filters() {
        assert_eq!(estimate_jackknife_error(vec![-100.0, -9100.0]), Some(4500.0));
    }

    #[test]
    fn jackknife_error_is_none_without_two_positive_likelihoods() {
        assert_eq!(estimate_jackknife_error(vec![-3.0]), None);
        assert_eq!(estimate_jackknife_error(vec![f64::NEG_INFINITY, -3.0]), None);
    }
}
