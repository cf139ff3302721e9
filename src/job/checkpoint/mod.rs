//! The checkpoint file: a signature, a format version, a CRC-32 of the body, and the body in postcard's encoding.
//!
//! A stored checkpoint must open in every later release. Each format has frozen types of its own, which `convert`
//! maps to and from those of the engine.

mod convert;
mod format1;
mod states;

use super::spec::{Job, Method, PrecisionChoice, Resampling};
use super::times::Rows;
use crate::bank::Snapshot;
use crate::compile::Model;
use crate::error::{Code, Error, Result};
use crate::inference::fit::population::State;
use crate::ir::Staged;
use crate::lang::essence;
use crate::math::Precision;
use serde_json::{Value, json};

const SIGNATURE: &[u8; 16] = b"motes checkpoint";
const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The job as JSON, with its seed and precision but without its data.
    job: String,
    pub rows: Rows,
    /// With the planes of the states alone.
    pub snapshots: Vec<Snapshot>,
    pub fit: Option<State>,
}

fn refusal(message: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidCheckpoint, message.to_string())
}

/// Equal as JSON, where 1 and 1.0 are one number.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b || (a.is_f64() != b.is_f64() && a.is_number() && a.as_f64() == b.as_f64()),
    }
}

impl Checkpoint {
    /// `precision` is that of `snapshots`.
    pub fn new(job: &Job, precision: Precision, rows: Rows, snapshots: Vec<Snapshot>, fit: Option<State>) -> Self {
        let job = Job { data: None, inputs: None, resume: None, precision: Some(precision.into()), ..job.clone() };
        Self { job: serde_json::to_string(&job).expect("a job is JSON"), rows, snapshots, fit }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_vec(&convert::encode_body(self)).expect("a vector takes any number of bytes");
        [SIGNATURE, &VERSION.to_le_bytes()[..], &crc32fast::hash(&body).to_le_bytes(), &body].concat()
    }

    /// `name` is what the user calls it.
    pub fn from_bytes(bytes: &[u8], name: &str) -> Result<Self> {
        let rest = bytes
            .strip_prefix(SIGNATURE)
            .ok_or_else(|| refusal(format_args!("`{name}` is not a checkpoint of motes")))?;
        let damaged = || refusal(format_args!("the checkpoint `{name}` is damaged or incomplete"));
        let (&version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let (&sum, body) = rest.split_first_chunk().ok_or_else(damaged)?;
        match u32::from_le_bytes(version) {
            VERSION if crc32fast::hash(body) == u32::from_le_bytes(sum) => {
                postcard::from_bytes(body).ok().and_then(convert::decode_body).ok_or_else(damaged)
            }
            VERSION => Err(damaged()),
            version => Err(refusal(format_args!(
                "the checkpoint `{name}` has format {version}, and this motes reads up to {VERSION}"
            ))),
        }
    }

    /// Fills in the fields that decide how the run goes on, and refuses a job that sets them otherwise.
    pub fn complete(&self, job: &mut Job) -> Result<()> {
        let (mut stored, name) = (Job::from_json(&self.job)?, job.resume.clone().unwrap_or_default());
        if essence(&stored.model) != essence(&job.model) {
            return Err(refusal(format_args!("the checkpoint `{name}` is from another model")));
        }
        job.method = job.method.or(stored.method);
        if (stored.task, stored.chosen_method()) != (job.task, job.chosen_method()) {
            let method = stored.chosen_method().map_or("", Method::name);
            return Err(refusal(format_args!(
                "the checkpoint `{name}` is from the task `{}` by `{method}`",
                stored.task.name()
            )));
        }
        // Particles in f32 may go on in either precision, but nothing goes back from f64.
        if stored.precision == Some(PrecisionChoice::F32) {
            stored.precision = job.precision;
        } else {
            job.precision.take_if(|precision| *precision == PrecisionChoice::Auto);
        }
        // A default that is spelled out differs from none in nothing.
        if stored.filter.unwrap_or(Method::Bootstrap) == Method::Bootstrap {
            stored.filter = job.filter.filter(|&filter| filter == Method::Bootstrap);
        }
        if stored.resampling.unwrap_or(Resampling::Systematic) == Resampling::Systematic {
            stored.resampling = job.resampling.filter(|&choice| choice == Resampling::Systematic);
        }
        job.columns = job.columns.take().or(stored.columns);
        macro_rules! inherit {
            ($($field:ident),*) => {$(
                if job.$field.is_some() && !is_same(&json!(job.$field), &json!(stored.$field)) {
                    let (field, value) = (stringify!($field), serde_json::to_string(&stored.$field).unwrap_or_default());
                    return Err(refusal(format_args!("the checkpoint `{name}` was made with `{field}` = {value:.80}; leave that field out")));
                }
                job.$field = stored.$field;
            )*};
        }
        inherit!(seed, precision, constants, params, parameter_draws, particles, resample_threshold, t0, time_step);
        inherit!(initial_particles, parameter_particles, moves, filter, resampling);
        Ok(())
    }

    /// Converts the particles to the precision of `staged`, and checks that they fit its program.
    pub fn adapt_filters(&mut self, model: &Model, staged: &Staged) -> Result<()> {
        let is_narrow = Job::from_json(&self.job)?.precision == Some(PrecisionChoice::F32);
        if is_narrow && staged.plan.precision == Precision::F64 {
            self.widen_states(&staged.program);
        }
        self.check_filters(model, staged)
    }

    /// A file can pass its checksum and still not be ours.
    pub fn check_columns(&self, model: &Model) -> Result<()> {
        let (timeline, count) = (&self.rows.timeline, |variables| Model::elements(variables).count());
        fitting(
            (timeline.inputs.len(), timeline.observations.len()) == (count(&model.inputs), count(&model.observations)),
        )
    }

    fn check_filters(&self, model: &Model, staged: &Staged) -> Result<()> {
        let particles = self.snapshots.first().map_or(0, |first| first.log_weights.len());
        let wanted = (staged.program.state_planes(staged.plan.precision), Model::elements(&model.parameters).count());
        let fits = |snapshot: &Snapshot| {
            let mut lengths = snapshot.planes.iter().map(Vec::len).chain([snapshot.log_weights.len()]);
            (snapshot.planes.len(), snapshot.member.parameters.len()) == wanted
                && lengths.all(|length| length == particles)
        };
        fitting(particles > 0 && self.snapshots.iter().all(fits))
    }
}

fn fitting(fits: bool) -> Result<()> {
    if fits { Ok(()) } else { Err(refusal("the checkpoint does not fit its own model")) }
}
