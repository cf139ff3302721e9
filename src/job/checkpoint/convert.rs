//! Conversions between the engine's types and those of the stored format.

use super::{Checkpoint, format1};
use crate::bank::{Fate, Member, Snapshot, Tally};
use crate::inference::fit::cloud::{Cloud, Particle};
use crate::inference::fit::population::State;
use crate::inference::fit::proposal::Proposal;
use crate::inference::fit::{Point, Rejections};
use crate::ir::{Input, Timeline};
use crate::job::times::Rows;
use crate::math::dice::Dice;
use nalgebra::{DMatrix, DVector};

pub fn encode_body(checkpoint: &Checkpoint) -> format1::Body {
    format1::Body {
        job: checkpoint.job.clone(),
        rows: encode_rows(&checkpoint.rows),
        filters: checkpoint.snapshots.iter().map(encode_filter).collect(),
        population: checkpoint.fit.as_ref().map(encode_population),
    }
}

/// None if the lengths in `body` contradict each other.
pub fn decode_body(body: format1::Body) -> Option<Checkpoint> {
    let fit = match body.population {
        Some(population) => Some(decode_population(population)?),
        None => None,
    };
    let snapshots = body.filters.into_iter().map(decode_filter).collect();
    Some(Checkpoint { job: body.job, rows: decode_rows(body.rows), snapshots, fit })
}

fn encode_rows(rows: &Rows) -> format1::Rows {
    let timeline = &rows.timeline;
    format1::Rows {
        start_time: timeline.start,
        rows_before: timeline.rows_before as u64,
        times: timeline.times.clone(),
        observations: timeline.observations.clone(),
        inputs: timeline.inputs.iter().cloned().map(encode_input).collect(),
        has_dates: timeline.has_dates,
        seed: timeline.seed,
        has_time_column: rows.has_time_column,
        first_gap: rows.gap,
    }
}

fn decode_rows(rows: format1::Rows) -> Rows {
    let timeline = Timeline {
        start: rows.start_time,
        rows_before: rows.rows_before as usize,
        times: rows.times,
        observations: rows.observations,
        inputs: rows.inputs.into_iter().map(decode_input).collect(),
        has_dates: rows.has_dates,
        seed: rows.seed,
        is_halved: false,
    };
    Rows { timeline, has_time_column: rows.has_time_column, gap: rows.first_gap }
}

fn encode_input(input: Input) -> format1::Input {
    match input {
        Input::ByRow(values) => format1::Input::ByRow(values),
        Input::OnGrid { name, times, values, held } => {
            format1::Input::OnGrid { name, times, values, is_piecewise_constant: held }
        }
    }
}

fn decode_input(input: format1::Input) -> Input {
    match input {
        format1::Input::ByRow(values) => Input::ByRow(values),
        format1::Input::OnGrid { name, times, values, is_piecewise_constant } => {
            Input::OnGrid { name, times, values, held: is_piecewise_constant }
        }
    }
}

fn encode_filter(snapshot: &Snapshot) -> format1::Filter {
    format1::Filter {
        member: encode_member(&snapshot.member),
        tally: encode_tally(&snapshot.tally),
        planes: snapshot.planes.clone(),
        log_weights: snapshot.log_weights.clone(),
    }
}

fn decode_filter(filter: format1::Filter) -> Snapshot {
    Snapshot {
        member: decode_member(filter.member),
        tally: decode_tally(filter.tally),
        planes: filter.planes,
        log_weights: filter.log_weights,
    }
}

fn encode_member(member: &Member) -> format1::Member {
    format1::Member { parameters: member.parameters.clone(), stream: member.stream }
}

fn decode_member(member: format1::Member) -> Member {
    Member { parameters: member.parameters, stream: member.stream }
}

fn encode_tally(tally: &Tally) -> format1::Tally {
    let [min_ess, min_ess_row] = tally.least_ess;
    format1::Tally {
        log_likelihood: tally.sum,
        log_mean_weight: tally.pending,
        max_log_weight: tally.top,
        ess: tally.ess,
        resamples_next: tally.resamples,
        resampling_offset: tally.jitter,
        status: encode_status(tally.fate),
        min_ess,
        min_ess_row,
    }
}

