//! A bank's buffers on the device, and the calls of kernels on them.

use super::device::Gpu;
use super::kernels::Kernel;
use super::layout::{Args, Paging, Tally, Tile, member_words};
use super::recorder::{Dispatch, Recorder};
use crate::bank::{Setup, TILE};
use crate::error::{Error, Result};
use crate::math::Precision;
use crate::math::lanes::RECIPROCALS;
use std::collections::HashMap;

pub struct Page {
    pub particles: wgpu::Buffer,
    spare: wgpu::Buffer,
}

/// One call of a kernel.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub kernel: Kernel,
    pub args: Args,
    /// The pages to bind as `particles` and as `spare`.
    pub pages: [usize; 2],
    /// The last binding, which each kernel has its own use for.
    pub scratch: Option<&'a wgpu::Buffer>,
    pub note: &'a [u32],
    pub groups: usize,
    pub layers: usize,
    pub work: f64,
}

impl Call<'_> {
    /// With a workgroup for each tile or filter that `args` covers.
    pub fn new(kernel: Kernel, args: Args, page: usize, work: f64) -> Self {
        Self { kernel, args, pages: [page; 2], scratch: None, note: &[], groups: args.count as usize, layers: 1, work }
    }
}

pub struct Storage<'a> {
    pub gpu: &'a Gpu,
    pub setup: Setup,
    pub paging: Paging,
    pub recorder: Recorder<'a>,
    pub pages: Vec<Page>,
    pub members: wgpu::Buffer,
    pub tiles: wgpu::Buffer,
    pub tallies: wgpu::Buffer,
    tape: wgpu::Buffer,
    tables: wgpu::Buffer,
    reciprocals: wgpu::Buffer,
    unused: wgpu::Buffer,
    pipelines: HashMap<Kernel, wgpu::ComputePipeline>,
    bindings: HashMap<([usize; 2], wgpu::Buffer), wgpu::BindGroup>,
}

pub const TALLY_WORDS: usize = size_of::<Tally>() / 4;
pub const TILE_RECORD_WORDS: usize = size_of::<Tile>() / 4;

fn create_reciprocals(gpu: &Gpu, precision: Precision) -> Result<wgpu::Buffer> {
    let words: Vec<u32> = RECIPROCALS.iter().flat_map(|&value| precision.encode(value)).collect();
    let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
    let buffer = gpu.buffer(words.len(), usage, "the reciprocals")?;
    gpu.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(&words));
    Ok(buffer)
}

impl<'a> Storage<'a> {
    pub fn new(gpu: &'a Gpu, setup: Setup, tables: &[u32], longest_note: usize) -> Result<Self> {
        let (plan, tape) = (&setup.staged.plan, &setup.staged.tape.words);
        let paging = Paging::new(&setup, gpu.limits.binding_bytes)
            .ok_or_else(|| Error::limit(format!("the model has too many states for {}", gpu.description.name)))?;
        let page = |(_, tiles): (usize, std::ops::Range<usize>)| {
            let words = [paging.tile_words, (plan.carried_planes + 1) * TILE].map(|words| tiles.len() * words);
            Ok(Page {
                particles: gpu.storage(words[0], "the particles")?,
                spare: gpu.storage(words[1], "the particles")?,
            })
        };
        let filled = |words: &[u32], what: &str| {
            gpu.storage(words.len() + 1, what)
                .inspect(|buffer| gpu.queue.write_buffer(buffer, 0, bytemuck::cast_slice(words)))
        };
        Ok(Self {
            gpu,
            paging,
            recorder: Recorder::new(gpu, setup.cancel.clone(), longest_note)?,
            pages: paging.split(0..paging.all_tiles).map(page).collect::<Result<_>>()?,
            members: gpu.storage(setup.filters * member_words(plan) + 1, "the parameters")?,
            tiles: gpu.storage(paging.all_tiles * TILE_RECORD_WORDS, "the tiles' sums")?,
            tallies: gpu.storage(setup.filters * TALLY_WORDS, "the filters' sums")?,
            tape: filled(tape, "the values that depend on time")?,
            tables: filled(tables, "the tables")?,
            reciprocals: create_reciprocals(gpu, plan.precision)?,
            unused: gpu.storage(0, "no words")?,
            pipelines: HashMap::new(),
            bindings: HashMap::new(),
            setup,
        })
    }

    pub fn call(&mut self, call: Call) -> Result<()> {
        let Call { kernel, pages, groups, layers, work, .. } = call;
        if !self.pipelines.contains_key(&kernel) {
            self.pipelines.insert(kernel, self.gpu.pipeline(kernel, &self.setup.staged.plan)?);
        }
        let scratch = call.scratch.unwrap_or(&self.unused);
        let bindings = self.bindings.entry((pages, scratch.clone())).or_insert_with(|| {
            let (notes, particles, spare) =
                (&self.recorder.notes, &self.pages[pages[0]].particles, &self.pages[pages[1]].spare);
            let buffers = [
                notes,
                &self.members,
                &self.tape,
                &self.tables,
                particles,
                spare,
                &self.tiles,
                &self.tallies,
                scratch,
                &self.reciprocals,
            ];
            let entry = |(binding, buffer): (u32, _)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::Buffer::as_entire_binding(buffer),
            };
            let entries: Vec<_> = (0..).zip(buffers).map(entry).collect();
            self.gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &self.gpu.layout,
                entries: &entries,
            })
        });
        let [page_first, spare_first] = pages.map(|page| (page * self.paging.page_tiles) as u32);
        let args = Args { page_first, spare_first, page_tiles: self.paging.page_tiles as u32, ..call.args };
        self.recorder.dispatch(
            Dispatch {
                kernel,
                pipeline: self.pipelines[&kernel].clone(),
                bindings: bindings.clone(),
                args,
                groups,
                layers,
                work,
            },
            call.note,
        )
    }
}
