//! Opens either database, and runs transactions on it that are on the disk when they return.

use super::changes::{Changes, Subscription};
use super::connection::{Arg, Connection, Link, Sql, unavailable};
use crate::error::{Code, Error, Result};
use futures_util::future::BoxFuture;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPool, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection as _};
use std::any::Any;
use std::fs::{DirBuilder, File, TryLockError};
use std::path::Path;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

/// The most writes that share one commit.
const GROUP: usize = 64;
const CHANNEL: &str = "motes";

type Answer = Result<Box<dyn Any + Send>>;
type Change = Box<dyn for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Answer> + Send>;

#[derive(Clone)]
enum Pool {
    /// SQLite has one writer at a time, so one task makes all changes, and commits those that wait together.
    Sqlite {
        readers: SqlitePool,
        writer: mpsc::UnboundedSender<(Change, oneshot::Sender<Answer>)>,
    },
    Postgres(PgPool),
}

#[derive(Clone)]
pub struct Store {
    pool: Pool,
    changes: Changes,
}

/// Apart from those of apalis, which has the usual table.
fn own(mut migrations: Migrator) -> Migrator {
    migrations.dangerous_set_table_name("motes_migrations");
    migrations
}

fn unmigrated(error: MigrateError) -> Error {
    match error {
        MigrateError::VersionMissing(_) => unavailable("a later release of motes has written it"),
        error => unavailable(error),
    }
}

/// Makes the folder, and keeps other processes out of it for as long as the file is open.
fn lock(directory: &Path) -> Result<File> {
    let refused = |cause: &dyn std::fmt::Display| {
        Error::new(Code::Io, format!("the data folder `{}` cannot be used: {cause}", directory.display()))
    };
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let made = builder.recursive(true).create(directory);
    let file = made.and_then(|()| File::create(directory.join("lock"))).map_err(|error| refused(&error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(refused(&"another `motes serve` has it")),
        Err(TryLockError::Error(error)) => Err(refused(&error)),
    }
}

impl Store {
    pub async fn sqlite(directory: &Path) -> Result<Self> {
        let lock = lock(directory)?;
        // Not apalis's `setup`, which turns syncing off.
        let options = SqliteConnectOptions::new()
            .filename(directory.join("jobs.sqlite"))
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "on")
            .pragma("temp_store", "memory")
            .pragma("journal_size_limit", "67108864")
            .disable_statement_logging();
        let readers =
            SqlitePoolOptions::new().max_connections(5).test_before_acquire(false).connect_with(options).await?;
        apalis_sqlite::SqliteStorage::migrations().run(&readers).await.map_err(unmigrated)?;
        own(sqlx::migrate!("migrations/sqlite")).run(&readers).await.map_err(unmigrated)?;

        let (changes, (writer, waiting)) = (Changes::default(), mpsc::unbounded_channel());
        let connection = Connection::new(Link::Sqlite(readers.acquire().await?));
        tokio::spawn(write_in_groups(connection, waiting, changes.clone(), lock));
        tracing::info!(directory = %directory.display(), "opened the jobs in SQLite");
        Ok(Self { pool: Pool::Sqlite { readers, writer }, changes })
    }

    pub async fn postgres(url: &str) -> Result<Self> {
        // The URL may hold a password, so no message repeats it.
        let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
        let options = url.parse::<PgConnectOptions>().ok().filter(|_| is_postgres).ok_or_else(|| {
            Error::new(Code::InvalidRequest, "`--database` must be like postgres://user:password@host:5432/name")
        })?;
        // A process that freezes inside a transaction must not keep its jobs locked from the others.
        let options = options
            .options([("synchronous_commit", "on"), ("idle_in_transaction_session_timeout", "10s")])
            .disable_statement_logging();
        // A pool would try again until its time is up, and then not say what was wrong.
        let mut first = options.connect().await?;
        apalis_postgres::PostgresStorage::migrations().run(&mut first).await.map_err(unmigrated)?;
        own(sqlx::migrate!("migrations/postgres")).run(&mut first).await.map_err(unmigrated)?;
        first.close().await?;

        tracing::info!(host = options.get_host(), database = options.get_database(), "opened the jobs in PostgreSQL");
        let pool = PgPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(3));
        let (pool, changes) = (pool.connect_lazy_with(options), Changes::default());
        tokio::spawn(relay_notifications(pool.clone(), changes.clone()));
        Ok(Self { pool: Pool::Postgres(pool), changes })
    }

    /// Whether other processes may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.pool, Pool::Postgres(_))
    }

    pub fn subscribe(&self, topic: &str) -> Subscription {
        self.changes.subscribe(topic)
    }

    pub async fn ping(&self) -> Result<()> {
        self.reader().await?.execute("SELECT 1", &[]).await.map(drop)
    }

    pub(super) async fn reader(&self) -> Result<Connection> {
        Ok(Connection::new(match &self.pool {
            Pool::Sqlite { readers, .. } => Link::Sqlite(readers.acquire().await?),
            Pool::Postgres(pool) => Link::Postgres(pool.acquire().await?),
        }))
    }

    /// Makes all of a change or none, even if the caller stops waiting. An `Err` from it also undoes the changes that
    /// share its commit, so it is only for a failure of the database.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        change: impl for<'c> FnOnce(&'c mut Connection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    ) -> Result<T> {
        let change: Change = Box::new(|db| Box::pin(async { Ok(Box::new(change(db).await?) as Box<dyn Any + Send>) }));
        let (reply, answer) = oneshot::channel();
        match &self.pool {
            Pool::Sqlite { writer, .. } => drop(writer.send((change, reply))),
            Pool::Postgres(_) => {
                let mut connection = self.reader().await?;
                tokio::spawn(async move { transact(&mut connection, vec![(change, reply)]).await });
            }
        }
        let answer = answer.await.map_err(|_| unavailable("its writer has stopped"))??;
        Ok(*answer.downcast().expect("the answer is that of the change"))
    }
}

