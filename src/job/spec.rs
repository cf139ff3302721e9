//! A job as users write it, and which task knows which field.

use super::calendar::MEAN_MONTH_LENGTH;
use super::schema::schema;
use crate::data::Source;
use crate::error::{Error, Result, suggestion};
use crate::math::Precision;
use crate::math::dice::Spacing;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::openapi::{Object, OneOf, Type};

macro_rules! choices {
    ($(#[$attribute:meta])* $name:ident { $($variant:ident $text:literal),* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&str")]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }

        impl From<$name> for &'static str {
            fn from(choice: $name) -> Self {
                choice.name()
            }
        }

        schema!($name: Object::builder().schema_type(Type::String).enum_values(Some([$($text),*])));

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let known = Self::ALL.iter().copied().find(|choice| choice.name() == text);
                known.ok_or_else(|| format!("`{text}` is unknown; {}", suggestion(&text, [$($text),*])))
            }
        }
    };
}

choices!(Task {
    Filter "filter", Likelihood "likelihood", Fit "fit", Smooth "smooth", Forecast "forecast", Simulate "simulate"
});
choices!(Method {
    Bootstrap "bootstrap", Auxiliary "auxiliary", Guided "guided", Kalman "kalman", Ekf "ekf", Ukf "ukf", Enkf "enkf",
    Rbpf "rbpf", Smc2 "smc2", Pmmh "pmmh", Temper "temper", Pgibbs "pgibbs", LiuWest "liu_west", If2 "if2",
    Conjugate "conjugate", Mh "mh", Ffbs "ffbs", Rts "rts"
});
choices!(Resampling { Systematic "systematic", Stratified "stratified", Multinomial "multinomial" });
choices!(BackendChoice { Auto "auto", Cpu "cpu", Gpu "gpu" });
choices!(PrecisionChoice { Auto "auto", F32 "f32", F64 "f64" });
choices!(CalendarUnit { Month "month", Quarter "quarter", Year "year" });

impl CalendarUnit {
    pub const fn month_count(self) -> i64 {
        match self {
            Self::Month => 1,
            Self::Quarter => 3,
            Self::Year => 12,
        }
    }
}

impl Task {
    /// The first is the default.
    pub const fn methods(self) -> &'static [Method] {
        use Method::*;
        match self {
            Self::Filter | Self::Likelihood | Self::Forecast => {
                &[Bootstrap, Auxiliary, Guided, Kalman, Ekf, Ukf, Enkf, Rbpf]
            }
            Self::Fit => &[Smc2, Pmmh, Temper, Pgibbs, LiuWest, If2, Conjugate, Mh],
            Self::Smooth => &[Ffbs, Rts],
            Self::Simulate => &[],
        }
    }
}

impl Method {
    /// The inner filters that a method of `fit` takes.
    pub const fn filters(self) -> &'static [Self] {
        use Method::*;
        match self {
            Pgibbs => &[Bootstrap, Rbpf],
            LiuWest | If2 => &[Bootstrap, Auxiliary, Guided, Rbpf],
            Conjugate => &[Kalman],
            Mh => &[Bootstrap],
            _ => Task::Filter.methods(),
        }
    }

    /// The others do much of their work on the host at every row.
    pub const fn suits_a_gpu(self) -> bool {
        use Method::*;
        !matches!(self, Kalman | Ekf | Ukf | Enkf | Rts | Conjugate | Pgibbs)
    }
}

impl From<Resampling> for Spacing {
    fn from(choice: Resampling) -> Self {
        match choice {
            Resampling::Systematic => Self::Systematic,
            Resampling::Stratified => Self::Stratified,
            Resampling::Multinomial => Self::Multinomial,
        }
    }
}

impl From<Precision> for PrecisionChoice {
    fn from(precision: Precision) -> Self {
        if precision == Precision::F32 { Self::F32 } else { Self::F64 }
    }
}

