//! The choice of back end. A GPU is opened when a job first needs one, and again if it has been lost.

use super::prepare::Prepared;
use super::spec::{BackendChoice, Method, Resampling};
use crate::cpu::Cpu;
use crate::error::{Error, Result};
use crate::gpu::{self, Gpu};
use crate::math::Precision;
use crate::verify;
use serde::Serialize;
use std::sync::{Mutex, OnceLock, PoisonError};

/// With fewer particles side by side, a GPU waits on its own latency.
const GPU_PARTICLES: f64 = 65_536.0;
/// The work for each thread (see `Staged::row_cost`) that takes as long as opening a GPU and compiling for it.
const GPU_WORK: f64 = 5e10;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Inventory {
    pub cpu: String,
    pub adapters: Vec<gpu::Description>,
}

#[derive(Default)]
pub struct Devices {
    pub cpu: Cpu,
    adapters: OnceLock<Vec<gpu::Adapter>>,
    /// With its probes in f32 and in f64, once they have run.
    open: Mutex<Option<(Gpu, [Option<Probed>; 2])>>,
}

/// The adapter as a probe left it, and what that found.
pub type Probed = (Gpu, String);

pub const PASSED: &str = "passed";

impl Devices {
    pub fn adapters(&self) -> &[gpu::Adapter] {
        self.adapters.get_or_init(gpu::adapters)
    }

    pub fn inventory(&self) -> Inventory {
        Inventory {
            cpu: self.cpu.name(),
            adapters: self.adapters().iter().map(|adapter| adapter.description.clone()).collect(),
        }
    }

    /// The best adapter, and what its probe found.
    pub fn gpu(&self, precision: Precision) -> Result<Probed> {
        let none = || Error::device("no GPU adapter was found (`motes devices` lists them); use the `cpu` back end");
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let (gpu, probes) = match open.take().filter(|(gpu, _)| gpu.check().is_ok()) {
            Some(sound) => open.insert(sound),
            None => open.insert((self.adapters().first().ok_or_else(none)?.open()?, [None, None])),
        };
        let (gpu, probe) = match &mut probes[precision.words() - 1] {
            Some(probed) => probed,
            unknown => {
                let mut gpu = gpu.clone();
                let difference = verify::probe(&mut gpu, &self.cpu, precision)?;
                unknown.insert((gpu, difference.unwrap_or_else(|| PASSED.to_owned())))
            }
        };
        Ok((gpu.handle(), probe.clone()))
    }

    /// None is the CPU.
    pub(super) fn choose(&self, prepared: &Prepared) -> Result<Option<Probed>> {
        let (precision, (particles, work)) = (prepared.staged.plan.precision, prepared.size());
        match prepared.job.backend.unwrap_or(BackendChoice::Auto) {
            BackendChoice::Cpu => Ok(None),
            BackendChoice::Gpu => self.gpu(precision).map(Some),
            BackendChoice::Auto => {
                let is_on_host = prepared.job.resampling.is_some_and(|choice| choice != Resampling::Systematic);
                let gains = prepared.job.methods().all(Method::suits_a_gpu)
                    && !is_on_host
                    && particles >= GPU_PARTICLES
                    && work >= GPU_WORK
                    && work >= GPU_WORK * rayon::current_num_threads() as f64;
                let is_hardware = || self.adapters().first().is_some_and(|adapter| !adapter.description.is_software);
                Ok((gains && is_hardware())
                    .then(|| self.gpu(precision).ok())
                    .flatten()
                    .filter(|(_, probe)| probe == PASSED))
            }
        }
    }
}
