//! What SMC² and tempering share: a cloud of parameter particles that crosses a bridge between two likelihoods.
//!
//! Where one step would collapse the cloud, it crosses in several, and is resampled and moved after each.

use super::cloud::{Cloud, Particle, bridged};
use super::moves::{Rejections, Round, ceiling};
use super::proposal::{Proposal, Record};
use super::reference::Reference;
use crate::bank::{Member, Tally};
use crate::compile::{Prior, PriorEvaluator};
use crate::error::Result;
use crate::math::dice::Dice;
use serde::{Deserialize, Serialize};

/// Moves go on until no coordinate has more than this correlation with where it began, or until there are this many.
const MIXED: f64 = 0.35;
const MAX_MOVES: usize = 60;
const COLLAPSED_SHARE: f64 = 0.1;
const RECOVERY_ROUNDS: usize = 4;
/// Past this many steps, a bridge is crossed in one.
const MAX_STEPS: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub parameter_particles: usize,
    /// The particles of each filter at first, and the most that they may grow to.
    pub particles: usize,
    pub most_particles: usize,
    /// For each resampling. None is as many as the cloud needs to mix.
    pub moves: Option<usize>,
}

/// All that a run goes on from, but for its filters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    /// The rows that it has seen.
    pub rows: usize,
    pub particles: usize,
    pub cloud: Cloud,
    pub log_evidence: f64,
    pub rejections: Rejections,
    pub dice: Dice,
    /// The variance of the log-likelihood, when it was last measured.
    pub variance: f64,
    /// The correlation that the last moves left.
    pub unmixed: f64,
    pub(crate) proposal: Proposal,
}

impl State {
    /// A cloud from the prior.
    pub(super) fn new(prior: &Prior, settings: Settings, mut dice: Dice) -> Result<Self> {
        let points = dice.points(prior, settings.parameter_particles)?;
        let (cloud, log_evidence) = Cloud::new(points).expect("`points` fails unless a draw is valid");
        let mut state = Self {
            rows: 0,
            particles: settings.particles,
            log_evidence,
            cloud,
            rejections: Rejections::default(),
            dice,
            variance: 0.0,
            unmixed: 0.0,
            proposal: Proposal::new(prior.free.len(), 1.0),
        };
        state.fit_proposal();
        Ok(state)
    }

    pub(super) fn fit_proposal(&mut self) {
        let sample = self.cloud.particles.iter().map(|particle| (&particle.point.coordinates[..], particle.weight));
        self.proposal.fit(sample, self.cloud.ess());
    }

    /// Makes the likelihoods of the cloud's filters the far end of the next bridge.
    pub(super) fn reach(&mut self, members: &[Member], tallies: &[Tally]) {
        for ((particle, tally), member) in self.cloud.particles.iter_mut().zip(tallies).zip(members) {
            if particle.weight > 0.0 {
                self.rejections.note(member, self.particles, tally);
            }
            particle.ends[1] = tally.log_likelihood();
        }
    }

    /// A new filter for each parameter particle.
    pub(super) fn members(&mut self) -> Vec<Member> {
        let member = |each: &Particle| Member { parameters: each.point.parameters.clone(), stream: self.dice.stream() };
        self.cloud.particles.iter().map(member).collect()
    }
}

/// The likelihoods at the two ends of a bridge, and the filters behind them.
pub(super) trait Bridge {
    /// For proposals, when the cloud is a `share` of the way across.
    fn ends(&mut self, members: &[Member], share: f64, state: &mut State) -> Result<Vec<[f64; 2]>>;
    /// The cloud has copied particles from and to these slots.
    fn copy(&mut self, _copies: &[(usize, usize)], _dice: &mut Dice) -> Result<()> {
        Ok(())
    }
    /// A move is over. Each pair is a proposal, and the slot that it has won.
    fn adopt(&mut self, accepted: &[(usize, usize)], members: &[Member], state: &State) -> Result<()>;
}

/// What the cloud did since it was last asked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Effort {
    pub record: Record,
    pub moves: usize,
    pub least_ess: f64,
}

impl Default for Effort {
    fn default() -> Self {
        Self { record: Record::default(), moves: 0, least_ess: f64::INFINITY }
    }
}

pub(super) struct Population<'a> {
    pub prior: PriorEvaluator<'a>,
    pub settings: Settings,
    pub state: State,
    /// The effective size under which the cloud is resampled.
    pub threshold: f64,
    pub effort: Effort,
    /// After a restart, the distribution at the near end of the bridge, until the cloud has crossed it.
    pub reference: Option<Reference>,
}

/// The next step across a bridge.
#[derive(Clone, Copy)]
pub(super) struct TemperingStep {
    pub size: f64,
    /// The fraction of the bridge that is behind the cloud after it.
    pub temperature: f64,
    pub is_last: bool,
}

