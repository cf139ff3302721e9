//! The verbs that look at a model or at the machine: `check`, `wgsl`, `devices` and `verify`.

use super::{files, flags, json_flag, plain, print, print_json, summary};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgMatches, Command};
use indexmap::IndexMap;
use motes::bank::Backend;
use motes::bank::reference::Reference;
use motes::cpu::Cpu;
use motes::error::{Error, Result};
use motes::gpu::{Dialect, Kernel, Width, without_contraction};
use motes::job::{Devices, FIELDS, PrecisionChoice, Task, describe};
use motes::math::Precision;
use motes::verify::trials;

const fn list_kernels(width: Width) -> [Kernel; 11] {
    [
        Kernel::Propagate(width),
        Kernel::Gather,
        Kernel::Reduce,
        Kernel::Scan(256),
        Kernel::SmallFilter(4, width),
        Kernel::Interpret,
        Kernel::Collect,
        Kernel::Fork,
        Kernel::Histogram,
        Kernel::Pick,
        Kernel::Moments,
    ]
}

pub fn commands() -> [Command; 4] {
    let of_model = |name: &'static str, more: &[&str]| {
        let fields = FIELDS.iter().filter(|field| {
            ["data", "inputs", "constants", "columns", "t0", "time_step"]
                .iter()
                .chain(more)
                .any(|name| *name == field.name)
        });
        Command::new(name).arg(flags::model_argument()).args(fields.map(flags::flag))
    };
    let kernel_names = list_kernels(Width::Four).map(Kernel::name);
    let kernel = Arg::new("kernel")
        .long("kernel")
        .value_name("NAME")
        .default_value(kernel_names[0])
        .help("`small` is for 769 to 1024 particles");
    [
        of_model("check", &[])
            .about("Say what a model declares, which methods suit it, and which columns of the data it matches")
            .arg(json_flag()),
        of_model("wgsl", &["precision"])
            .about("Print a GPU kernel for a model's likelihood")
            .arg(kernel.value_parser(PossibleValuesParser::new(kernel_names)))
            .arg(
                Arg::new("subgroup")
                    .long("subgroup")
                    .value_name("THREADS")
                    .value_parser(["8", "16", "32", "64"])
                    .help("For an adapter whose subgroups are this wide"),
            )
            .arg(
                Arg::new("width")
                    .long("width")
                    .value_name("PARTICLES")
                    .value_parser(["1", "4"])
                    .default_value("4")
                    .help("The particles of each thread in `propagate` and `small`"),
            )
            .arg(Arg::new("spirv").long("spirv").value_name("FILE").help("Write it as the SPIR-V that Vulkan gets")),
        Command::new("devices").about("List the CPU and the GPU adapters").arg(json_flag()),
        Command::new("verify").about("Prove that the GPU adapter and every SIMD level give the same bits"),
    ]
}

pub fn check(matches: &ArgMatches) -> Result<()> {
    let (description, _) = describe(&flags::job(Task::Filter, matches)?, Precision::F64)?;
    if matches.get_flag("json") {
        return print_json(&description);
    }
    let lists = [
        ("parameters", &description.parameters),
        ("  without a prior", &description.without_prior),
        ("states", &description.states),
        ("inputs", &description.inputs),
        ("observations", &description.observations),
        ("outputs", &description.outputs),
    ];
    let mut lines: Vec<String> = lists
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(title, names)| format!("{title:<19}{}", names.join(", ")))
        .collect();
    lines.push(format!("\n{:<19}{}", "methods", description.methods.join(", ")));
    let mut reasons = IndexMap::<&str, Vec<&str>>::new();
    description.ruled_out.iter().for_each(|(method, reason)| reasons.entry(reason).or_default().push(method));
    lines.extend(reasons.iter().map(|(reason, methods)| format!("  not {}: {reason}", methods.join(", "))));
    if let Some(data) = &description.data {
        lines.push(format!(
            "\n{} rows, at times {} to {}; t0 is {}",
            data.rows, data.first_time, data.last_time, data.t0
        ));
        let columns = data
            .columns
            .iter()
            .map(|each| vec![each.name.clone(), each.header.clone(), each.table.to_owned(), each.missing.to_string()]);
        lines.push(summary::table(
            &std::iter::once(["name", "column", "of", "missing"].map(String::from).to_vec())
                .chain(columns)
                .collect::<Vec<_>>(),
        ));
        lines.extend((!data.ignored.is_empty()).then(|| format!("ignored columns: {}", data.ignored.join(", "))));
    }
    description.warnings.iter().for_each(|warning| eprintln!("warning: {}", plain(warning)));
    print(plain(&lines.join("\n")))
}

