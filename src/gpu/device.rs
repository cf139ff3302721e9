//! Finding and opening adapters, and making buffers on them.

use super::kernels::{Dialect, Width};
use super::profile::Profile;
use crate::error::{Error, Result};
use serde::Serialize;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;
use wgpu::Features;

/// The storage buffers of `shaders/bindings.wgsl`: four that are only read, and five that are written. One uniform buffer
/// follows them.
const STORAGE_BINDINGS: u32 = 9;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = Adapter)]
pub struct Description {
    pub name: String,
    pub api: String,
    pub driver: String,
    /// It runs on the CPU, so it is only good for tests.
    pub is_software: bool,
    pub has_f64: bool,
}

pub struct Adapter {
    adapter: wgpu::Adapter,
    pub description: Description,
}

/// How a filter is laid on the device. The results are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Each in one workgroup, which goes through many rows in one dispatch.
    Small,
    /// Each over many workgroups, with two or three dispatches for a row.
    Large,
    /// Like `Large`, with the model run by an interpreter in as many dispatches as it takes.
    Interpreted,
}

/// What the device can do at once. Tests lower these.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub binding_bytes: usize,
    pub workgroup_threads: usize,
    pub workgroup_bytes: usize,
    /// The turns of all loops together that a thread may take in one dispatch.
    pub turns: u64,
    /// The work (see `Staged::row_cost`) of one submission, which a watchdog must not take for a hang.
    pub work: f64,
    /// The most tiles of a filter that each workgroup of its scan reads itself.
    pub direct_scan_tiles: usize,
    /// A shape to take wherever it is possible.
    pub shape: Option<Shape>,
    /// A width to take in place of the one that suits the job.
    pub width: Option<Width>,
    pub dialect: Dialect,
}

/// A clone shares the device.
#[derive(Clone)]
pub struct Gpu {
    pub description: Description,
    pub limits: Limits,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) layout: wgpu::BindGroupLayout,
    pub(super) pipelines: Arc<Mutex<HashMap<String, wgpu::ComputePipeline>>>,
    /// Shared by this handle and its clones.
    pub(super) profile: Arc<Mutex<Profile>>,
    pub(super) records_timestamps: bool,
    /// The first error that no call caught. The device is of no use after it.
    pub(super) failure: Arc<Mutex<Option<String>>>,
}

const F64: Features = Features::SHADER_F64.union(Features::SHADER_INT64);
const USED: Features = F64
    .union(Features::IMMEDIATES)
    .union(Features::PASSTHROUGH_SHADERS)
    .union(Features::SUBGROUP)
    .union(Features::TIMESTAMP_QUERY);

fn dialect(info: &wgpu::AdapterInfo, features: Features) -> Dialect {
    if info.backend != wgpu::Backend::Vulkan {
        return Dialect::default();
    }
    let has_one_width = features.contains(Features::SUBGROUP) && info.subgroup_min_size == info.subgroup_max_size;
    let is_contraction_off = features.contains(Features::PASSTHROUGH_SHADERS);
    Dialect {
        is_contraction_off,
        // Vulkan allows an `fma` that rounds twice, as the software adapters' does, so the probe has to confirm this.
        has_fma: is_contraction_off && info.device_type != wgpu::DeviceType::Cpu,
        // A tile has 64 threads, and narrower subgroups than 8 would gain nothing.
        subgroup: Some(info.subgroup_min_size).filter(|width| has_one_width && (8..=64).contains(width)),
    }
}

