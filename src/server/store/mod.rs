//! The jobs, in SQLite or PostgreSQL. The table `motes_jobs` holds their state, and apalis delivers them to workers.

mod changes;
mod connection;
mod database;
mod items;
mod jobs;
mod leases;
mod queue;
mod record;

pub use changes::Subscription;
pub use database::Store;
pub use items::Item;
pub use jobs::{Idempotency, NewJob};
pub use leases::{Ending, Lease};
pub use queue::Step;
pub use record::{Record, Status};
