//! The density of a given path, and the model's other states along it.

use crate::compile::{GivenStates, Model};
use crate::cpu::{Cpu, LaneStepper};
use crate::error::{Error, Result};
use crate::ir::evaluate::Drawer;
use crate::ir::{Column, Kind, Program, Section, Staged, Stepper, Timeline, Type};
use crate::math::Precision;
use crate::rewrite::{self, Ledger, Obstacle, Structure, Unknowns};

/// A model along a path: see `compile/given.rs`. The states that are no draws of their own are worked out anew, so a
/// filter's hidden states, such as the means and the factor of its Gaussian ones, follow the path too.
pub struct PathDensity {
    staged: Staged,
    /// The model's states, and the hidden ones that come after them in a filter.
    count: usize,
    hidden: usize,
    parameters: usize,
    /// Whether the path gives all real states of each row, so that nothing before a row matters after it.
    pub is_markov: bool,
}

/// The model's reason for having no density, as a whole message.
pub type Refusal = String;

const LEFT_OPEN: &str = "draws a value that the states do not show, so the transition has no density";

/// The model along a path that gives these `blocks`, with no draw left in them. The states in `integrated` are
/// integrated out.
fn along(
    model: &Model,
    gridded: &[bool],
    blocks: &[Section],
    integrated: Option<&Structure>,
) -> Result<Result<Program, Refusal>> {
    let (count, is_whole) = (Model::elements(&model.states).count(), blocks.contains(&Section::Initial));
    let at_row: Vec<bool> =
        (0..count).map(|index| integrated.is_none_or(|each| !each.states.contains(&index))).collect();
    let at_start = if is_whole { at_row.clone() } else { vec![false; count] };
    let along = match model.compile_along(&GivenStates { at_start, at_row }, gridded) {
        Ok(along) => along,
        Err(error) => return Ok(Err(error.message)),
    };
    let ends = along.blocks().into_iter().rev().take(blocks.len()).flatten().map(|carried| carried.next);
    let weighed = is_whole.then_some(along.log_density);
    let closed = match (integrated, Obstacle::of_draw(&along, ends.chain(weighed), LEFT_OPEN)) {
        (Some(wanted), open) => match Structure::linear(&along) {
            Ok(found) if found.states == wanted.states => Ok(rewrite::marginal(&along, &found, Unknowns::Hidden)?),
            found => Err(found.err().or(open.err()).unwrap_or(Obstacle { line: 1, reason: LEFT_OPEN })),
        },
        (None, Ok(())) => Ok(along),
        (None, Err(obstacle)) if Obstacle::of_draw(&along, weighed, LEFT_OPEN).is_err() => Err(obstacle),
        (None, Err(obstacle)) => rewrite::normal_path(&along, blocks)?.ok_or(obstacle),
    };
    Ok(closed.map_err(|obstacle| obstacle.describe(&model.source)))
}

/// The pairs of states that [`TransitionDensity`] takes at once.
pub const PAIRS: usize = 64;

/// The density of a row's states given those of the row before.
pub struct TransitionDensity(Staged);

impl TransitionDensity {
    pub fn new(model: &Model, gridded: &[bool], timeline: &Timeline) -> Result<Result<Self, Refusal>> {
        let program = match along(model, gridded, &[Section::Transition], None)? {
            Ok(program) if gives_every_real(&program, program.states() / 3) => program,
            Ok(_) => return Ok(Err("a real state is not drawn anew in each transition".to_owned())),
            Err(refusal) => return Ok(Err(refusal)),
        };
        let program = rewrite::across(&rewrite::unobserved(&program)?, Model::elements(&model.parameters).count())?;
        Ok(Ok(Self(Staged::new(program, timeline.clone(), Precision::F64)?)))
    }

    /// A function from a row after the first, and each state before it and after it, to their log-densities.
    pub fn scorer<'a>(
        &'a self,
        parameters: &'a [f64],
    ) -> impl FnMut(usize, &[[f64; PAIRS]], &[[f64; PAIRS]]) -> [f64; PAIRS] {
        let mut stepper = LaneStepper::new(&self.0, Cpu::default());
        move |row, before, after| {
            let (count, ledger) = (before.len(), Ledger::after(3 * before.len() + 1));
            before
                .iter()
                .enumerate()
                .chain((2 * count + 1..).zip(after))
                .for_each(|(column, values)| stepper.set(column, values));
            (ledger.total..)
                .zip([0.0; 3].iter().chain(parameters))
                .for_each(|(column, &value)| stepper.set(column, &[value; PAIRS]));
            stepper.run(row);
            // An int that the model works out must come out as given.
            let mut scores = stepper.get(count);
            for (column, wanted) in after.iter().enumerate().chain([(ledger.fate, &[0.0; PAIRS])]) {
                let found = stepper.get(column);
                scores =
                    std::array::from_fn(
                        |lane| if found[lane] == wanted[lane] { scores[lane] } else { f64::NEG_INFINITY },
                    );
            }
            scores
        }
    }
}

