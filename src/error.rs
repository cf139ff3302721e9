//! The one error type: a stable code for programs, and a message that names the cause and its place.

use serde::{Deserialize, Serialize};

/// What kind of thing went wrong. The spelling in JSON is part of the interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The model's text has a mistake.
    InvalidModel,
    /// The data or the inputs cannot be read, or do not fit the model.
    InvalidData,
    /// A field of the job is unknown, absent or out of range.
    InvalidJob,
    /// The job is past a stated limit of size or nesting.
    LimitExceeded,
    /// The model did something invalid while it ran.
    InvalidOperation,
    /// A checkpoint is damaged, or belongs to another job.
    InvalidCheckpoint,
    /// No adapter can run the job, or the adapter failed.
    Device,
    Cancelled,
    NotFound,
    /// The HTTP request is wrong, whatever its job.
    InvalidRequest,
    /// The request lacks the server's token.
    Unauthorized,
    /// The request comes from a web page of another origin.
    Forbidden,
    /// The request does not suit the job's present status.
    Conflict,
    QueueFull,
    /// The server's database cannot be reached or written. Try again.
    Unavailable,
    /// The job's worker died each time that it ran.
    WorkerLost,
    Io,
    /// A fault in motes itself.
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, utoipa::ToSchema)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidData, message)
    }

    pub fn job(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidJob, message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(Code::LimitExceeded, message)
    }

    pub fn device(message: impl Into<String>) -> Self {
        Self::new(Code::Device, message)
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance is quadratic in the length, and nobody mistypes a name this long.
    let name: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
    candidates
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, candidate)| candidate)
}

/// A clause to end a message with: the closest candidate if there is one, or else the first of them.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 24;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    if let Some(close) = closest(name, candidates.iter().copied()) {
        return format!("did you mean `{close}`?");
    }
    let listed: Vec<String> = candidates.iter().take(SHOWN).map(|candidate| format!("`{candidate}`")).collect();
    match candidates.len() {
        0 => "there are none".to_owned(),
        count => format!("there are {}{}", listed.join(", "), if count > SHOWN { " and more" } else { "" }),
    }
}

/// A number as a message shows it: whole numbers in full, and others to seven digits.
pub fn readable(value: f64) -> String {
    let rounded = format!("{value:.6e}").parse().unwrap_or(value);
    match value.abs() {
        size if size.fract() == 0.0 && size < 1e15 => format!("{}", value + 0.0),
        size if (1e-4..1e7).contains(&size) || !size.is_finite() => format!("{rounded}"),
        _ => format!("{rounded:e}"),
    }
}