pub fn wgsl(matches: &ArgMatches) -> Result<()> {
    let job = flags::job(Task::Likelihood, matches)?;
    let (_, staged) =
        describe(&job, if job.precision == Some(PrecisionChoice::F64) { Precision::F64 } else { Precision::F32 })?;
    let name = flags::given(matches, "kernel")[0];
    let width = if flags::given(matches, "width")[0] == "1" { Width::One } else { Width::Four };
    let kernel = list_kernels(width).into_iter().find(|kernel| kernel.name() == name).expect("clap checks the name");
    let subgroup = flags::given(matches, "subgroup").first().and_then(|width| width.parse().ok());
    let file = flags::given(matches, "spirv")
        .first()
        .map(|path| files::Destination::new(path, &flags::sources(matches)))
        .transpose()?;
    let dialect = Dialect { is_contraction_off: file.is_some(), has_fma: file.is_some(), subgroup };
    let source = kernel.source(&staged.plan, dialect);
    match file {
        Some(file) => {
            file.write(bytemuck::cast_slice(&without_contraction(&source, subgroup.is_some()).map_err(Error::device)?))
        }
        None => print(source),
    }
}

pub fn devices(matches: &ArgMatches) -> Result<()> {
    let inventory = Devices::default().inventory();
    if matches.get_flag("json") {
        return print_json(&inventory);
    }
    let adapters = inventory.adapters.iter().map(|adapter| {
        let kind = if adapter.is_software { "software, so `auto` never takes it" } else { "hardware" };
        format!(
            "{}: {}, {}, {}; {kind}",
            adapter.name,
            adapter.api,
            adapter.driver,
            if adapter.has_f64 { "f32 and f64" } else { "f32 only" }
        )
    });
    let none = inventory.adapters.is_empty().then(|| "no GPU adapter".to_owned());
    print(std::iter::once(inventory.cpu.clone()).chain(adapters).chain(none).collect::<Vec<_>>().join("\n"))
}

fn compare(name: &str, tried: &dyn Backend, trusted: &dyn Backend, precision: Precision) -> Result<()> {
    let trials = trials(precision);
    for trial in &trials {
        if let Some(difference) = trial.run(tried, trusted)? {
            return Err(Error::device(format!("{name} differs in the trial \"{}\": {difference}", trial.name)));
        }
    }
    print(format_args!("{name}: the same bits in {precision}, in all {} trials", trials.len()))
}

pub fn verify() -> Result<()> {
    let devices = Devices::default();
    for precision in [Precision::F32, Precision::F64] {
        for cpu in Cpu::levels() {
            compare(&format!("{} against the reference", cpu.name()), &cpu, &Reference, precision)?;
        }
    }
    let adapter = devices.adapters().first().ok_or_else(|| Error::device("there is no GPU adapter to verify"))?;
    let (gpu, name) = (adapter.open()?, format!("{} against the CPU", adapter.description.name));
    compare(&name, &gpu, &devices.cpu, Precision::F32)?;
    if adapter.description.has_f64 {
        compare(&name, &gpu, &devices.cpu, Precision::F64)
    } else {
        print("the adapter has no f64")
    }
}
