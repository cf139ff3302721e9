//! Gathers dispatches into submissions that are short enough for a watchdog, and moves words to and from the device.

use super::device::Gpu;
use super::kernels::Kernel;
use super::layout::{Args, pieces};
use super::profile::Timestamps;
use crate::bank::Cancel;
use crate::error::Result;
use std::ops::Range;
use std::time::Instant;

/// The room for notes, besides the longest.
const NOTE_WORDS: usize = 1 << 14;
/// The dispatches of a submission to an idle device, which should start soon, and the most that they double to.
const FIRST_BATCH: usize = 8;
const LAST_BATCH: usize = 512;
const MAX_GROUPS: u32 = 65_535;
/// The most words of one transfer.
const TRANSFER_WORDS: usize = 1 << 23;

pub struct Dispatch {
    pub kernel: Kernel,
    pub pipeline: wgpu::ComputePipeline,
    pub bindings: wgpu::BindGroup,
    pub args: Args,
    /// Workgroups, and layers of them.
    pub groups: usize,
    pub layers: usize,
    pub work: f64,
}

impl Dispatch {
    fn encode(&self, pass: &mut wgpu::ComputePass) {
        let line_count = (self.groups as u32).div_ceil(MAX_GROUPS);
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.set_immediates(0, bytemuck::bytes_of(&self.args));
        pass.dispatch_workgroups((self.groups as u32).div_ceil(line_count), line_count, self.layers as u32);
    }
}

pub struct Recorder<'a> {
    gpu: &'a Gpu,
    cancel: Cancel,
    /// The notes of the next submission, on the device and here.
    pub notes: wgpu::Buffer,
    words: Vec<u32>,
    /// The last note, which dispatches share for as long as it stays the same.
    note: Range<usize>,
    /// The next submission: the commands in the encoder, and then the dispatches.
    encoder: Option<wgpu::CommandEncoder>,
    dispatches: Vec<Dispatch>,
    /// Of the next submission, including the dispatches that are already encoded.
    dispatch_count: usize,
    work: f64,
    batch: usize,
    running: Option<wgpu::SubmissionIndex>,
    /// Where the last words were read from.
    staging: Option<wgpu::Buffer>,
    timestamps: Option<Timestamps>,
}

impl<'a> Recorder<'a> {
    pub fn new(gpu: &'a Gpu, cancel: Cancel, longest_note: usize) -> Result<Self> {
        Ok(Self {
            gpu,
            cancel,
            notes: gpu.storage(NOTE_WORDS + longest_note, "the arguments")?,
            words: Vec::new(),
            note: 0..0,
            encoder: None,
            dispatches: Vec::new(),
            dispatch_count: 0,
            work: 0.0,
            batch: FIRST_BATCH,
            running: None,
            staging: None,
            timestamps: gpu.records_timestamps.then(|| Timestamps::new(gpu, LAST_BATCH)).transpose()?,
        })
    }

    pub fn dispatch(&mut self, mut dispatch: Dispatch, note: &[u32]) -> Result<()> {
        let needed = if self.words[self.note.clone()] == *note { 0 } else { note.len() };
        if self.work + dispatch.work > self.gpu.limits.work
            || (self.words.len() + needed) as u64 * 4 > self.notes.size()
            || self.dispatch_count >= self.batch
        {
            self.submit()?;
            self.batch = LAST_BATCH.min(2 * self.batch);
        }
        if self.words[self.note.clone()] != *note {
            self.note = self.words.len()..self.words.len() + note.len();
            self.words.extend(note);
        }
        dispatch.args.note = self.note.start as u32;
        self.work += dispatch.work;
        self.dispatch_count += 1;
        self.gpu.profile().dispatch_count += 1;
        self.dispatches.push(dispatch);
        Ok(())
    }

    /// For commands that come after all dispatches so far.
    pub fn commands(&mut self) -> &mut wgpu::CommandEncoder {
        let encoder = self.encoder.get_or_insert_with(|| self.gpu.device.create_command_encoder(&Default::default()));
        if let Some(timestamps) = &mut self.timestamps {
            for dispatch in self.dispatches.drain(..) {
                let timestamp_writes = Some(timestamps.allocate_queries(dispatch.kernel));
                let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
                dispatch.encode(&mut encoder.begin_compute_pass(&descriptor));
            }
        } else if !self.dispatches.is_empty() {
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
            for dispatch in self.dispatches.drain(..) {
                dispatch.encode(&mut pass);
            }
        }
        encoder
    }

