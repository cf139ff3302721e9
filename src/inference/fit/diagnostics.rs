//! Whether chains have converged, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

use crate::inference::mean_and_variance;
use rustfft::FftPlannerScalar;
use rustfft::num_complex::Complex;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

/// The lags of the autocorrelation that are reported.
const LAGS: usize = 50;

type Chains = Vec<Vec<f64>>;

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Diagnostics {
    /// The larger of the rank-normalised split R-hats of the draws and of their distances from the median.
    #[schema(required = false)]
    pub r_hat: f64,
    #[schema(required = false)]
    pub ess_bulk: f64,
    /// The lesser of the effective sizes for the 5% and the 95% quantile.
    #[schema(required = false)]
    pub ess_tail: f64,
    /// From lag 0 on, averaged over the chains.
    #[schema(required = false)]
    pub autocorrelation: Vec<f64>,
}

impl Diagnostics {
    /// With the Monte Carlo error of the mean. None for chains of fewer than four draws, or of one value.
    pub fn new(chains: &[Vec<f64>]) -> Option<(Self, f64)> {
        let mut sorted = chains.concat();
        sorted.sort_by(f64::total_cmp);
        if chains[0].len() < 4
            || sorted[0] == sorted[sorted.len() - 1]
            || !(sorted[sorted.len() - 1] - sorted[0]).is_finite()
        {
            return None;
        }
        let half = chains[0].len() / 2;
        let halves: Chains =
            chains.iter().flat_map(|chain| [chain[..half].to_vec(), chain[chain.len() - half..].to_vec()]).collect();
        let changed = |change: &dyn Fn(f64) -> f64| -> Chains {
            halves.iter().map(|half| half.iter().copied().map(change).collect()).collect()
        };
        let tail = |level: f64| {
            let bound = quantile(&sorted, level);
            effective_size(&changed(&|value| f64::from(value <= bound)))
        };
        let (normalised, median) = (rank_normalised(&halves), quantile(&sorted, 0.5));
        let covariances: Chains = chains.iter().map(|chain| autocovariance(chain)).collect();
        let correlation = |lag: usize| {
            covariances.iter().map(|each| if each[0] > 0.0 { each[lag] / each[0] } else { 1.0 }).sum::<f64>()
        };
        let diagnostics = Self {
            r_hat: r_hat(&normalised).max(r_hat(&rank_normalised(&changed(&|value| (value - median).abs())))),
            ess_bulk: effective_size(&normalised),
            ess_tail: tail(0.05).min(tail(0.95)),
            autocorrelation: (0..chains[0].len().min(LAGS + 1))
                .map(|lag| correlation(lag) / chains.len() as f64)
                .collect(),
        };
        Some((diagnostics, (mean_and_variance(&sorted).1 / effective_size(&halves)).sqrt()))
    }
}

/// Linear between the two nearest values.
fn quantile(sorted: &[f64], level: f64) -> f64 {
    let place = level * (sorted.len() - 1) as f64;
    let (low, high) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    low + (high - low) * place.fract()
}

/// Each value becomes the normal quantile of its rank among all. Equal values share their mean rank.
fn rank_normalised(chains: &Chains) -> Chains {
    let mut sorted = chains.concat();
    sorted.sort_by(f64::total_cmp);
    let score = |&value: &f64| {
        let rank = (sorted.partition_point(|&other| other < value)
            + sorted.partition_point(|&other| other <= value)
            + 1) as f64
            / 2.0;
        Normal::standard().inverse_cdf((rank - 0.375) / (sorted.len() as f64 + 0.25))
    };
    chains.iter().map(|chain| chain.iter().map(score).collect()).collect()
}

/// The mean variance within chains, and the estimate of the target's variance that allows for their differences.
fn variances(chains: &Chains) -> (f64, f64) {
    let (means, variances): (Vec<f64>, Vec<f64>) = chains.iter().map(|chain| mean_and_variance(chain)).unzip();
    let (within, length) = (mean_and_variance(&variances).0, chains[0].len() as f64);
    (within, within * (length - 1.0) / length + mean_and_variance(&means).1)
}

/// Chains that never move would give infinity, which JSON cannot hold.
fn r_hat(chains: &Chains) -> f64 {
    let (within, overall) = variances(chains);
    if overall > 0.0 { (overall / within).sqrt().min(1e6) } else { 1.0 }
}

fn autocovariance(chain: &[f64]) -> Vec<f64> {
    let (mean, size, mut planner) =
        (mean_and_variance(chain).0, (2 * chain.len()).next_power_of_two(), FftPlannerScalar::new());
    let mut spectrum: Vec<Complex<f64>> = chain.iter().map(|value| Complex::from(value - mean)).collect();
    spectrum.resize(size, Complex::ZERO);
    planner.plan_fft_forward(size).process(&mut spectrum);
    spectrum.iter_mut().for_each(|term| *term = term.norm_sqr().into());
    planner.plan_fft_inverse(size).process(&mut spectrum);
    spectrum[..chain.len()].iter().map(|term| term.re / (size * chain.len()) as f64).collect()
}

/// By Geyer's (1992) initial monotone sequence of sums of pairs of autocorrelations.
fn effective_size(chains: &Chains) -> f64 {
    let (length, (within, overall)) = (chains[0].len(), variances(chains));
    let draws = (chains.len() * length) as f64;
    if overall == 0.0 {
        return draws;
    }
    let covariances: Chains = chains.iter().map(|chain| autocovariance(chain)).collect();
    let correlation = |lag: usize| match lag {
        0 => 1.0,
        _ => 1.0 - (within - covariances.iter().map(|each| each[lag]).sum::<f64>() / chains.len() as f64) / overall,
    };
    let (mut lag, mut sum, mut least) = (0, 0.0, f64::INFINITY);
    while lag + 4 < length && correlation(lag) + correlation(lag + 1) > 0.0 {
        least = least.min(correlation(lag) + correlation(lag + 1));
        (sum, lag) = (sum + least, lag + 2);
    }
    draws / (2.0 * sum - 1.0 + correlation(lag).max(0.0)).max(1.0 / libm::log10(draws))
}