/// A whole number that is not negative. JSON may spell it `1e6` or `100.0`, as R and JavaScript do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Count(pub u64);

schema!(Count: Object::builder().schema_type(Type::Integer).minimum(Some(0)));

impl TryFrom<Value> for Count {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let whole =
            value.as_f64().filter(|number| number.fract() == 0.0 && (0.0..=9_007_199_254_740_992.0).contains(number));
        let count = value.as_u64().or(whole.map(|number| number as u64));
        count.map(Self).ok_or_else(|| format!("it must be a whole number that is not negative, but it is {value:.40}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum TimeStep {
    Length(f64),
    Calendar(CalendarUnit),
    Row,
}

impl TimeStep {
    /// The length of a step, which for a calendar unit is its mean length in days.
    pub fn mean_length(self) -> Option<f64> {
        match self {
            Self::Length(length) => Some(length),
            Self::Calendar(unit) => Some(unit.month_count() as f64 * MEAN_MONTH_LENGTH),
            Self::Row => None,
        }
    }
}

schema!(TimeStep: OneOf::builder()
    .item(Object::builder().schema_type(Type::Number).exclusive_minimum(Some(0)))
    .item(Object::builder().schema_type(Type::String).enum_values(Some(["month", "quarter", "year", "row"]))));

impl TryFrom<Value> for TimeStep {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        if let Some(length) = value.as_f64().filter(|&length| length > 0.0) {
            return Ok(Self::Length(length));
        }
        match CalendarUnit::ALL.iter().find(|unit| value == unit.name()) {
            Some(&unit) => Ok(Self::Calendar(unit)),
            None if value == "row" => Ok(Self::Row),
            None => Err(r#"it must be a number above zero, "month", "quarter", "year" or "row""#),
        }
    }
}

impl From<TimeStep> for Value {
    fn from(step: TimeStep) -> Self {
        match step {
            TimeStep::Length(length) => length.into(),
            TimeStep::Calendar(unit) => unit.name().into(),
            TimeStep::Row => "row".into(),
        }
    }
}

/// A field of a job.
pub struct Field {
    pub name: &'static str,
    /// The tasks and the methods that know it, or none if all do.
    pub known_to: &'static [&'static str],
    pub help: &'static str,
}

impl Field {
    pub fn is_known_to(&self, task: Task, methods: &[Method]) -> bool {
        let mut names = methods.iter().map(|method| method.name()).chain([task.name()]);
        self.known_to.is_empty() || names.any(|name| self.known_to.contains(&name))
    }
}

macro_rules! fields {
    ($(#[doc = $help:literal] $name:ident: $ty:ty [$($owner:literal),*];)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct Job {
            pub task: Task,
            /// The text of the model.
            pub model: String,
            $(#[doc = $help] #[serde(default, skip_serializing_if = "Option::is_none")] pub $name: Option<$ty>,)*
        }

        /// All but `task` and `model`.
        pub const FIELDS: &[Field] = &[$(Field { name: stringify!($name), known_to: &[$($owner),*], help: $help.trim_ascii() }),*];

        impl Job {
            pub fn new(task: Task, model: impl Into<String>) -> Self {
                Self { task, model: model.into(), $($name: None),* }
            }

            /// For each of [`FIELDS`], whether it is set.
            fn given(&self) -> Vec<bool> {
                vec![$(self.$name.is_some()),*]
            }
        }
    };
}

fields! {
    /// The observations, with their times and the inputs that go by row
    data: Source [];
    /// Inputs on a time grid of their own: a table with a `time` column
    inputs: Source [];
    /// The values of constants that the model declares without one
    constants: Map<String, Value> [];
    /// The header of the column for each name that is not spelled the same
    columns: Map<String, Value> [];
    /// The values of parameters
    params: Map<String, Value> [];
    /// The algorithm
    method: Method ["filter", "likelihood", "fit", "smooth", "forecast"];
    /// The particles of each filter [default: 10000, or as a fit needs]
    particles: Count ["filter", "likelihood", "fit", "smooth", "forecast"];
    /// The share of the particles under which the effective sample size triggers resampling; 1 is always [default: 0.5]
    resample_threshold: f64 ["filter", "likelihood", "fit", "smooth", "forecast"];
    /// systematic, stratified or multinomial [default: systematic]
    resampling: Resampling ["filter", "likelihood", "smooth", "forecast", "smc2", "pmmh", "temper", "if2"];
    /// The time of `initial`, as a number or a date [default: the first time less the first gap]
    t0: Value [];
    /// The time that a transition takes: a number, "month", "quarter" or "year"; or "row" for one transition a row
    time_step: TimeStep [];
    /// The seed of all random numbers [default: a random one]
    seed: Count [];
    /// auto, cpu or gpu
    backend: BackendChoice [];
    /// auto, f32 or f64
    precision: PrecisionChoice [];
    /// The levels of the quantiles to report [default: 0.05, 0.5, 0.95]
    quantiles: Vec<f64> ["filter", "fit", "smooth", "forecast"];
    /// The names to report [default: all]
    keep: Vec<String> ["filter", "fit", "smooth", "forecast", "simulate"];
    /// Report each observation's one-step prediction too
    predicted: bool ["filter"];
    /// Parameter vectors to pool with equal weights, such as a fit's draws
    parameter_draws: Source ["filter", "smooth", "forecast", "simulate"];
    /// Parameter vectors, each of which gets a likelihood; for if2, the fixed values of a profile
    batch: Source ["likelihood", "if2"];
    /// The independent filters for each parameter vector [default: 1]
    replicates: Count ["likelihood"];
    /// Give every parameter vector the same random numbers
    common_random_numbers: bool ["likelihood"];
    /// The inner filter, any method of `filter` [default: bootstrap]
    filter: Method ["fit"];
    /// The particles to start with, if the fit chooses their number [default: 128]
    initial_particles: Count ["fit"];
    /// The draws to keep, over all chains [default: 8000, or as many as parameter particles]
    draws: Count ["fit"];
    /// The particles in parameter space [default: 2000]
    parameter_particles: Count ["smc2", "temper"];
    /// The moves after each resampling or sweep [default: until the cloud has mixed]
    moves: Count ["smc2", "temper", "pgibbs"];
    /// The chains, or the starts of if2, that run side by side [default: 8, or 32 for mh]
    chains: Count ["pmmh", "pgibbs", "mh", "if2"];
    /// The iterations of each chain that adapt and are dropped [default: 500]
    burn_in: Count ["pmmh", "pgibbs", "mh"];
    /// Where the chains start: a value, or one for each chain, for every inferred parameter
    start: Map<String, Value> ["pmmh", "pgibbs", "mh", "if2"];
    /// The passes over the data, as one round [default: rounds of 100, until one gains nothing]
    iterations: Count ["if2"];
    /// The sd of a parameter's step in each row, on its unbounded scale [default: from its prior, and then from the likelihood]
    random_walk: Map<String, Value> ["if2"];
    /// The share of those sds that is left in the last iteration [default: 0.1]
    cooling: f64 ["if2"];
    /// The rows to forecast after the last observed one [default: the data's trailing rows]
    horizon: Count ["forecast"];
    /// The rows to simulate [default: those of the data]
    steps: Count ["simulate"];
    /// The whole paths to return [default: none, or 1 for simulate]
    paths: Count ["smooth", "forecast", "simulate"];
    /// Keep the final state, so that a later job can go on from it
    checkpoint: bool ["filter", "smc2"];
    /// The checkpoint to go on from, with only the new rows as data
    resume: String ["filter", "smc2"];
}

impl Job {
    pub fn from_json(text: &str) -> Result<Self> {
        let value = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        Self::from_value(value.map_err(|error| {
            let advice =
                if text.contains("NaN") { "; JSON has no `NaN`, so write `null` for a missing value" } else { "" };
            Error::job(format!("the job is not valid JSON: {error}{advice}"))
        })?)
    }

    pub fn from_value(value: Value) -> Result<Self> {
        let fields =
            value.as_object().ok_or_else(|| Error::job("a job is a JSON object, with `task`, `model` and `data`"))?;
        let names = || ["task", "model"].into_iter().chain(FIELDS.iter().map(|field| field.name));
        if let Some(unknown) = fields.keys().find(|key| !names().any(|name| name == *key)) {
            return Err(Error::job(format!("unknown field `{unknown:.60}`; {}", suggestion(unknown, names()))));
        }
        serde_path_to_error::deserialize(value).map_err(|error| match error.path().to_string().as_str() {
            "." => Error::job(format!("the job has a {}", error.inner())),
            path => Error::job(format!("`{path:.60}`: {:.300}", error.inner().to_string())),
        })
    }

    /// The method that will run, if the task has any.
    pub fn chosen_method(&self) -> Option<Method> {
        self.method.or(self.task.methods().first().copied())
    }

    /// That method, and its inner filter if the job names one.
    pub fn methods(&self) -> impl Iterator<Item = Method> {
        self.chosen_method().into_iter().chain(self.filter)
    }

    /// Checks what can be checked without the model.
    pub(super) fn validate(&self) -> Result<()> {
        let (task, method) = (self.task.name(), self.chosen_method());
        for (field, _) in FIELDS.iter().zip(self.given()).filter(|&(_, is_given)| is_given) {
            if !field.is_known_to(self.task, method.as_slice()) {
                let owner = if field.is_known_to(self.task, self.task.methods()) {
                    method.map_or(task, Method::name)
                } else {
                    task
                };
                return Err(Error::job(format!(
                    "`{owner}` has no field `{}`; it is for `{}`",
                    field.name,
                    field.known_to.join("` and `")
                )));
            }
        }
        let inner = method.map_or(&[][..], Method::filters);
        for (field, method, known) in [("method", self.method, self.task.methods()), ("filter", self.filter, inner)] {
            if let Some(method) = method.filter(|method| !known.contains(method)) {
                let known: Vec<&str> = known.iter().map(|method| method.name()).collect();
                return Err(Error::job(format!(
                    "`{field}` cannot be `{}` here; write `{}`",
                    method.name(),
                    known.join("` or `")
                )));
            }
        }
        if let Some(method) =
            self.methods().find(|method| !method.suits_a_gpu() && self.backend == Some(BackendChoice::Gpu))
        {
            return Err(Error::job(format!("`{}` runs on the CPU alone, so `backend` cannot be `gpu`", method.name())));
        }
        if self.particles.is_some() && self.initial_particles.is_some() {
            return Err(Error::job(
                "`particles` fixes the number of particles, so `initial_particles` cannot go with it",
            ));
        }
        if let Some(threshold) = self.resample_threshold.filter(|threshold| !(0.0..=1.0).contains(threshold)) {
            return Err(Error::job(format!("`resample_threshold` must be between 0 and 1, but it is {threshold}")));
        }
        Ok(())
    }
}

/// The value of a count, which must lie in `range`.
pub(super) fn count(
    field: &str,
    given: Option<Count>,
    default: usize,
    range: std::ops::RangeInclusive<usize>,
) -> Result<usize> {
    match given.map_or(default, |Count(count)| count.try_into().unwrap_or(usize::MAX)) {
        count if count < *range.start() => {
            Err(Error::job(format!("`{field}` must be at least {}, but it is {count}", range.start())))
        }
        count if count > *range.end() => {
            Err(Error::limit(format!("`{field}` is {count}, and the limit is {}", range.end())))
        }
        count => Ok(count),
    }
}
