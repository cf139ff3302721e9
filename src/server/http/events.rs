//! The progress of a job, as server-sent events.

use super::api::{Api, job_id};
use super::failure::{ErrorReply, Reply};
use crate::error::Code;
use crate::server::store::{Record, Subscription};
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::stream;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

const LOOK_TIME: Duration = Duration::from_millis(250);

struct Follower {
    api: Arc<Api>,
    end: Subscription,
    record: Record,
    /// The data of the last event.
    sent: String,
}

impl Follower {
    /// None after the job's end, or if it is deleted or the server stops.
    async fn next(&mut self) -> Option<Event> {
        loop {
            let (data, has_ended) = (serde_json::to_string(&self.record).ok()?, self.record.status.has_ended());
            if data != self.sent {
                self.sent = data;
                return Some(Event::default().event(if has_ended { "end" } else { "progress" }).data(&self.sent));
            } else if has_ended {
                return None;
            }
            self.api.stopping.run_until_cancelled(self.end.wait(LOOK_TIME)).await?;
            match self.api.record(&self.record.id).await {
                Ok(record) => self.record = record,
                Err(error) if error.code == Code::Unavailable => {}
                Err(_) => return None,
            }
        }
    }
}

/// Follow a job
///
/// The data of each event is the job as JSON, without its result: a `progress` event at once and at each change, and
/// one `end` event when it has ended.
#[utoipa::path(get, path = "/v1/jobs/{id}/events", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The events", content_type = "text/event-stream"),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn events(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply {
    let id = job_id(&id)?;
    let follower = Follower { end: api.store.subscribe(&id), record: api.record(&id).await?, api, sent: String::new() };
    let events = stream::unfold(follower, |mut follower| async move {
        Some((Ok::<_, Infallible>(follower.next().await?), follower))
    });
    // Or nginx holds the events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}