impl PathDensity {
    /// The states in `integrated` are integrated out.
    pub fn new(
        model: &Model,
        gridded: &[bool],
        timeline: &Timeline,
        integrated: Option<&Structure>,
    ) -> Result<Result<Self, Refusal>> {
        let program = match along(model, gridded, &[Section::Initial, Section::Transition], integrated)? {
            Ok(program) => program,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let [count, parameters] =
            [&model.states, &model.parameters].map(|variables| Model::elements(variables).count());
        let (hidden, is_markov) = (program.states() - (3 * count + 1), gives_every_real(&program, count));
        let staged = Staged::new(rewrite::weightless(&program)?, timeline.clone(), Precision::F64)?;
        Ok(Ok(Self { staged, count, hidden, parameters, is_markov }))
    }

    pub fn walker(&self, parameters: &[f64]) -> Walker<'_> {
        let mut stepper = Stepper::new(&self.staged);
        stepper.set_parameters(parameters);
        Walker { density: self, stepper }
    }

    /// The logarithm of the joint density of a path and the data. `path` has the model's states at `t0`, and then at
    /// each row. It is minus infinity if a state that is not drawn has another value than the model gives it. The
    /// values of states that are integrated out are not read.
    pub fn log_density(&self, parameters: &[f64], path: &[Vec<f64>]) -> Result<f64> {
        let (rows, count) = (self.staged.rows() + 1, self.count);
        if path.len() != rows || path.iter().any(|states| states.len() != count) || parameters.len() != self.parameters
        {
            return Err(Error::job(format!(
                "a path needs {} parameters, and {rows} times with {count} states each",
                self.parameters
            )));
        }
        let (mut walker, mut states, mut total) = (self.walker(parameters), vec![0.0; self.count + self.hidden], 0.0);
        for (row, given) in path[1..].iter().enumerate() {
            total += walker.step(row, &mut states, &path[0], given).iter().sum::<f64>();
            let start = Ledger::after(3 * count + 1 + self.hidden).rest;
            let differs = |(index, column): (usize, &Column)| {
                let is_apart = |own: f64, given: f64| (own - given).abs() > 1e-9 * own.abs().max(given.abs());
                let is_apart_at_start = row == 0 && is_apart(walker.stepper.get(start + index), path[0][index]);
                !column.name.is_empty() && (is_apart(states[index], given[index]) || is_apart_at_start)
            };
            if self.staged.program.columns[..count].iter().enumerate().any(differs) {
                return Ok(f64::NEG_INFINITY);
            }
        }
        Ok(total)
    }
}

fn gives_every_real(program: &Program, count: usize) -> bool {
    let mut states = program.blocks()[1][..count].iter().map(|carried| &program.graph[carried.next]).enumerate();
    states.all(|(index, node)| node.ty == Type::Int || node.kind == Kind::Column(2 * count + 1 + index))
}

pub struct Walker<'a> {
    density: &'a PathDensity,
    pub stepper: Stepper<'a>,
}

impl Walker<'_> {
    /// Takes a filter's `states` through a row to those `given`. The first row reads the path's `start` too. The result
    /// is the log-density of that move, and that of the row's observations.
    pub fn step(&mut self, row: usize, states: &mut [f64], start: &[f64], given: &[f64]) -> [f64; 2] {
        let (&PathDensity { count, hidden, .. }, stepper) = (self.density, &mut self.stepper);
        let ledger = Ledger::after(3 * count + 1 + hidden);
        stepper.set(0, &states[..count]);
        stepper.set(count + 1, &start[..count.min(start.len())]);
        stepper.set(2 * count + 1, &given[..count]);
        stepper.set(3 * count + 1, &states[count..]);
        stepper.set(ledger.total, &[0.0; 3]);
        stepper.run(row, Drawer::default());
        for (state, column) in states.iter_mut().zip((0..count).chain(3 * count + 1..)) {
            *state = stepper.get(column);
        }
        match stepper.get(count) {
            moved if moved.is_finite() && stepper.get(ledger.fate) == 0.0 => [moved, stepper.get(ledger.total)],
            _ => [f64::NEG_INFINITY; 2],
        }
    }
}
