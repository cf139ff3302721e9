//! The task `fit`: the settings of each method. The other modules run them, and make their results.

mod chains;
mod clouds;
mod conjugate;
mod maximum;
mod quantity;
mod results;

pub(super) use conjugate::variance_parameter;

use super::parameters;
use super::scheme::{Design, Scheme, structure};
use super::setting::{Setting, Typical};
use super::spec::{Job, Method, count};
use super::tasks::Running;
use crate::bank::MAX_PARTICLES;
use crate::compile::{Model, Prior};
use crate::data::Source;
use crate::error::{Error, Result};
use crate::inference::fit::liu_west::ISLANDS;
use crate::inference::fit::{Point, pgibbs, pmmh, population};
use crate::inference::path::PathDensity;
use crate::ir::Staged;
use crate::math::dice::Dice;
use crate::rewrite::{self, Walk};
use maximum::Maximum;
use serde_json::{Map, Value};
use std::sync::Arc;

/// The most particles that a fit chooses for a filter by itself.
const MOST_CHOSEN_PARTICLES: usize = 16_384;
/// The most inferred parameters. Proposals keep a full covariance.
const MAX_DIMENSIONS: usize = 1000;
/// The draws from the prior that decide the precision. Most of them must ask for f64.
const TYPICAL_VECTORS: usize = 5;

pub(super) struct Fit {
    prior: Prior,
    sampler: Sampler,
    draws: usize,
}

enum Sampler {
    Smc2(population::Settings),
    Temper(population::Settings),
    /// For `pmmh` and `mh`.
    Chains(pmmh::Settings),
    Gibbs(pmmh::Settings, Box<pgibbs::Sampler>),
    /// With the particles of each of its filters.
    LiuWest(usize),
    /// With the parameters at which its filter runs.
    Conjugate(Vec<f64>),
    Maximum(Box<Maximum>),
}

fn start_points(
    given: &Map<String, Value>,
    model: &Model,
    prior: &Prior,
    fixed: &[Option<f64>],
    chains: usize,
) -> Result<Vec<Point>> {
    let vectors = match parameters::fixed(model, Some(given), "start") {
        Ok(one) => {
            let missing = Model::elements(&model.parameters)
                .zip(one.iter().zip(fixed))
                .find(|(_, (start, fixed))| start.is_some() == fixed.is_some());
            if let Some(((name, _), _)) = missing {
                return Err(Error::job(format!("`{name}` must be in one of `start` and `params`")));
            }
            vec![one.iter().zip(fixed).filter_map(|(start, fixed)| start.or(*fixed)).collect(); chains]
        }
        Err(error) if !given.values().all(Value::is_array) => return Err(error),
        Err(_) => parameters::vectors(model, fixed, Some(&Source::Columns(given.clone())), "start")?,
    };
    if vectors.len() != chains {
        return Err(Error::job(format!(
            "`start` has {} values for each parameter, but there are {chains} `chains`",
            vectors.len()
        )));
    }
    let mut evaluator = prior.evaluator();
    let point = |vector: &Vec<f64>| {
        let coordinates = evaluator.locate(&prior.free.iter().map(|&position| vector[position]).collect::<Vec<_>>());
        let outside = coordinates
            .iter()
            .position(|x| !x.is_finite())
            .and_then(|index| Model::elements(&model.parameters).nth(prior.free[index]));
        match (outside, evaluator.at(&coordinates)) {
            (None, Some((parameters, log_prior))) => Ok(Point { coordinates, parameters, log_prior }),
            (Some((name, _)), _) => {
                Err(Error::job(format!("`{name}` in `start` must lie strictly inside the range of its prior")))
            }
            (None, None) => Err(Error::job(format!("`start` is ruled out: {}", evaluator.objection()))),
        }
    };
    vectors.iter().map(point).collect()
}

fn checked_prior(model: &Model, fixed: &[Option<f64>], seed: u64) -> Result<Prior> {
    let prior = Prior::new(model, fixed)?;
    match prior.free.len() {
        0 => Err(Error::job("there is nothing to fit: the model has no `param` that `params` leaves unset")),
        free if free > MAX_DIMENSIONS => {
            Err(Error::limit(format!("{free} parameters are to be inferred; the limit is {MAX_DIMENSIONS}")))
        }
        _ => Dice::new(seed).points(&prior, 256).map(|_| prior),
    }
}

