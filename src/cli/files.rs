//! Reading the files that a call names, and writing results without ever leaving half a file.

use motes::data::{Source, Wanted, decode, read_file};
use motes::error::{Code, Error, Result};
use serde_json::Value;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

/// `-` is standard input.
pub fn read(path: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == "-" { std::io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { std::fs::read(path) };
    read.map_err(|error| Error::new(Code::Io, format!("`{path}` cannot be read: {error}")))
}

pub fn read_text(path: &str) -> Result<String> {
    read(path).map(|bytes| decode(&bytes))
}

pub fn read_json(path: &str) -> Result<Value> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::job(format!("`{path}` is not valid JSON: {error}")))
}

pub fn is_json(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// A data file of any format, or the saved result of a fit, which gives its draws.
pub fn read_table(path: &str, wanted: &[Wanted]) -> Result<Source> {
    read_file(&read(path)?, wanted).map_err(|error| Error::new(error.code, format!("`{path}`: {error}")))
}

/// A file to write when the job has ended.
pub struct Destination {
    path: PathBuf,
    /// Where it is written first. A device or a pipe has none.
    draft: Option<PathBuf>,
}

impl Destination {
    /// Finds out now, and not after hours of work, that it cannot be written or would replace one of `sources`.
    pub fn new(given: &str, sources: &[&String]) -> Result<Self> {
        let path = std::fs::canonicalize(given).unwrap_or_else(|_| given.into());
        if path.is_file()
            && sources.iter().any(|source| std::fs::canonicalize(source).is_ok_and(|source| source == path))
        {
            return Err(Error::new(Code::Io, format!("`{given}` is an input of this job, and would be overwritten")));
        }
        let is_special = path.exists() && !path.is_file() && !path.is_dir();
        let draft = (!is_special).then(|| path.with_added_extension(format!("{}.tmp", std::process::id())));
        let destination = Self { path, draft };
        let tried = match &destination.draft {
            _ if destination.path.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
            Some(draft) => std::fs::File::create_new(draft).and_then(|_| std::fs::remove_file(draft)),
            None => Ok(()),
        };
        tried.map_err(|error| destination.error(&error))?;
        Ok(destination)
    }

    fn error(&self, error: &std::io::Error) -> Error {
        Error::new(Code::Io, format!("`{}` cannot be written: {error}", self.path.display()))
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let Some(draft) = &self.draft else {
            return std::fs::write(&self.path, bytes).map_err(|error| self.error(&error));
        };
        let written =
            std::fs::File::create(draft).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        written.and_then(|()| std::fs::rename(draft, &self.path)).map_err(|error| {
            let _ = std::fs::remove_file(draft);
            self.error(&error)
        })
    }
}
