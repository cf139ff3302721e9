//! The bank on any GPU, through wgpu. The kernels are in `shaders/`; the maths and the model in them are generated.

mod advance;
mod bytecode;
mod device;
mod filters;
mod kernels;
mod layout;
mod library;
mod pipelines;
mod profile;
mod recorder;
mod row;
mod scan;
mod shape;
mod spirv;
mod storage;
mod summarise;
mod writer;

pub use device::{Adapter, Description, Gpu, Limits, Shape, adapters};
pub use kernels::{Dialect, Kernel, Width};
pub use profile::{KernelTime, Profile};
pub use spirv::without_contraction;

use crate::bank::{Backend, Bank, Setup};
use crate::error::Result;
use filters::Filters;

impl Backend for Gpu {
    fn open(&self, setup: Setup) -> Result<Box<dyn Bank + '_>> {
        Ok(Box::new(Filters::new(self, setup)?))
    }

    fn comfortable_bytes(&self) -> usize {
        if self.description.is_software { 1 << 25 } else { 1 << 29 }
    }

    fn stride(&self) -> f64 {
        self.limits.work
    }
}
