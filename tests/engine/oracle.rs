//! A linear-Gaussian model, and its answers by conditioning one large normal law, with no recursion.

use crate::common::*;
use nalgebra::{DMatrix, DVector, RowDVector};
use serde_json::{Value, json};

/// It has substeps, an input, singular noise where a gap is one substep, a counter and correlated observations.
pub const CART: &str = "param drag ~ uniform(0, 2); input push; state p, v; state count: int; obs y[2]
    output ahead = p + 2 * v
    output square = p^2
    initial { p ~ normal(1, 2); v ~ normal(0, 0.5); count = 0 }
    transition {
        count = count + 1
        substep(0.5) { let kick ~ normal(0, sqrt(dt)); v = v + (push - drag * v) * dt + 0.8 * kick; p = p + v * dt }
    }
    observation { y ~ mvnormal([p, p + v], [[0.5, 0.2], [0.2, 0.4]]) }";

const NONE: f64 = f64::NAN;
/// Time, push and both readings.
pub const ROWS: [[f64; 4]; 10] = [
    [1.0, 0.5, 1.2, 1.9],
    [2.0, 0.0, NONE, 2.6],
    [2.0, 0.0, 2.4, NONE],
    [3.5, -1.0, 2.0, 0.7],
    [4.0, 0.3, NONE, NONE],
    [5.0, 0.2, 1.1, 1.0],
    [6.5, 1.0, 2.9, 4.2],
    [7.5, 0.0, 3.6, 4.0],
    [9.0, -0.5, NONE, NONE],
    [10.0, 0.4, NONE, NONE],
];
pub const OBSERVED: usize = 8;
const NOISES: usize = 48;

pub fn cart(more: Value) -> Value {
    let column = |index: usize| ROWS.map(|row| row[index]);
    let data = json!({"time": column(0), "push": column(1), "y[0]": column(2), "y[1]": column(3)});
    with(&json!({"task": "filter", "model": CART, "data": data, "t0": 0, "params": {"drag": 0.6}}), more)
}

/// A constant, and then a coefficient for each standard normal noise.
type Affine = RowDVector<f64>;

pub struct Oracle {
    /// For each row: p, v, y[0] and y[1].
    rows: Vec<[Affine; 4]>,
}

impl Oracle {
    pub fn new(drag: f64) -> Self {
        let unit = |index: usize| Affine::from_fn(NOISES, |_, at| f64::from(at == index));
        let mut noises = (1..).map(unit);
        let mut noise = |sd: f64| noises.next().unwrap() * sd;
        let (mut p, mut v, mut time, mut rows) = (unit(0) + noise(2.0), noise(0.5), 0.0, Vec::new());
        for [next, push, ..] in ROWS {
            for _ in 0..(2.0 * (next - std::mem::replace(&mut time, next))) as usize {
                v = &v + (unit(0) * push - &v * drag) * 0.5 + noise(0.8 * 0.5_f64.sqrt());
                p += &v * 0.5;
            }
            let first = noise(0.5_f64.sqrt());
            let second = &first * 0.4 + noise(0.32_f64.sqrt());
            rows.push([p.clone(), v.clone(), &p + first, &p + &v + second]);
        }
        Self { rows }
    }

    pub fn quantity(&self, name: &str, row: usize) -> Affine {
        let [p, v, first, second] = self.rows[row].clone();
        match name {
            "p" => p,
            "v" => v,
            "ahead" => p + v * 2.0,
            "y[0]" => first,
            _ => second,
        }
    }

    /// The loadings and the residuals of the readings in so many rows.
    fn seen(&self, rows: usize) -> (DMatrix<f64>, DVector<f64>) {
        let all = (0..rows).flat_map(|row| [2, 3].map(|index| (&self.rows[row][index], ROWS[row][index])));
        let seen: Vec<_> = all.filter(|(_, y)| !y.is_nan()).collect();
        let loadings = DMatrix::from_fn(seen.len(), NOISES - 1, |index, at| seen[index].0[at + 1]);
        (loadings, DVector::from_fn(seen.len(), |index, _| seen[index].1 - seen[index].0[0]))
    }

    pub fn log_likelihood(&self) -> f64 {
        let (loadings, residuals) = self.seen(ROWS.len());
        let covariance = (&loadings * loadings.transpose()).cholesky().unwrap();
        let constant = residuals.len() as f64 * std::f64::consts::TAU.ln() + covariance.ln_determinant();
        -0.5 * (constant + residuals.dot(&covariance.solve(&residuals)))
    }

    /// The mean and the sd, given so many rows.
    pub fn given(&self, quantity: &Affine, rows: usize) -> (f64, f64) {
        let ((loadings, residuals), own) = (self.seen(rows), quantity.columns(1, NOISES - 1).transpose());
        let shared = &loadings * &own;
        let weights = (&loadings * loadings.transpose()).cholesky().unwrap().solve(&shared);
        (quantity[0] + weights.dot(&residuals), (own.norm_squared() - weights.dot(&shared)).sqrt())
    }

