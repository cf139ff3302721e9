//! One job gives one result: on any back end, thread count, SIMD level, kernel shape and chunking.

use crate::common::*;
use motes::bank::reference::Reference;
use motes::bank::{Backend, Bank, Member, Setup};
use motes::cpu::Cpu;
use motes::error::{Code, Result};
use motes::gpu::{Dialect, Gpu, Shape, Width};
use motes::job::{Devices, Watch};
use motes::math::Precision;
use motes::verify::{probe, trials};
use serde_json::{Value, json};

pub fn shaped(gpu: &Gpu, shape: Shape) -> Gpu {
    let mut shaped = gpu.clone();
    shaped.limits.shape = Some(shape);
    shaped.limits.width = Some(Width::Four);
    shaped
}

/// The best adapter with f64 and subgroups, as lavapipe has.
fn full_adapter() -> Gpu {
    let is_full = |gpu: &&Gpu| gpu.description.has_f64 && gpu.limits.dialect.subgroup.is_some();
    GPUS.iter().find(is_full).expect("an adapter should have f64 and subgroups").clone()
}

fn outbreak(more: Value) -> Value {
    with(
        &json!({"task": "filter", "model": OUTBREAK, "data": CASES, "params": {"beta": 2, "gamma": 0.5, "rho": 0.95}}),
        more,
    )
}

#[track_caller]
fn assert_same(backend: &dyn Backend, job: &Value, expected: &Value, what: &str) {
    let found = try_on(backend, job).unwrap_or_else(|error| panic!("{what}: {error}"));
    assert!(found == *expected, "{what} differs on {job}");
}

#[test]
fn every_simd_level_and_adapter_passes_verification() {
    for precision in [Precision::F32, Precision::F64] {
        for trial in trials(precision) {
            for cpu in Cpu::levels() {
                assert_eq!(trial.run(&cpu, &Reference).unwrap(), None, "{}", cpu.name());
            }
            for gpu in GPUS.iter().filter(|gpu| gpu.description.has_f64 || precision == Precision::F32) {
                assert_eq!(trial.run(gpu, &Cpu::default()).unwrap(), None, "{}", gpu.description.name);
            }
        }
    }
}

/// A back end with another setup than it was asked for.
struct Altered(fn(&mut Setup), usize);

impl Backend for Altered {
    fn open(&self, mut setup: Setup) -> Result<Box<dyn Bank + '_>> {
        self.0(&mut setup);
        Reference.open(setup)
    }

    fn comfortable_bytes(&self) -> usize {
        self.1
    }

    fn stride(&self) -> f64 {
        1.0
    }
}

#[test]
fn verification_names_the_first_difference() {
    let faulty = Altered(|setup| setup.threshold = 0.0, 1);
    let found = trials(Precision::F32).iter().find_map(|trial| trial.run(&faulty, &Reference).unwrap()).unwrap();
    assert!(found.starts_with("after row 2 in f32"), "{found}");
}

#[test]
fn threads_shapes_and_pages_change_nothing() {
    let jobs = [
        linear(json!({"particles": 1, "predicted": true})),
        linear(json!({"particles": 257, "predicted": true, "resample_threshold": 1})),
        linear(json!({"particles": 9001, "predicted": true, "data": {"y": [0.3, null, 25.0, 1.0]}})),
        outbreak(json!({"particles": 1000})),
        outbreak(
            json!({"task": "likelihood", "particles": 300, "params": {"gamma": 0.5, "rho": 0.9}, "batch": {"beta": [2, -1, 1.5, 0, 3, 2]}}),
        ),
    ];
    for job in &jobs {
        let expected = try_on(&Altered(|_| {}, 1), job).unwrap();
        assert_same(&Cpu::default(), job, &expected, "the CPU");
        for gpu in GPUS.iter() {
            let mut paged = gpu.clone();
            (paged.limits.binding_bytes, paged.limits.work) = (16 << 10, 1e6);
            let variants = [Shape::Small, Shape::Large, Shape::Interpreted].map(|shape| shaped(gpu, shape));
            let mut narrow = [Shape::Small, Shape::Large].map(|shape| shaped(gpu, shape));
            for gpu in &mut narrow {
                gpu.limits.width = Some(Width::One);
            }
            for gpu in variants.iter().chain(&narrow).chain([&paged]) {
                assert_same(gpu, job, &expected, &format!("{} with {:?}", gpu.description.name, gpu.limits));
            }
        }
    }
    let large = [
        linear(json!({"particles": 150_001})),
        linear(json!({"task": "likelihood", "particles": 2000, "replicates": 37})),
    ];
    for job in &large {
        let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| run(job));
        assert!(on(1) == on(2) && on(1) == on(7));
    }
}

