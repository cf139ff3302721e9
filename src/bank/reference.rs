//! The bootstrap filter as a textbook has it, one particle at a time. It is slow, and the back ends must equal it.

use super::summary::{Findings, Subject, centred, moment_terms, pooled_weight, rank, rounded_weight};
use super::weights::{Weighing, carried, close, in_precision, weigh};
use super::{Backend, Bank, Fork, Member, Request, Setup, Snapshot, Summary, Tally};
use crate::error::Result;
use crate::ir::evaluate::{Drawer, Evaluator};
use crate::ir::plan::encode;
use crate::ir::{ROW, Staged, Varies};
use crate::math::{Float, Scalar};
use std::ops::Range;

pub struct Reference;

impl Backend for Reference {
    fn open(&self, setup: Setup) -> Result<Box<dyn Bank + '_>> {
        Ok(Box::new(Filters { filters: vec![Filter::default(); setup.filters], setup, summaries: Vec::new() }))
    }

    fn comfortable_bytes(&self) -> usize {
        1 << 24
    }

    fn stride(&self) -> f64 {
        1e7
    }
}

#[derive(Clone, Default)]
pub struct Particle {
    /// A value for each column of the program.
    pub values: Vec<f64>,
    pub log_weight: f64,
}

#[derive(Clone, Default)]
struct Filter {
    member: Member,
    tally: Tally,
    particles: Vec<Particle>,
}

/// Where each particle comes from as a row starts, and the log-weight that it starts with.
pub fn parents(staged: &Staged, tally: &Tally, log_weights: &[f64]) -> Vec<(usize, f64)> {
    let precision = staged.plan.precision;
    if tally.resamples {
        return Weighing::new(precision, log_weights)
            .ancestors(tally)
            .into_iter()
            .map(|parent| (parent, 0.0))
            .collect();
    }
    let carry =
        |&log_weight| in_precision!(precision, F => carried(Scalar::<F>::of(log_weight), Scalar::of(tally.top)).get());
    log_weights.iter().map(carry).enumerate().collect()
}

/// Takes the particles of one filter through the model.
pub struct Mover<'a> {
    staged: &'a Staged,
    key: [u32; 4],
    pub evaluator: Evaluator<'a>,
}

impl<'a> Mover<'a> {
    /// `live` marks the nodes to evaluate, which must include those that the program needs.
    pub fn new(staged: &'a Staged, member: &Member, live: Vec<bool>) -> Self {
        let mut evaluator = Evaluator::new(&staged.program.graph, &staged.timeline, live, staged.plan.precision);
        evaluator.set_parameters(&evaluator.stage(ROW, Varies::Parameters), &member.parameters);
        Self { staged, key: Drawer::key(staged.timeline.seed, member.stream), evaluator }
    }

    /// The particle at the end of the row, and whether it did something invalid on the way.
    pub fn propagate(&mut self, row: usize, index: usize, parent: Particle) -> Result<(Particle, bool)> {
        let (program, evaluator) = (&self.staged.program, &mut self.evaluator);
        (evaluator.columns, evaluator.prior_weight) = (parent.values, parent.log_weight);
        evaluator.run_row(row, self.key, index as u32)?;
        let values = program.columns.iter().map(|column| evaluator.rounded(column.value)).collect();
        let [valid, finite] = [program.valid, program.finite].map(|id| evaluator.value(id) == 1.0);
        let (log_weight, is_invalid) = in_precision!(self.staged.plan.precision, F => {
            let log_density = Scalar::<F>::of(evaluator.rounded(program.log_density));
            let (log_weight, is_invalid) = weigh(Scalar::of(parent.log_weight), log_density, valid, finite);
            (log_weight.get(), is_invalid)
        });
        Ok((Particle { values, log_weight }, is_invalid))
    }
}

impl Filter {
    fn log_weights(&self) -> Vec<f64> {
        self.particles.iter().map(|particle| particle.log_weight).collect()
    }

    fn step(&mut self, setup: &Setup, mover: &mut Mover, row: usize) -> Result<()> {
        let (staged, precision) = (&*setup.staged, setup.staged.plan.precision);
        // Resample if the last row asked for it, then move and weigh each particle.
        let (mut particles, mut is_invalid) = (Vec::new(), false);
        for (index, (parent, log_weight)) in parents(staged, &self.tally, &self.log_weights()).into_iter().enumerate() {
            let (particle, failed) =
                mover.propagate(row, index, Particle { log_weight, ..self.particles[parent].clone() })?;
            particles.push(particle);
            is_invalid |= failed;
        }
        self.particles = particles;
        // Add the logarithm of the mean weight to the likelihood, and decide whether to resample.
        let mut tiles = Weighing::new(precision, &self.log_weights()).tiles;
        tiles[0].is_invalid = is_invalid;
        let drawer = Drawer { key: mover.key, row: (staged.tape.first_row + row) as u32, ..Drawer::default() };
        in_precision!(precision, F => close::<F>(&mut self.tally, &tiles, setup, drawer));
        Ok(())
    }
}

