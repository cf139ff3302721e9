//! Jobs queue by their size, in lanes that run side by side, so that none waits behind one that is far longer.

use crate::job::{BackendChoice, Prepared, Task};

/// About the work (see `Staged::row_cost`) that one core does in a second.
const CORE_SECOND: f64 = 8e10;
/// More work than any machine does in a second.
const MACHINE_SECOND: f64 = 1e14;
/// Each part prepares the whole job again, and a GPU needs many filters at once.
const MOST_PARTS: usize = 64;

pub struct Lane {
    /// The name of its queue, which is stored.
    pub name: &'static str,
    most_work: f64,
    /// The jobs that a worker takes from it at once.
    pub width: usize,
}

/// The first is wide, because its jobs spend longer on the database than on the processor. They share one pool of
/// threads, so they must never wait for the lock on a GPU.
pub static LANES: [Lane; 4] = [
    Lane { name: "instant", most_work: 0.02 * CORE_SECOND, width: 32 },
    Lane { name: "short", most_work: 3.0 * CORE_SECOND, width: 1 },
    Lane { name: "medium", most_work: 200.0 * CORE_SECOND, width: 1 },
    Lane { name: "long", most_work: f64::INFINITY, width: 1 },
];

pub fn of(prepared: &Prepared) -> &'static Lane {
    // A fit may raise its particles and its moves as it goes, and a GPU takes seconds to open and compile for.
    let (first, margin) = match prepared.job.task {
        Task::Fit => (1, 8.0),
        _ => (usize::from(prepared.job.backend == Some(BackendChoice::Gpu)), 1.0),
    };
    let work = prepared.size().1 * margin;
    LANES[first..].iter().find(|lane| work <= lane.most_work).unwrap_or(&LANES[LANES.len() - 1])
}

pub fn is_instant(prepared: &Prepared) -> bool {
    of(prepared).name == LANES[0].name
}

/// How many pieces to cut a job into, for as many workers.
pub fn parts(prepared: &Prepared) -> usize {
    let worthwhile = (prepared.size().1 / (0.25 * CORE_SECOND)) as usize;
    prepared.separable_filters().map_or(1, |filters| worthwhile.min(filters).clamp(1, MOST_PARTS))
}

pub fn least_seconds(prepared: &Prepared) -> f64 {
    prepared.size().1 / MACHINE_SECOND
}
