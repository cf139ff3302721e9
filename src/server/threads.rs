//! Keeps computation off the threads that answer requests.

use crate::error::{Code, Error, Result};

/// For a thread that may compile a model. Threads that wait for each other also nest the jobs of the first lane.
pub const STACK_BYTES: usize = 32 << 20;

/// The runtime to serve and work on.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    runtime.map_err(|error| Error::new(Code::Io, format!("the runtime cannot be started: {error}")))
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Error::new(Code::Internal, format!("a fault in motes: {error}")))?
}
