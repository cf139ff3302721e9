//! One way to send SQL to either database.

use crate::error::{Code, Error, Result};
use sqlx::FromRow;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgRow, Postgres};
use sqlx::sqlite::{Sqlite, SqliteRow};

pub enum Link {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

pub struct Connection {
    pub link: Link,
    /// The topics (see `Changes`) to wake if the transaction commits.
    pub announced: Vec<String>,
}

/// A statement, as each database spells it.
#[derive(Clone, Copy)]
pub struct Sql {
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

impl From<&'static str> for Sql {
    fn from(both: &'static str) -> Self {
        Self { sqlite: both, postgres: both }
    }
}

/// The value of a `$1`. PostgreSQL wants a type even for a null.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Int(i64),
    Text(&'a str),
    MaybeText(Option<&'a str>),
    Bytes(&'a [u8]),
}

pub trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}

impl<R: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for R {}

macro_rules! bind {
    ($query:expr, $args:expr) => {
        $args.iter().fold($query, |query, &arg| match arg {
            Arg::Int(value) => query.bind(value),
            Arg::Text(value) => query.bind(value),
            Arg::MaybeText(value) => query.bind(value),
            Arg::Bytes(value) => query.bind(value),
        })
    };
}

impl Connection {
    pub fn new(link: Link) -> Self {
        Self { link, announced: Vec::new() }
    }

    /// The number of rows that it changed.
    pub async fn execute(&mut self, sql: impl Into<Sql>, args: &[Arg<'_>]) -> Result<u64> {
        let sql = sql.into();
        Ok(match &mut self.link {
            Link::Sqlite(link) => bind!(sqlx::query(sql.sqlite), args).execute(&mut **link).await?.rows_affected(),
            Link::Postgres(link) => bind!(sqlx::query(sql.postgres), args).execute(&mut **link).await?.rows_affected(),
        })
    }

    pub async fn all<R: Row>(&mut self, sql: impl Into<Sql>, args: &[Arg<'_>]) -> Result<Vec<R>> {
        let sql = sql.into();
        Ok(match &mut self.link {
            Link::Sqlite(link) => bind!(sqlx::query_as(sql.sqlite), args).fetch_all(&mut **link).await?,
            Link::Postgres(link) => bind!(sqlx::query_as(sql.postgres), args).fetch_all(&mut **link).await?,
        })
    }

    /// For a statement that gives one row at most.
    pub async fn one<R: Row>(&mut self, sql: impl Into<Sql>, args: &[Arg<'_>]) -> Result<Option<R>> {
        Ok(self.all(sql, args).await?.pop())
    }

    pub fn announce(&mut self, topic: &str) {
        if !self.announced.iter().any(|announced| announced == topic) {
            self.announced.push(topic.to_owned());
        }
    }
}

pub fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Unavailable, format!("the job database is unavailable: {cause}"))
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => unavailable("no connection to it could be made in time"),
            sqlx::Error::Database(error) => unavailable(error.message()),
            error => unavailable(error),
        }
    }
}