async fn transact(db: &mut Connection, group: Vec<(Change, oneshot::Sender<Answer>)>) {
    let (changes, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
    match commit(db, changes).await {
        Ok(answers) => replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(Ok(answer)))),
        Err(error) => {
            // It fails if the database has rolled back by itself, or is gone.
            let _ = db.execute("ROLLBACK", &[]).await;
            db.announced.clear();
            metrics::counter!("motes_database_errors_total").increment(1);
            replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
        }
    }
}

async fn commit(db: &mut Connection, changes: Vec<Change>) -> Result<Vec<Box<dyn Any + Send>>> {
    db.execute(Sql { sqlite: "BEGIN IMMEDIATE", postgres: "BEGIN ISOLATION LEVEL READ COMMITTED" }, &[]).await?;
    let mut answers = Vec::new();
    for change in changes {
        answers.push(change(db).await?);
    }
    if let Link::Postgres(_) = db.link {
        for topic in std::mem::take(&mut db.announced) {
            db.execute("SELECT pg_notify($1, $2)", &[Arg::Text(CHANNEL), Arg::Text(&topic)]).await?;
        }
    }
    db.execute("COMMIT", &[]).await?;
    Ok(answers)
}

async fn write_in_groups(
    mut db: Connection,
    mut waiting: mpsc::UnboundedReceiver<(Change, oneshot::Sender<Answer>)>,
    changes: Changes,
    _lock: File,
) {
    let mut group = Vec::new();
    while waiting.recv_many(&mut group, GROUP).await > 0 {
        transact(&mut db, std::mem::take(&mut group)).await;
        db.announced.drain(..).for_each(|topic| changes.wake(&topic));
    }
}

async fn relay_notifications(pool: PgPool, changes: Changes) {
    loop {
        if let Ok(mut listener) = PgListener::connect_with(&pool).await
            && listener.listen(CHANNEL).await.is_ok()
        {
            while let Ok(notification) = listener.recv().await {
                changes.wake(notification.payload());
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