impl Population<'_> {
    /// Chooses the step from `temperature`, which the cloud has reached in `step_count` steps.
    pub fn plan_step(&self, temperature: f64, step_count: usize) -> TemperingStep {
        let cloud = &self.state.cloud;
        let remainder = 1.0 - temperature;
        // The particles that the far end rules out are lost by any step at all.
        let target_ess = self.threshold.min(0.8 * cloud.ess_after(1e-300));
        if step_count >= MAX_STEPS || cloud.ess_after(remainder) >= 0.6 * target_ess {
            return TemperingStep { size: remainder, temperature: 1.0, is_last: true };
        }
        let size = cloud.longest_step(remainder, target_ess);
        TemperingStep { size, temperature: temperature + size, is_last: false }
    }

    /// Gives the logarithm of the ratio of the evidence after the `step` to that before it.
    pub fn take_step(&mut self, bridge: &mut dyn Bridge, step: TemperingStep) -> Result<f64> {
        let log_ratio = self.state.cloud.reweigh(step.size);
        let ess = self.state.cloud.ess();
        self.effort.least_ess = self.effort.least_ess.min(ess);
        if !step.is_last || ess < self.threshold {
            self.rejuvenate(bridge, step.temperature)?;
        }
        Ok(log_ratio)
    }

    /// The far end of the bridge that the cloud has crossed becomes the near end of the next.
    pub fn finish_bridge(&mut self) {
        self.reference = None;
        for particle in &mut self.state.cloud.particles {
            particle.ends[0] = particle.ends[1];
        }
    }

    /// Replaces the cloud by draws from a [`Reference`] around the proposal as it was last fitted. The evidence starts
    /// again too, so nothing that the old filters got wrong is carried over.
    pub fn restart(&mut self) -> Result<()> {
        let reference = Reference::new(self.state.proposal.clone(), self.settings.parameter_particles);
        let points = reference.draw_points(&mut self.prior, &mut self.state.dice);
        let (mut cloud, log_evidence) = Cloud::new(points).ok_or_else(|| self.prior.objection())?;
        for particle in &mut cloud.particles {
            particle.ends[0] = reference.compute_log_ratio(&particle.point);
        }
        self.state.cloud = cloud;
        self.state.log_evidence = log_evidence;
        self.state.unmixed = 0.0;
        self.effort.least_ess = f64::INFINITY;
        self.reference = Some(reference);
        Ok(())
    }

    fn rejuvenate(&mut self, bridge: &mut dyn Bridge, share: f64) -> Result<()> {
        self.state.fit_proposal();
        let State { cloud, dice, .. } = &mut self.state;
        let has_collapsed = cloud.ess() < COLLAPSED_SHARE * cloud.particles.len() as f64;
        bridge.copy(&cloud.resample(dice), dice)?;
        self.mix(bridge, share)?;
        // A few survivors say little of the target's shape, so the proposal learns it anew as they spread.
        for _ in 0..if has_collapsed && self.settings.moves.is_none() { RECOVERY_ROUNDS } else { 0 } {
            self.state.fit_proposal();
            self.mix(bridge, share)?;
        }
        Ok(())
    }

    fn mix(&mut self, bridge: &mut dyn Bridge, share: f64) -> Result<()> {
        let coordinates = |state: &State| -> Vec<Vec<f64>> {
            state.cloud.particles.iter().map(|each| each.point.coordinates.clone()).collect()
        };
        let before = coordinates(&self.state);
        for _ in 0..self.settings.moves.unwrap_or(MAX_MOVES) {
            self.move_once(bridge, share)?;
            self.state.unmixed = largest_correlation(&before, &coordinates(&self.state));
            if self.settings.moves.is_none() && self.state.unmixed < MIXED {
                break;
            }
        }
        Ok(())
    }

    fn move_once(&mut self, bridge: &mut dyn Bridge, share: f64) -> Result<()> {
        let State { cloud, dice, proposal, .. } = &mut self.state;
        let mut round =
            Round::propose(cloud.particles.iter().map(|particle| &particle.point), proposal, &mut self.prior, dice);
        let members = std::mem::take(&mut round.members);
        let ends = match &self.reference {
            Some(reference) => {
                let far_ends = bridge.ends(&members, 1.0, &mut self.state)?;
                let points = round.get_points().zip(far_ends);
                points.map(|(point, [_, far_end])| [reference.compute_log_ratio(point), far_end]).collect()
            }
            None => bridge.ends(&members, share, &mut self.state)?,
        };
        let State { cloud, proposal, variance, .. } = &mut self.state;
        let (accepted, record) =
            round.decide(|member, index| bridged(ends[member], share) - bridged(cloud.particles[index].ends, share));
        let mut winners = Vec::new();
        for (member, index, point) in accepted {
            (cloud.particles[index].point, cloud.particles[index].ends) = (point, ends[member]);
            winners.push((member, index));
        }
        proposal.tune(record, ceiling(*variance));
        self.effort.record.add(record);
        self.effort.moves += 1;
        bridge.adopt(&winners, &members, &self.state)
    }
}

/// Over the coordinates, the largest correlation between where particles were and where they are; or the share that
/// has not moved, if that is larger.
fn largest_correlation(before: &[Vec<f64>], after: &[Vec<f64>]) -> f64 {
    let count = before.len() as f64;
    let correlation = |index: usize| {
        let mean = after.iter().map(|point| point[index]).sum::<f64>() / count;
        let spread: f64 = after.iter().map(|point| (point[index] - mean) * (point[index] - mean)).sum();
        let jumps: f64 =
            before.iter().zip(after).map(|(old, new)| (new[index] - old[index]) * (new[index] - old[index])).sum();
        if spread > 0.0 { 1.0 - jumps / (2.0 * spread) } else { 1.0 }
    };
    let unmoved = before.iter().zip(after).filter(|(old, new)| old == new).count() as f64 / count;
    (0..before[0].len()).map(correlation).fold(unmoved, f64::max)
}