struct Filters {
    setup: Setup,
    filters: Vec<Filter>,
    summaries: Vec<Summary>,
}

impl Filters {
    fn findings<F: Float>(&self, request: &Request, subject: Subject) -> Option<Findings> {
        let (real, ty) = (Scalar::<F>::of, self.setup.staged.plan.slots[subject.column].ty);
        let mut sample = Vec::new();
        for (filter, &scale) in
            self.filters[request.first..].iter().zip(&request.scales).filter(|(each, _)| each.tally.is_running())
        {
            for particle in &filter.particles {
                let (log_weight, top) = request
                    .weights
                    .map_or((particle.log_weight, filter.tally.top), |column| (particle.values[column], 0.0));
                let weight = pooled_weight(real(log_weight), real(top), real(scale));
                let value = particle.values[subject.column];
                sample.push((
                    subject.centre.map_or(value, |centre| centred(real(value), real(centre)).get()),
                    weight,
                    u64::from(rounded_weight(weight).0),
                ));
            }
        }
        sample.retain(|&(.., count)| count > 0);
        sample.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total = sample.iter().map(|&(.., count)| count).sum();
        let quantile = |level| {
            let mut so_far = 0;
            sample.iter().find_map(|&(value, _, count)| {
                so_far += count;
                (so_far >= rank(total, level)).then_some(value)
            })
        };
        let quantiles = request.fixed_levels().into_iter().map(quantile).collect::<Option<_>>()?;
        let mut findings = Findings { least: sample.first()?.0, greatest: sample.last()?.0, quantiles, sums: [0; 6] };
        let unit = real(findings.unit(ty, F::PRECISION));
        for (value, weight, _) in sample {
            let terms = moment_terms(weight, real(findings.deviation(value, ty, F::PRECISION)), unit);
            findings.sums = std::array::from_fn(|index| findings.sums[index] + i64::from(terms[index].0 as i32));
        }
        Some(findings)
    }
}

impl Bank for Filters {
    fn reset(&mut self, first: usize, members: &[Member]) -> Result<()> {
        let blank = Particle { values: vec![0.0; self.setup.staged.plan.slots.len()], log_weight: 0.0 };
        for (filter, member) in self.filters[first..].iter_mut().zip(members) {
            *filter = Filter {
                member: member.clone(),
                tally: Tally::default(),
                particles: vec![blank.clone(); self.setup.particles],
            };
        }
        Ok(())
    }

    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()> {
        for filter in &mut self.filters[slots] {
            let mut mover = Mover::new(&self.setup.staged, &filter.member, self.setup.staged.program.live());
            for row in rows.clone() {
                if filter.tally.is_running() {
                    filter.step(&self.setup, &mut mover, row)?;
                }
            }
        }
        Ok(())
    }

    fn tallies(&mut self, slots: Range<usize>) -> Result<Vec<Tally>> {
        Ok(self.filters[slots].iter().map(|filter| filter.tally).collect())
    }

    fn fork(&mut self, forks: &[Fork]) -> Result<()> {
        for fork in forks {
            self.filters[fork.to] = self.filters[fork.from].clone();
            self.filters[fork.to].member.stream = fork.stream;
        }
        Ok(())
    }

    fn summarise(&mut self, request: &Request) -> Result<()> {
        let plan = &self.setup.staged.plan;
        let marginal = |&subject: &Subject| {
            let findings = in_precision!(plan.precision, F => self.findings::<F>(request, subject));
            findings.map(|findings| findings.marginal(plan.slots[subject.column].ty, plan.precision))
        };
        let marginals = request.subjects.iter().filter_map(marginal).collect();
        self.summaries.push(Summary { tally: self.filters[request.first].tally, marginals });
        Ok(())
    }

    fn summaries(&mut self) -> Result<Vec<Summary>> {
        Ok(std::mem::take(&mut self.summaries))
    }

    fn export(&mut self, slots: Range<usize>) -> Result<Vec<Snapshot>> {
        let plan = &self.setup.staged.plan;
        let snapshot = |filter: &Filter| {
            let mut planes = vec![Vec::new(); plan.planes];
            for particle in &filter.particles {
                let words = plan
                    .slots
                    .iter()
                    .zip(&particle.values)
                    .flat_map(|(slot, &value)| encode(slot.ty, plan.precision, value));
                planes.iter_mut().zip(words).for_each(|(plane, word)| plane.push(word));
            }
            Snapshot { member: filter.member.clone(), tally: filter.tally, planes, log_weights: filter.log_weights() }
        };
        Ok(self.filters[slots].iter().map(snapshot).collect())
    }

    fn import(&mut self, first: usize, snapshots: &[Snapshot]) -> Result<()> {
        let staged = &self.setup.staged;
        for (filter, snapshot) in self.filters[first..].iter_mut().zip(snapshots) {
            let particle =
                |(index, &log_weight): (usize, &f64)| Particle { values: snapshot.values(staged, index), log_weight };
            let particles = snapshot.log_weights.iter().enumerate().map(particle).collect();
            *filter = Filter { member: snapshot.member.clone(), tally: snapshot.tally, particles };
        }
        Ok(())
    }
}