fn typical_vectors(prior: &Prior) -> Result<Typical> {
    let points = Dice::new(0).points(prior, 256)?.into_iter().flatten().take(TYPICAL_VECTORS);
    let vectors: Vec<Vec<f64>> = points.map(|point| point.parameters).collect();
    let excused = vectors.len() / 2;
    Ok((vectors, excused))
}

/// The inner filter with the inferred parameters among its states.
fn wandering(design: &Design, prior: &Prior, only_at_start: Option<&[bool]>) -> Result<Design> {
    let walk = Walk { transform: prior.transform(), free: &prior.free, only_at_start };
    Ok(design
        .wrapped(|program| rewrite::wandering(program, &walk))?
        .expect("the job was checked for a particle filter"))
}

/// The particles of each filter at first, and the most that the fit may raise them to.
fn particle_range(setting: &Setting, design: &Design) -> Result<(usize, usize)> {
    let job = setting.job;
    let particles = setting.particles(design, 128, true)?;
    if setting.is_exact(design) || job.particles.is_some() {
        return Ok((particles, particles));
    }
    let least = 1 + usize::from(matches!(design, Design::Ensemble { .. }));
    let particles = count("initial_particles", job.initial_particles, particles, least..=MAX_PARTICLES)?;
    Ok((particles, particles.max(MOST_CHOSEN_PARTICLES)))
}

fn moves(job: &Job) -> Result<Option<usize>> {
    job.moves.map(|_| count("moves", job.moves, 0, 1..=10_000)).transpose()
}

impl Fit {
    pub fn new(setting: &mut Setting, method: Method) -> Result<(Scheme, Self)> {
        let job = setting.job;
        let inner = if matches!(method, Method::Mh | Method::Conjugate) {
            method
        } else {
            job.filter.unwrap_or(Method::Bootstrap)
        };
        let mut design = setting.design(inner)?;
        if method == Method::If2 {
            let (scheme, maximum) = Maximum::new(setting, design)?;
            return Ok((
                scheme,
                Self { prior: maximum.priors[0].clone(), sampler: Sampler::Maximum(Box::new(maximum)), draws: 0 },
            ));
        }
        let prior = checked_prior(setting.model, &setting.fixed, setting.timeline.seed)?;
        let (dimensions, (particles, most_particles)) = (prior.free.len(), particle_range(setting, &design)?);
        let draws = |default| count("draws", job.draws, default, 1..=1 << 26);
        let (sampler, draws) = match method {
            Method::Conjugate => {
                variance_parameter(setting.model, setting.program, &prior)?;
                (Sampler::Conjugate(setting.fixed.iter().map(|fixed| fixed.unwrap_or(1.0)).collect()), draws(8000)?)
            }
            Method::LiuWest => {
                (Sampler::LiuWest(setting.particles(&design, 100_000, false)?.div_ceil(ISLANDS).max(2)), draws(8000)?)
            }
            Method::Smc2 | Method::Temper => {
                let parameter_particles =
                    count("parameter_particles", job.parameter_particles, 2000.max(200 * dimensions), 2..=1 << 22)?;
                let settings =
                    population::Settings { parameter_particles, particles, most_particles, moves: moves(job)? };
                (
                    if method == Method::Smc2 { Sampler::Smc2(settings) } else { Sampler::Temper(settings) },
                    draws(parameter_particles)?,
                )
            }
            _ => {
                // The chains of `mh` are the lanes of one SIMD instruction.
                let (chains, default_draws) = if method == Method::Mh { (32, 32_000) } else { (8, 8000) };
                let (chains, draws) = (count("chains", job.chains, chains, 1..=1 << 16)?, draws(default_draws)?);
                let start =
                    job.start.as_ref().map(|given| start_points(given, setting.model, &prior, &setting.fixed, chains));
                let settings = pmmh::Settings {
                    chains,
                    burn_in: count("burn_in", job.burn_in, 500.max(100 * dimensions), 0..=(1 << 26) / chains)?,
                    kept: draws.div_ceil(chains),
                    particles,
                    most_particles,
                    start: start.transpose()?.unwrap_or_default(),
                    is_staged: method == Method::Mh,
                };
                (Sampler::Chains(settings), draws)
            }
        };
        let mut fit = Self { prior, sampler, draws };
        let (_, each, filters) = fit.size();
        let precision = setting.precision(&design, typical_vectors(&fit.prior)?, each as f64 * filters)?;
        match (method, &fit.sampler) {
            (Method::LiuWest, _) => design = wandering(&design, &fit.prior, None)?,
            (Method::Pgibbs, Sampler::Chains(settings)) => {
                let source = design.pilot().expect("the job was checked for a particle filter");
                let integrated = structure(inner, setting.program).ok().flatten();
                let sampler = pgibbs::Sampler {
                    forward: Arc::new(Staged::new(rewrite::weightless(source)?, setting.timeline.clone(), precision)?),
                    states: source.states(),
                    density: PathDensity::new(setting.model, setting.gridded, setting.timeline, integrated.as_ref())?
                        .ok(),
                    moves: moves(job)?.unwrap_or(4 + 2 * dimensions),
                };
                fit.sampler = Sampler::Gibbs(
                    pmmh::Settings { particles: particles.max(2), ..settings.clone() },
                    Box::new(sampler),
                );
            }
            _ => design = design.in_lanes(most_particles, precision),
        }

        Ok((setting.scheme(design, precision, fit.side_by_side())?, fit))
    }