    /// Waits for the submission before this one, so that the device stays busy and a cancellation is soon seen.
    fn submit(&mut self) -> Result<()> {
        self.cancel.check()?;
        self.gpu.check()?;
        let start = Instant::now();
        if !self.dispatches.is_empty() {
            self.commands();
        }
        let Some(mut encoder) = self.encoder.take() else { return Ok(()) };
        if !self.words.is_empty() {
            self.gpu.queue.write_buffer(&self.notes, 0, bytemuck::cast_slice(&self.words));
        }
        let timestamps = self.timestamps.take_if(|_| self.dispatch_count > 0);
        let resolved = timestamps.as_ref().map(|timestamps| timestamps.resolve(&mut encoder));
        self.words.clear();
        self.note = 0..0;
        self.work = 0.0;
        self.dispatch_count = 0;
        let earlier = std::mem::replace(&mut self.running, self.gpu.queue.submit([encoder.finish()]));
        self.gpu.profile().submission_count += 1;
        self.gpu.profile().submission_seconds += start.elapsed().as_secs_f64();
        self.wait(earlier)?;
        if let Some((mut timestamps, (buffer, word_count))) = timestamps.zip(resolved) {
            timestamps.record(self.gpu, &self.read(&buffer, 0..word_count)?);
            self.timestamps = Some(timestamps);
        }
        Ok(())
    }

    fn wait(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        if submission.is_some() {
            let start = Instant::now();
            let poll = wgpu::PollType::Wait { submission_index: submission, timeout: None };
            // wgpu tells of a device that is lost during the wait by a panic.
            let polled = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.gpu.device.poll(poll)));
            self.gpu.profile().wait_seconds += start.elapsed().as_secs_f64();
            polled.map_err(|_| self.gpu.give_up("the device was lost"))?.map_err(|error| self.gpu.error(error))?;
        }
        self.gpu.check()
    }

    pub fn write(&mut self, buffer: &wgpu::Buffer, at: usize, words: &[u32]) -> Result<()> {
        self.submit()?;
        self.gpu.queue.write_buffer(buffer, at as u64 * 4, bytemuck::cast_slice(words));
        Ok(())
    }

    pub fn clear(&mut self, buffer: &wgpu::Buffer, words: Range<usize>) {
        self.commands().clear_buffer(buffer, words.start as u64 * 4, Some(words.len() as u64 * 4));
    }

    /// Waits for all work so far.
    pub fn read(&mut self, buffer: &wgpu::Buffer, words: Range<usize>) -> Result<Vec<u32>> {
        if self.timestamps.is_some() && self.dispatch_count > 0 {
            // The timestamps are read back first, in a submission of their own.
            self.submit()?;
        }
        let mut read = Vec::with_capacity(words.len());
        for piece in pieces(words, TRANSFER_WORDS) {
            let (bytes, usage) = (piece.len() as u64 * 4, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
            let kept = self.staging.take().filter(|staging| staging.size() >= bytes);
            let staging = kept.map_or_else(|| self.gpu.buffer(piece.len(), usage, "the results"), Ok)?;
            self.commands().copy_buffer_to_buffer(buffer, piece.start as u64 * 4, &staging, 0, bytes);
            self.submit()?;
            // Another thread's poll may be the one that runs the callback.
            let (sender, receiver) = std::sync::mpsc::channel();
            staging.map_async(wgpu::MapMode::Read, ..bytes, move |mapped| drop(sender.send(mapped)));
            self.wait(self.running.clone())?;
            self.running = None;
            receiver.recv().map_err(|error| self.gpu.error(error))?.map_err(|error| self.gpu.error(error))?;
            read.extend(bytemuck::cast_slice(
                &staging.get_mapped_range(..bytes).map_err(|error| self.gpu.error(error))?,
            ));
            staging.unmap();
            (self.staging, self.batch) = (Some(staging), FIRST_BATCH);
            self.gpu.profile().read_back_count += 1;
        }
        Ok(read)
    }
}
