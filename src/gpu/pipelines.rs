//! Compiles kernels, and keeps them by their source.

use super::device::Gpu;
use super::kernels::{Dialect, Kernel};
use super::layout::Args;
use super::spirv::without_contraction;
use crate::error::Result;
use crate::ir::Plan;
use std::sync::PoisonError;

/// Past this many, the pipelines of earlier models are dropped.
const MAX_PIPELINES: usize = 256;

impl Gpu {
    pub fn compile_seconds(&self) -> f64 {
        self.profile().compile_seconds
    }

    pub(super) fn pipeline(&self, kernel: Kernel, plan: &Plan) -> Result<wgpu::ComputePipeline> {
        let start = std::time::Instant::now();
        let source = kernel.source(plan, self.limits.dialect);
        let pipelines = || self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = pipelines().get(&source) {
            return Ok(pipeline.clone());
        }
        let rejected = |cause| self.error(format_args!("the kernel {kernel:?} does not compile: {cause}"));
        let Dialect { is_contraction_off, subgroup, .. } = self.limits.dialect;
        let spirv = is_contraction_off.then(|| without_contraction(&source, subgroup.is_some()));
        let spirv = spirv.transpose().map_err(rejected)?;
        let scopes = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal]
            .map(|filter| self.device.push_error_scope(filter));
        let module = self.module(&source, spirv);
        let layout = wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&self.layout)],
            immediate_size: size_of::<Args>() as u32,
        };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&layout)),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        if let Some(error) = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).last() {
            let messages = pollster::block_on(module.get_compilation_info()).messages;
            let cause = messages.into_iter().next().map_or_else(|| error.to_string(), |first| first.message);
            return Err(rejected(cause));
        }
        self.profile().compile_seconds += start.elapsed().as_secs_f64();
        let mut pipelines = pipelines();
        if pipelines.len() >= MAX_PIPELINES {
            pipelines.clear();
        }
        pipelines.insert(source, pipeline.clone());
        Ok(pipeline)
    }

    fn module(&self, source: &str, spirv: Option<Vec<u32>>) -> wgpu::ShaderModule {
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        let wgsl = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let passed = |words: Vec<u32>| wgpu::ShaderModuleDescriptorPassthrough {
            entry_points: vec![wgpu::PassthroughShaderEntryPoint { name: "main".into(), workgroup_size: (0, 0, 0) }]
                .into(),
            spirv: Some(words.into()),
            ..Default::default()
        };
        // SAFETY: without loop bounding, every loop must end. Each loop of our kernels counts to a bound that is fixed
        // before it starts, or halves a range; a model cannot write any other kind. naga has validated the SPIR-V's
        // source, and its bindings are those of `self.layout`.
        unsafe {
            match spirv {
                Some(words) => self.device.create_shader_module_passthrough(passed(words)),
                None => self.device.create_shader_module_trusted(wgsl, checks),
            }
        }
    }
}