    /// As [`super::prepare::Work::size`].
    pub fn size(&self) -> (usize, usize, f64) {
        let passes =
            |each: &population::Settings| (each.parameter_particles * (1 + 3 * each.moves.unwrap_or(4))) as f64;
        match &self.sampler {
            Sampler::Smc2(each) => (2 * each.parameter_particles, each.particles, passes(each)),
            Sampler::Temper(each) => (1, each.particles, 2.0 * passes(each)),
            Sampler::Chains(each) | Sampler::Gibbs(each, _) => {
                (each.chains, each.particles, (each.chains * (each.burn_in + each.kept)) as f64)
            }
            Sampler::LiuWest(particles) => (ISLANDS, *particles, 8.0 * ISLANDS as f64),
            Sampler::Conjugate(_) => (1, 1, 1.0),
            Sampler::Maximum(maximum) => maximum.size(),
        }
    }

    /// How many filters could run at one time.
    pub fn side_by_side(&self) -> usize {
        if let Sampler::Temper(settings) = self.sampler { settings.parameter_particles } else { self.size().0 }
    }

    /// How many filters' worth of memory it holds.
    pub fn filters_held(&self, rows: usize) -> usize {
        if let Sampler::Gibbs(..) = self.sampler {
            rows * self.size().0.min(rayon::current_num_threads())
        } else {
            self.size().0
        }
    }

    pub fn drawn_values(&self) -> f64 {
        let count = if let Sampler::Maximum(maximum) = &self.sampler { maximum.size().2 } else { self.draws as f64 };
        count * self.prior.free.len() as f64
    }

    pub fn hold_particles_to(&mut self, most: usize) {
        if let Sampler::Smc2(population::Settings { particles, most_particles, .. })
        | Sampler::Temper(population::Settings { particles, most_particles, .. })
        | Sampler::Chains(pmmh::Settings { particles, most_particles, .. }) = &mut self.sampler
        {
            *most_particles = most.clamp(*particles, *most_particles);
        }
    }
}

impl Running<'_> {
    /// Each method gives what to change, if it has not converged.
    pub(super) fn fit(&mut self, fit: &Fit) -> Result<()> {
        let problems = match &fit.sampler {
            Sampler::Smc2(settings) => self.smc2(fit, *settings)?,
            Sampler::Temper(settings) => self.temper(fit, *settings)?,
            Sampler::Chains(settings) => self.chains(fit, settings, pmmh::run(self.engine, &fit.prior, settings)?)?,
            Sampler::Gibbs(settings, sampler) => {
                self.chains(fit, settings, pgibbs::run(self.engine, &fit.prior, sampler, settings)?)?
            }
            Sampler::LiuWest(particles) => self.liu_west(fit, *particles)?,
            Sampler::Conjugate(parameters) => self.conjugate(fit, parameters)?,
            Sampler::Maximum(maximum) => self.maximise(maximum)?,
        };
        let outcome = &mut self.finished.outcome;
        outcome.converged = Some(problems.is_empty());
        outcome
            .warnings
            .splice(..0, problems.into_iter().map(|problem| format!("the fit has not converged: {problem}")));
        Ok(())
    }
}