fn decode_tally(tally: format1::Tally) -> Tally {
    Tally {
        sum: tally.log_likelihood,
        pending: tally.log_mean_weight,
        top: tally.max_log_weight,
        ess: tally.ess,
        resamples: tally.resamples_next,
        jitter: tally.resampling_offset,
        fate: decode_status(tally.status),
        least_ess: [tally.min_ess, tally.min_ess_row],
    }
}

fn encode_status(fate: Fate) -> format1::Status {
    match fate {
        Fate::Running => format1::Status::Running,
        Fate::Impossible(row) => format1::Status::Impossible(row),
        Fate::Invalid(row) => format1::Status::Invalid(row),
    }
}

fn decode_status(status: format1::Status) -> Fate {
    match status {
        format1::Status::Running => Fate::Running,
        format1::Status::Impossible(row) => Fate::Impossible(row),
        format1::Status::Invalid(row) => Fate::Invalid(row),
    }
}

fn encode_population(state: &State) -> format1::Population {
    let first_rejection = state.rejections.first.as_ref();
    let first_rejection = first_rejection
        .map(|(member, particle_count, fate)| (encode_member(member), *particle_count as u64, encode_status(*fate)));
    format1::Population {
        row_count: state.rows as u64,
        particle_count: state.particles as u64,
        particles: state.cloud.particles.iter().map(encode_particle).collect(),
        settled_variance: state.cloud.settled_variance,
        log_evidence: state.log_evidence,
        rejection_count: state.rejections.count as u64,
        first_rejection,
        generator: format1::Generator {
            seed: state.dice.seed,
            last_stream: state.dice.last_stream(),
            state: state.dice.generator_state(),
        },
        log_likelihood_variance: state.variance,
        move_correlation: state.unmixed,
        proposal: encode_proposal(&state.proposal),
    }
}

fn decode_population(population: format1::Population) -> Option<State> {
    let first_rejection = population.first_rejection.map(|(member, particle_count, status)| {
        (decode_member(member), particle_count as usize, decode_status(status))
    });
    let generator = population.generator;
    Some(State {
        rows: population.row_count as usize,
        particles: population.particle_count as usize,
        cloud: Cloud {
            particles: population.particles.into_iter().map(decode_particle).collect(),
            settled_variance: population.settled_variance,
        },
        log_evidence: population.log_evidence,
        rejections: Rejections { count: population.rejection_count as usize, first: first_rejection },
        dice: Dice::from_state(generator.seed, generator.last_stream, generator.state),
        variance: population.log_likelihood_variance,
        unmixed: population.move_correlation,
        proposal: decode_proposal(population.proposal)?,
    })
}

fn encode_particle(particle: &Particle) -> format1::ParameterParticle {
    format1::ParameterParticle {
        coordinates: particle.point.coordinates.clone(),
        parameters: particle.point.parameters.clone(),
        log_prior: particle.point.log_prior,
        log_likelihoods: particle.ends,
        weight: particle.weight,
        ancestors: particle.ancestors.map(|index| index as u64),
    }
}

fn decode_particle(particle: format1::ParameterParticle) -> Particle {
    let format1::ParameterParticle { coordinates, parameters, log_prior, .. } = particle;
    Particle {
        point: Point { coordinates, parameters, log_prior },
        ends: particle.log_likelihoods,
        weight: particle.weight,
        ancestors: particle.ancestors.map(|index| index as usize),
    }
}

fn encode_proposal(proposal: &Proposal) -> format1::Proposal {
    let dimension_count = proposal.mean.len() as u64;
    format1::Proposal {
        mean: proposal.mean.as_slice().to_vec(),
        dimension_count,
        factor: proposal.factor.as_slice().to_vec(),
        factor_shape: [dimension_count; 2],
        step: proposal.step,
        independent_fraction: proposal.independence,
    }
}

fn decode_proposal(proposal: format1::Proposal) -> Option<Proposal> {
    let dimension_count = proposal.mean.len();
    if dimension_count.checked_pow(2) != Some(proposal.factor.len()) {
        return None;
    }
    Some(Proposal {
        mean: DVector::from_vec(proposal.mean),
        factor: DMatrix::from_vec(dimension_count, dimension_count, proposal.factor),
        step: proposal.step,
        independence: proposal.independent_fraction,
    })
}