/// It is what Metal and DirectX get: fences, and no subgroups.
#[test]
fn the_portable_dialect_passes_verification() {
    let mut gpu = full_adapter();
    assert!(gpu.limits.dialect.is_contraction_off);
    gpu.limits.dialect = Dialect::default();
    for precision in [Precision::F32, Precision::F64] {
        // The first trial has the plain arithmetic, and the last three have whole filters.
        let all = trials(precision);
        for trial in all[..1].iter().chain(&all[all.len() - 3..]) {
            assert_eq!(trial.run(&gpu, &Cpu::default()).unwrap(), None, "{}", trial.name);
        }
    }
}

#[test]
fn the_probe_gives_up_a_dialect_only_if_it_fails() {
    let own = full_adapter().limits.dialect;
    let misreported = Dialect { subgroup: own.subgroup.map(|width| width / 2), ..own };
    // lavapipe rounds twice in `fma`.
    let unfused = Dialect { has_fma: true, ..own };
    for (given, kept) in [(own, own), (unfused, own), (misreported, Dialect::default())] {
        let mut gpu = full_adapter();
        gpu.limits.dialect = given;
        assert_eq!(probe(&mut gpu, &Cpu::default(), Precision::F32).unwrap(), None);
        assert_eq!(gpu.limits.dialect, kept);
    }
}

#[test]
fn parents_are_found_however_far_apart_they_lie() {
    // The outliers leave a few parents in all, and then a few in each tile. An odd number of rows has one that gathers.
    let readings = [0.3, 40.0, 6.0, 0.0, 1.0];
    for (particles, threshold) in [(1_100_000, 1.0), (20_001, 0.05)] {
        let job = linear(
            json!({"task": "likelihood", "particles": particles, "resample_threshold": threshold, "data": {"y": readings}}),
        );
        let mut gpu = full_adapter();
        gpu.limits.work = 1e10;
        assert_same(&gpu, &job, &run(&job), &gpu.description.name);
    }
}

#[test]
fn scan_matches_cpu_with_and_without_reduction() {
    // Each of 64, 256 and 512 tiles fills its workgroups, so that the row is closed in a further one.
    for tile_count in [63, 64, 256, 300, 512] {
        let data = json!({"y": [0.3, 9.0, 0.0]});
        let job = linear(json!({"task": "likelihood", "particles": 256 * tile_count, "replicates": 2, "data": data}));
        let expected = run(&job);
        for gpu in GPUS.iter() {
            for direct_scan_tiles in [0, usize::MAX] {
                let mut gpu = shaped(gpu, Shape::Large);
                gpu.limits.direct_scan_tiles = direct_scan_tiles;
                assert_same(&gpu, &job, &expected, &format!("{} with {:?}", gpu.description.name, gpu.limits));
            }
        }
    }
}

#[test]
fn fits_are_the_same_on_every_back_end() {
    let fit = linear(json!({"task": "fit", "params": null, "initial_particles": 2, "data": {"y": READINGS[..8]}}));
    for job in [
        with(&fit, json!({"parameter_particles": 60})),
        with(&fit, json!({"method": "pmmh", "chains": 3, "draws": 30, "burn_in": 20})),
    ] {
        let expected = run(&job);
        assert!(number(&expected["particles"]) > 2.0);
        assert_same(&Reference, &job, &expected, "the reference");
        for gpu in GPUS.iter() {
            let mut paged = gpu.clone();
            paged.limits.binding_bytes = 100 << 10;
            assert_same(&paged, &job, &expected, &gpu.description.name);
        }
    }
}

