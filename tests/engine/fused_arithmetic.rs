//! The division and square root of `shaders/arithmetic.wgsl` that use `fma`, against the processor's.
//!
//! No software adapter has a fused `fma` or an inexact estimate, so this test emulates the one in f64 and injects the
//! other. `motes verify` tests the same code on hardware.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wgpu::util::DeviceExt;

const WORKGROUP_SIZE: usize = 64;
const HARNESS: &str = "
    const IS_CONTRACTION_OFF = true;
    const HAS_FMA = true;
    struct Args { zero: u32, other_zero: u32 }
    const args = Args(0u, 0u);
    struct Case { a: f32, b: f32, estimate_error: u32 }
    @group(0) @binding(0) var<storage, read_write> cases: array<Case>;
    var<private> estimate_error: u32;
    var<private> unknown_zero: u64;

    fn hide(x: f64) -> f64 { return bitcast<f64>(bitcast<u64>(x) ^ unknown_zero); }
    // The product is exact. The sum is rounded to odd, so that rounding it again to f32 is correct.
    fn emulate_fma(a: f32, b: f32, c: f32) -> f32 {
        let product = hide(f64(a) * f64(b));
        let sum = hide(product + f64(c));
        let added = hide(sum - product);
        let error = hide(product - hide(sum - added)) + hide(f64(c) - added);
        let truncated = bitcast<u64>(sum) - u64((error < 0.0) != (sum < 0.0));
        return f32(select(bitcast<f64>(truncated | 1lu), sum, error == 0.0));
    }
    fn perturb(estimate: f32) -> f32 { return bitcast<f32>(bitcast<u32>(estimate) + estimate_error); }

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        let input = cases[id.x];
        unknown_zero = u64(id.y + arrayLength(&cases) % 64u);
        estimate_error = input.estimate_error;
        cases[id.x] = Case(divide(input.a, input.b), square_root(magnitude(input.a)), 0u);
    }";

/// The kernel replaces `a` by `a / b`, and `b` by the root of `|a|`.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Case {
    a: f32,
    b: f32,
    /// In units in the last place.
    estimate_error: i32,
}

fn build_source() -> String {
    let mut arithmetic = include_str!("../../shaders/arithmetic.wgsl").to_owned();
    let replacements =
        [("fma(", "emulate_fma("), ("1.0 / b", "perturb(1.0 / b)"), ("inverseSqrt(a)", "perturb(inverseSqrt(a))")];
    for (from, to) in replacements {
        assert!(arithmetic.contains(from), "arithmetic.wgsl has no `{from}`");
        arithmetic = arithmetic.replace(from, to);
    }
    ["enable wgpu_f64;", include_str!("../../shaders/f32.wgsl"), &arithmetic, HARNESS].concat()
}

fn run_kernel(cases: &[Case]) -> Vec<Case> {
    let features = wgpu::Features::SHADER_F64 | wgpu::Features::SHADER_INT64 | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let adapter = adapters.iter().find(|adapter| adapter.features().contains(features)).expect("an adapter with f64");
    let request = wgpu::DeviceDescriptor { required_features: features, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&request)).unwrap();

    let source = wgpu::ShaderSource::Wgsl(build_source().into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let buffer = device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
        label: None,
        contents: bytemuck::cast_slice(cases),
        usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::MAP_READ,
    });
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &bindings, &[]);
    pass.dispatch_workgroups((cases.len() / WORKGROUP_SIZE) as u32, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);
    buffer.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_collect_to_vec(&buffer.get_mapped_range(..).unwrap())
}

/// The 24-bit dividends whose quotient by an odd 24-bit `divisor` is nearest to a midpoint between two floats.
fn find_hardest_dividends(divisor: u64) -> Vec<u64> {
    // Each step of Newton's method doubles the correct bits of the inverse modulo 2^64.
    let mut inverse = divisor;
    for _ in 0..5 {
        inverse = inverse.wrapping_mul(2_u64.wrapping_sub(divisor.wrapping_mul(inverse)));
    }
    let mut dividends = Vec::new();
    for shift in [24, 25] {
        for residue in [inverse, inverse.wrapping_neg()] {
            let midpoint = (residue % (1 << shift)) | (1 << 24);
            dividends.push((divisor * midpoint + 1) >> shift);
        }
    }
    dividends.retain(|dividend| (1 << 23..1 << 24).contains(dividend));
    dividends
}

fn generate_operands() -> Vec<(f32, f32)> {
    let mut generator = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut operands = Vec::new();
    // The reciprocal's relative error is greatest for the largest mantissas.
    let mut divisors: Vec<u64> = ((1 << 24) - 2048..1 << 24).collect();
    divisors.extend((0..4000).map(|_| generator.random_range(1 << 23..1 << 24)));
    for divisor in divisors {
        operands.extend(find_hardest_dividends(divisor | 1).iter().map(|&a| (a as f32, (divisor | 1) as f32)));
    }
    // Roots come nearest to a midpoint beside the powers of four.
    for power_of_four in [1.0_f32, 4.0] {
        operands.extend((-64..64).map(|step| (f32::from_bits(power_of_four.to_bits().wrapping_add_signed(step)), 3.0)));
    }
    operands.extend([(0.0, 3.0), (-0.0, 3.0), (0.0, -3.0), (-0.0, -3.0)]);
    // These lie on both sides of the range of the fused algorithms, and no quotient leaves that of normal numbers.
    let mut draw_operand =
        || generator.random_range(-62.0..62.0_f32).exp2() * if generator.random() { 1.0 } else { -1.0 };
    operands.extend((0..20_000).map(|_| (draw_operand(), draw_operand())));
    operands
}

#[test]
fn fused_division_and_root_round_correctly_from_inexact_estimates() {
    let mut cases = Vec::new();
    for (a, b) in generate_operands() {
        cases.extend([-8, -2, -1, 0, 1, 2, 8].map(|estimate_error| Case { a, b, estimate_error }));
    }
    cases.resize(cases.len().next_multiple_of(WORKGROUP_SIZE), cases[0]);
    for (case, result) in cases.iter().zip(run_kernel(&cases)) {
        // A quotient of zero is positive on every back end.
        let expected = [case.a / case.b + 0.0, case.a.abs().sqrt()];
        assert_eq!([result.a, result.b].map(f32::to_bits), expected.map(f32::to_bits), "{case:?} gives {result:?}");
    }
}
