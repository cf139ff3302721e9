//! A result as a few lines for a person to read.

use motes::error::readable;
use motes::inference::{Series, mean_and_variance};
use motes::job::{Each, Outcome};

/// The most lines of a table. `--json` and `--output` give everything.
const LINES: usize = 24;

/// The first column is set left, and the others right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let cell = |(column, cell): (usize, &String)| {
        if column == 0 { format!("{cell:<0$}", width(0)) } else { format!("{cell:>0$}", width(column)) }
    };
    let line =
        |row: &Vec<String>| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned();
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn shortened(header: Vec<String>, rows: impl ExactSizeIterator<Item = Vec<String>>) -> String {
    let more = if rows.len() > LINES {
        format!("\n... and {} more: see --output or --json", rows.len() - LINES)
    } else {
        String::new()
    };
    table(&std::iter::once(header).chain(rows.take(LINES)).collect::<Vec<_>>()) + &more
}

/// With as many digits as show three of `spread`.
fn figure(value: f64, spread: f64) -> String {
    let scale = if spread > 0.0 { spread } else { value.abs() / 1000.0 };
    match 2.0 - scale.log10().floor() {
        _ if value == 0.0 || !value.is_finite() => value.to_string(),
        decimals if decimals > 7.0 || value.abs() >= 1e12 => format!("{value:.4e}"),
        decimals => format!("{value:.*}", decimals.max(0.0) as usize),
    }
}

fn header<'a>(title: String, levels: impl Iterator<Item = &'a String>) -> Vec<String> {
    [title, "mean".into(), "sd".into()].into_iter().chain(levels.map(|level| format!("q{level}"))).collect()
}

fn marginal(name: &str, mean: f64, sd: f64, quantiles: impl Iterator<Item = f64>) -> Vec<String> {
    std::iter::once(name.to_owned())
        .chain([mean, sd].into_iter().chain(quantiles).map(|value| figure(value, sd)))
        .collect()
}

fn time_at(outcome: &Outcome, row: usize) -> Option<String> {
    outcome
        .dates
        .as_ref()
        .map_or_else(|| outcome.time.as_ref()?.get(row).map(f64::to_string), |dates| dates.get(row).cloned())
}

fn likelihoods(outcome: &Outcome) -> Option<String> {
    let error = |index: usize| {
        outcome
            .log_likelihood_se
            .as_ref()
            .and_then(|errors| errors.as_slice()[index])
            .map(|error| format!("± {error:.4}"))
    };
    Some(match outcome.log_likelihood.as_ref()? {
        Each::One(value) => {
            format!("log-likelihood  {:.4} {}", value.0, error(0).unwrap_or_default()).trim_end().to_owned()
        }
        Each::Many(values) => {
            let best = (0..values.len()).rev().max_by(|&a, &b| values[a].0.total_cmp(&values[b].0))?;
            let row = |index: usize| {
                [index.to_string(), format!("{:.4}", values[index].0)].into_iter().chain(error(index)).collect()
            };
            let rows = shortened(vec!["index".into(), "log-likelihood".into()], (0..values.len()).map(row));
            format!("{rows}\nthe highest is {:.4}, at index {best}", values[best].0)
        }
    })
}

fn estimate(outcome: &Outcome) -> Option<String> {
    let estimate = outcome.estimate.as_ref()?;
    let row = |index: usize| estimate.values().map(|values| readable(values.as_slice()[index])).collect::<Vec<_>>();
    Some(match estimate.first()?.1 {
        Each::One(_) => {
            let rows = estimate.keys().cloned().zip(row(0)).map(|(name, value)| vec![name, value]);
            shortened(vec![String::new(), "estimate".into()], rows)
        }
        Each::Many(values) => shortened(
            std::iter::once("index".to_owned()).chain(estimate.keys().cloned()).collect(),
            (0..values.len()).map(|index| [vec![index.to_string()], row(index)].concat()),
        ),
    })
}

fn posterior(outcome: &Outcome) -> Option<String> {
    let posterior = outcome.posterior.as_ref()?;
    let mut header = header("posterior".into(), posterior.first()?.1.quantiles.keys());
    header.extend(
        ["mcse", "R-hat", "bulk ESS", "tail ESS"].map(String::from).into_iter().take(if outcome.chains.is_some() {
            4
        } else {
            1
        }),
    );
    let rows = posterior.iter().map(|(name, each)| {
        let chains = each.chains.iter().flat_map(|chains| {
            [format!("{:.3}", chains.r_hat), format!("{:.0}", chains.ess_bulk), format!("{:.0}", chains.ess_tail)]
        });
        marginal(name, each.mean, each.sd, each.quantiles.values().copied())
            .into_iter()
            .chain([figure(each.mcse, each.sd)])
            .chain(chains)
            .collect()
    });
    let mut lines = vec![shortened(header, rows), String::new()];
    lines.extend(
        outcome
            .log_evidence
            .zip(outcome.log_evidence_se)
            .map(|(value, error)| format!("log-evidence  {:.3} ± {error:.3}", value.0)),
    );
    lines.extend(outcome.acceptance.map(|acceptance| format!("acceptance  {acceptance:.2}")));
    lines.extend(outcome.particles.map(|particles| format!("particles in each filter  {particles}")));
    Some(lines.join("\n"))
}

fn filtered(outcome: &Outcome) -> Option<String> {
    let filtered = outcome.filtered.as_ref().or(outcome.forecast.as_ref()).or(outcome.smoothed.as_ref())?;
    // At the last row a smoother has nothing to add to the filter.
    let last = outcome.time.as_ref()?.len().checked_sub(1)?;
    let last = if outcome.smoothed.is_some() { 0 } else { last };
    let row = |(name, series): (&String, &Series)| {
        marginal(name, series.mean[last], series.sd[last], series.quantiles.values().map(|values| values[last]))
    };
    Some(shortened(
        header(format!("at time {}", time_at(outcome, last)?), filtered.first()?.1.quantiles.keys()),
        filtered.iter().map(row),
    ))
}

fn simulated(outcome: &Outcome) -> Option<String> {
    let rows = outcome.simulated.as_ref()?.iter().map(|(name, paths)| {
        let (mean, variance) =
            mean_and_variance(&paths.iter().filter_map(|path| path.last().copied()).collect::<Vec<_>>());
        marginal(name, mean, variance.sqrt(), std::iter::empty())
    });
    Some(
        shortened(
            header(
                format!("at time {}", time_at(outcome, outcome.time.as_ref()?.len().checked_sub(1)?)?),
                std::iter::empty(),
            ),
            rows,
        ) + "\nthe paths themselves: see --output or --json",
    )
}

pub fn of(outcome: &Outcome) -> String {
    let sizes = outcome.ess.as_ref().filter(|sizes| !sizes.is_empty()).map(|sizes| {
        let least = sizes.iter().copied().fold(f64::INFINITY, f64::min);
        format!(
            "effective sample size over {} rows: mean {:.0}, least {least:.0}",
            sizes.len(),
            mean_and_variance(sizes).0
        )
    });
    let run = outcome
        .run
        .as_ref()
        .map(|run| format!("{:.3} s on {} in {}, seed {}", run.seconds, run.device, run.precision, run.seed));
    let footer = sizes.into_iter().chain(run).collect::<Vec<_>>().join("\n");
    [estimate(outcome), likelihoods(outcome), posterior(outcome), filtered(outcome), simulated(outcome), Some(footer)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n\n")
}