#[test]
fn a_batch_in_parts_equals_the_whole() {
    let job = linear(
        json!({"task": "likelihood", "params": null, "batch": {"phi": [0.1, 0.5, 0.9]}, "replicates": 3, "particles": 100}),
    );
    let (prepared, devices, watch) = (prepare(&job).unwrap(), Devices::default(), Watch::default());
    let parts = [0..4, 4..5, 5..9].map(|filters| prepared.run_part(filters, &devices, &watch).unwrap());
    let joined = serde_json::to_value(prepared.join(&parts, &devices, &watch).unwrap().outcome).unwrap();
    assert_eq!(with(&joined, json!({"run": null})), run(&job));
}

#[test]
fn loops_past_the_cap_of_lavapipe_run_to_their_end() {
    let model = "state x; state n: int; obs y; initial { x = 0; n = 0 }
        transition { substep(1 / 300) { substep(dt / 300) { x ~ normal(x, sqrt(dt)); n = n + 1 } } }
        observation { y ~ normal(x, 1) }";
    let long_rows = json!({"task": "filter", "model": model, "data": {"y": [0.5]}, "particles": 8, "precision": "f32"});
    let many_rows = linear(json!({"task": "likelihood", "particles": 8, "data": {"y": READINGS.repeat(200)}}));
    assert_eq!(run(&long_rows)["filtered"]["n"]["mean"][0], 90_000.0);
    for gpu in GPUS.iter() {
        for job in [&long_rows, &many_rows] {
            assert_same(gpu, job, &run(job), &gpu.description.name);
        }
        // Told that there is no cap, an adapter either has none or is found out.
        let mut trusting = gpu.clone();
        trusting.limits.turns = u64::MAX;
        match try_on(&trusting, &long_rows) {
            Ok(found) => assert!(found == run(&long_rows)),
            Err(error) => assert!(error.message.contains("stopped a kernel"), "{error}"),
        }
    }
}

#[test]
fn a_model_of_200_states_runs_on_both_back_ends() {
    let contacts: Vec<Vec<f64>> =
        (0..50_i32).map(|i| (0..50).map(|j| 0.1 / f64::from(1 + (i - j).abs())).collect()).collect();
    let model = include_str!("../../benches/models/ages.ssm");
    let job = json!({"task": "filter", "model": model, "constants": {"contacts": contacts}, "params": {"beta": 1.0}, "data": {"cases": [30, 45]}, "particles": 300});
    let expected = run(&job);
    assert_eq!(expected["filtered"].as_object().unwrap().len(), 201);
    GPUS.iter().for_each(|gpu| assert_same(gpu, &job, &expected, &gpu.description.name));
}

#[test]
fn the_time_loop_reads_nothing_back() {
    let traffic = |particles: usize| {
        let staged = prepare(&linear(json!({"task": "likelihood"}))).unwrap().staged;
        let setup =
            Setup { staged, filters: 2, particles, threshold: 0.5, is_inspected: false, cancel: Default::default() };
        let gpu = GPUS[0].handle();
        let mut bank = gpu.open(setup).unwrap();
        bank.reset(0, &[0, 1].map(|stream| Member { parameters: vec![0.8], stream })).unwrap();
        bank.advance(0..2, 0..20).unwrap();
        let profile = gpu.profile().clone();
        assert_near(bank.tallies(0..2).unwrap()[1].log_likelihood(), exact_log_likelihood(0.8, &READINGS), 1.0);
        (profile.dispatch_count, profile.read_back_count)
    };
    assert_eq!((traffic(1024), traffic(100_000)), ((1, 0), (2 * 20, 0)));
}

#[test]
fn profile_times_every_dispatch_without_changing_the_result() {
    let job = linear(json!({"particles": 5000}));
    let gpu = full_adapter().with_timestamps().unwrap();
    assert_same(&gpu, &job, &run(&job), "a run with timestamps");
    let profile = gpu.profile();
    assert_eq!(profile.kernels["propagate"].dispatch_count, READINGS.len() as u64);
    assert_eq!(profile.kernels.values().map(|time| time.dispatch_count).sum::<u64>(), profile.dispatch_count);
    assert!(profile.kernels.values().all(|time| time.seconds > 0.0));
}

#[test]
fn f64_on_an_adapter_without_it_is_a_clear_error() {
    let mut gpu = GPUS[0].clone();
    gpu.description.has_f64 = false;
    let error = try_on(&gpu, &linear(json!({"precision": "f64"}))).unwrap_err();
    assert!(
        error.code == Code::Device && error.message.contains("f64") && error.message.contains(&gpu.description.name)
    );
}