/// The adapters that can run our kernels, the most promising first. `MOTES_ADAPTER` keeps those with that in their
/// name.
pub fn adapters() -> Vec<Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let mut found = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let wanted = std::env::var("MOTES_ADAPTER").unwrap_or_default().to_lowercase();
    found.retain(|adapter| {
        let limits = adapter.limits();
        let is_able = limits.max_storage_buffers_per_shader_stage >= STORAGE_BINDINGS
            && adapter.features().contains(Features::IMMEDIATES)
            && limits.max_compute_invocations_per_workgroup >= 256;
        is_able && adapter.get_info().name.to_lowercase().contains(&wanted)
    });
    found.sort_by_key(|adapter| match adapter.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::Cpu => 2,
        _ => 1,
    });
    let describe = |adapter: wgpu::Adapter| {
        let info = adapter.get_info();
        let description = Description {
            api: info.backend.to_string(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            is_software: info.device_type == wgpu::DeviceType::Cpu,
            has_f64: adapter.features().contains(F64),
            name: info.name,
        };
        Adapter { adapter, description }
    };
    found.into_iter().map(describe).collect()
}

impl Adapter {
    pub fn open(&self) -> Result<Gpu> {
        let (description, limits) = (self.description.clone(), self.adapter.limits());
        let (info, features) = (self.adapter.get_info(), self.adapter.features() & USED);
        let request = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(self.adapter.request_device(&request))
            .map_err(|error| Error::device(format!("{} cannot be opened: {error}", description.name)))?;
        let failure = Arc::<Mutex<Option<String>>>::default();
        let recorder = || {
            let failure = failure.clone();
            move |message: String| {
                failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(message);
            }
        };
        let (on_error, on_loss) = (recorder(), recorder());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| on_error(error.to_string())));
        device.set_device_lost_callback(move |_, message| on_loss(format!("the device was lost: {message}")));

        let entry = |binding: u32| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: match binding {
                    STORAGE_BINDINGS => wgpu::BufferBindingType::Uniform,
                    _ => wgpu::BufferBindingType::Storage { read_only: binding < 4 },
                },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = (0..=STORAGE_BINDINGS).map(entry).collect();
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let limits = Limits {
            binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 30) as usize,
            workgroup_threads: limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x)
                .min(512) as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
            turns: if description.is_software { 40_000 } else { 400_000 },
            work: match info.device_type {
                wgpu::DeviceType::DiscreteGpu => 1e11,
                wgpu::DeviceType::Cpu => 5e8,
                _ => 5e9,
            },
            direct_scan_tiles: 4096,
            shape: None,
            width: None,
            dialect: dialect(&info, features),
        };
        Ok(Gpu {
            description,
            limits,
            device,
            queue,
            layout,
            pipelines: Arc::default(),
            profile: Arc::default(),
            records_timestamps: false,
            failure,
        })
    }
}

impl Gpu {
    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::device(format!("{} failed: {cause}", self.description.name))
    }

    /// The error of a device that is of no more use.
    pub(super) fn give_up(&self, cause: &str) -> Error {
        self.error(self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| cause.to_owned()))
    }

    /// Fails for good once the device has.
    pub fn check(&self) -> Result<()> {
        self.failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .map_or(Ok(()), |cause| Err(self.error(cause)))
    }

    /// A zeroed buffer that kernels and copies may use.
    pub(super) fn storage(&self, words: usize, what: &str) -> Result<wgpu::Buffer> {
        use wgpu::BufferUsages as Usage;
        // A binding must hold at least one element of any of our arrays.
        self.buffer(words.max(16), Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST, what)
    }

    pub(super) fn buffer(&self, words: usize, usage: wgpu::BufferUsages, what: &str) -> Result<wgpu::Buffer> {
        let too_large = |room: &str| {
            Error::limit(format!("{what} take {} MB, more than {} {room}", (words * 4) >> 20, self.description.name))
        };
        if (words * 4) as u64 > self.device.limits().max_storage_buffer_binding_size {
            return Err(too_large("can bind at once"));
        }
        let start = Instant::now();
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: words as u64 * 4,
            usage,
            mapped_at_creation: false,
        });
        self.profile().allocation_seconds += start.elapsed().as_secs_f64();
        pollster::block_on(scope.pop()).map_or(Ok(buffer), |_| Err(too_large("has free")))
    }
}
