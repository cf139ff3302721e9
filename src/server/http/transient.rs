//! `Prefer: transient`: a small job runs inside its request, since storing it would take longer than running it.

use super::api::Api;
use crate::bank::Cancel;
use crate::job::{Prepared, Watch};
use crate::server::lanes;
use crate::server::store::Record;
use crate::server::threads::blocking;
use axum::http::HeaderMap;
use std::sync::Arc;
use std::time::Duration;

pub const PREFERENCE: &str = "transient";
/// The job's size is only an estimate, and it holds a checker while it runs.
const MOST_TIME: Duration = Duration::from_secs(1);

pub fn is_preferred(headers: &HeaderMap) -> bool {
    let lists = headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|preference| preference.trim().eq_ignore_ascii_case(PREFERENCE))
}

/// None leaves the job to the queue. So does any failure, which a worker then reports or tries again as usual.
pub async fn run(api: &Arc<Api>, prepared: &Arc<Prepared>) -> Option<Record> {
    if api.settings.no_worker || prepared.job.checkpoint == Some(true) || !lanes::is_instant(prepared) {
        return None;
    }
    let cancel = Cancel::default();
    let running = blocking({
        let (api, prepared, cancel) = (api.clone(), prepared.clone(), cancel.clone());
        move || {
            let start = jiff::Timestamp::now();
            let finished =
                (api.settings.worker.runner)(&prepared, &api.devices, &Watch { cancel, ..Watch::default() })?;
            Ok(Record::unstored(prepared.job.task, start, &finished.outcome))
        }
    });
    let ended = tokio::time::timeout(MOST_TIME.min(api.settings.max_run_time), running).await;
    cancel.request();
    ended.ok()?.ok()
}
