//! Where a job's time on a GPU goes: counts and host times always, and each kernel's time on request.

use super::device::Gpu;
use super::kernels::Kernel;
use crate::error::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::{MutexGuard, PoisonError};

/// What one handle of a device has done. All times are in seconds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Profile {
    pub dispatch_count: u64,
    pub submission_count: u64,
    pub read_back_count: u64,
    /// The host's time in generating and compiling kernels.
    pub compile_seconds: f64,
    /// The host's time in creating buffers.
    pub allocation_seconds: f64,
    /// The host's time in encoding and submitting commands.
    pub submission_seconds: f64,
    /// The time for which the host was blocked on the device.
    pub wait_seconds: f64,
    /// By [`Kernel::name`]. Empty unless the handle comes from [`Gpu::with_timestamps`].
    pub kernels: BTreeMap<&'static str, KernelTime>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct KernelTime {
    pub dispatch_count: u64,
    pub seconds: f64,
}

impl Gpu {
    /// The same device, with an empty [`Profile`] of its own.
    pub fn handle(&self) -> Self {
        Self { profile: Default::default(), ..self.clone() }
    }

    /// A [`Gpu::handle`] that times every dispatch. It waits for each submission, so the job as a whole is slower.
    pub fn with_timestamps(&self) -> Result<Self> {
        if !self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(self.error("it has no timestamp queries, which a profile needs"));
        }
        Ok(Self { records_timestamps: true, ..self.handle() })
    }

    pub fn profile(&self) -> MutexGuard<'_, Profile> {
        self.profile.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The timestamp queries of one submission: one before and one after each dispatch.
pub(super) struct Timestamps {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    kernels: Vec<Kernel>,
}

impl Timestamps {
    pub fn new(gpu: &Gpu, max_dispatch_count: usize) -> Result<Self> {
        let count = 2 * max_dispatch_count as u32;
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        Ok(Self {
            queries: gpu.device.create_query_set(&descriptor),
            resolved: gpu.buffer(2 * count as usize, usage, "the timestamps")?,
            kernels: Vec::new(),
        })
    }

    /// The queries for the compute pass of the next dispatch.
    pub fn allocate_queries(&mut self, kernel: Kernel) -> wgpu::ComputePassTimestampWrites<'_> {
        let first_index = 2 * self.kernels.len() as u32;
        self.kernels.push(kernel);
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(first_index),
            end_of_pass_write_index: Some(first_index + 1),
        }
    }

    /// Ends a submission. Returns the buffer that will hold the timestamps, and their count in words.
    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder) -> (wgpu::Buffer, usize) {
        let query_count = 2 * self.kernels.len();
        encoder.resolve_query_set(&self.queries, 0..query_count as u32, &self.resolved, 0);
        (self.resolved.clone(), 2 * query_count)
    }

    /// Adds the resolved timestamps in `words` to the profile of `gpu`.
    pub fn record(&mut self, gpu: &Gpu, words: &[u32]) {
        let tick_seconds = f64::from(gpu.queue.get_timestamp_period()) * 1e-9;
        let ticks: Vec<u64> = bytemuck::pod_collect_to_vec(words);
        let mut profile = gpu.profile();
        for (kernel, &[start, end]) in self.kernels.drain(..).zip(ticks.as_chunks().0) {
            let time = profile.kernels.entry(kernel.name()).or_default();
            time.dispatch_count += 1;
            time.seconds += end.saturating_sub(start) as f64 * tick_seconds;
        }
    }
}