    /// `series` starts at the row `first`, and each of its rows is given `rows(row)` rows. `slack` is in sds.
    #[track_caller]
    pub fn check(&self, series: &Value, names: &[&str], first: usize, rows: fn(usize) -> usize, slack: f64) {
        for &name in names {
            assert_eq!(numbers(&series[name]["mean"]).len(), ROWS.len() - first);
            for row in first..ROWS.len() {
                let ((mean, sd), own) = (self.given(&self.quantity(name, row), rows(row)), &series[name]);
                assert_near(number(&own["mean"][row - first]), mean, slack * sd);
                assert_near(number(&own["sd"][row - first]), sd, slack * sd);
                assert_near(
                    number(&own["quantiles"]["0.95"][row - first]),
                    mean + 1.6448536269514722 * sd,
                    2.0 * slack * sd,
                );
            }
        }
    }

    /// Whole paths must have the right change of `p` from each row to the next, which marginals do not show.
    #[track_caller]
    pub fn check_paths(&self, paths: &Value, first: usize, slack: f64) {
        let paths: Vec<Vec<f64>> = paths["p"].as_array().unwrap().iter().map(numbers).collect();
        for row in (first + 1..ROWS.len()).filter(|&row| ROWS[row][0] > ROWS[row - 1][0]) {
            let changes: Vec<f64> = paths.iter().map(|path| path[row - first] - path[row - first - 1]).collect();
            let (mean, sd) = self.given(&(self.quantity("p", row) - self.quantity("p", row - 1)), OBSERVED);
            let (found, variance) = motes::inference::mean_and_variance(&changes);
            assert_near(found, mean, slack * sd);
            assert_near(variance.sqrt(), sd, slack * sd);
        }
    }
}

/// The log-evidence, mean and sd of a parameter with a flat prior on an interval, by the midpoint rule.
pub fn quadrature(low: f64, high: f64, log_likelihood: impl Fn(f64) -> f64) -> [f64; 3] {
    let points: Vec<(f64, f64)> = (0..2000)
        .map(|at| low + (high - low) * (f64::from(at) + 0.5) / 2000.0)
        .map(|x| (x, log_likelihood(x).exp()))
        .collect();
    let [total, first, second] =
        [0, 1, 2].map(|power| points.iter().map(|(x, weight)| x.powi(power) * weight).sum::<f64>());
    [(total / 2000.0).ln(), first / total, (second / total - (first / total).powi(2)).sqrt()]
}

/// A fit must be within `slack` sds of these, as [`quadrature`] gives them.
#[track_caller]
pub fn check_fit(fit: &Value, name: &str, [log_evidence, mean, sd]: [f64; 3], slack: f64) {
    assert_near(number(&fit["posterior"][name]["mean"]), mean, slack * sd);
    assert_near(number(&fit["posterior"][name]["sd"]), sd, slack * sd);
    fit["log_evidence"].as_f64().into_iter().for_each(|found| assert_near(found, log_evidence, 1.5 * slack));
}

/// A level whose noise is large or small as a hidden switch is on or off.
pub const SWITCHING: &str = "param calm ~ uniform(0.05, 1); state on: int; state x; obs y
    initial { on = 0; x ~ normal(0, 1) }
    transition { on ~ bernoulli(0.2 + 0.5 * on); x ~ normal(0.9 * x, calm + 1.5 * on) }
    observation { y ~ normal(x, 0.3) }";
pub const JUMPS: [f64; 7] = [0.2, 0.3, 2.9, 2.5, 2.4, -0.6, -0.4];

/// For one course of the switch: its log-density with the data, and the last mean and variance of the level.
pub fn switching(calm: f64, course: u32) -> [f64; 3] {
    let (mut total, mut mean, mut variance) = (0.0, 0.0, 1.0);
    for (row, y) in JUMPS.into_iter().enumerate() {
        let (before, on) = (f64::from(course << 1 >> row & 1), f64::from(course >> row & 1));
        (mean, variance) = (0.9 * mean, 0.81 * variance + (calm + 1.5 * on).powi(2));
        let (chance, spread) = (0.2 + 0.5 * before, variance + 0.09);
        total += if on == 1.0 { chance.ln() } else { (1.0 - chance).ln() };
        total -= 0.5 * ((std::f64::consts::TAU * spread).ln() + (y - mean).powi(2) / spread);
        (mean, variance) = (mean + variance / spread * (y - mean), variance * 0.09 / spread);
    }
    [total, mean, variance]
}

pub fn switching_log_likelihood(calm: f64) -> f64 {
    (0..1 << JUMPS.len()).map(|course| switching(calm, course)[0].exp()).sum::<f64>().ln()
}
