//! The prior of a fit, on a scale where every parameter is unbounded.

use super::lowerer::{Lowered, Lowerer, Place};
use super::model::{Model, Variable};
use super::number::{Int, Kind, Number};
use super::value::Value;
use crate::error::{Code, Error, Result};
use crate::ir::evaluate::{Drawer, Evaluator, Fault};
use crate::ir::{Builder, Graph, Id, Symbol, Timeline, Type};
use crate::lang::ast::Annotation;
use crate::math::Precision;
use std::cell::RefCell;
use std::f64::consts::TAU;

/// A positive parameter whose coordinate underflows or overflows reaches the model as one of these.
const MIN_POSITIVE_VALUE: f64 = 1e-300;
const MAX_POSITIVE_VALUE: f64 = 1e300;
/// The largest f64 under 1.
const MAX_FRACTION: f64 = 1.0_f64.next_down();
/// How far from 2 pi the range of an angle may be, as in `uniform(-3.14, 3.14)`, and still be the whole circle.
const CIRCLE_TOLERANCE: f64 = 0.01;

/// One graph serves both ways. It reads a point from its columns, and gives the parameters and the density there; and
/// it draws parameters, and gives their point.
#[derive(Clone, Debug)]
pub struct Prior {
    /// The positions, among the elements of all parameters, of those that are inferred.
    pub free: Vec<usize>,
    /// The names of the outputs that depend on the parameters alone.
    pub output_names: Vec<String>,
    /// For each of `output_names`, whether it is an `angle`.
    pub is_angle_output: Vec<bool>,
    /// For each of `free`, how its coordinate maps to its value.
    pub coordinate_kinds: Vec<CoordinateKind>,
    graph: Graph,
    timeline: Timeline,
    model: Model,
    nodes: Nodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoordinateKind {
    /// The value itself.
    Linear,
    /// The logarithm of the distance from one bound, or the logit between two.
    Logarithmic,
    /// The logit of an angle whose range is the whole circle, so that both infinities are the same direction.
    Circular,
}

/// The outputs that depend on the parameters alone, with an entry for each element.
#[derive(Default)]
struct Outputs {
    names: Vec<String>,
    is_angle: Vec<bool>,
}

#[derive(Clone, Debug, Default)]
struct Nodes {
    parameters: Vec<Id>,
    log_density: Id,
    valid: Id,
    outputs: Vec<Id>,
    drawn_point: Vec<Id>,
    /// The point of the parameters that are in the columns after those of the point.
    located_point: Vec<Id>,
    /// What `Pass::Transform` makes of each parameter.
    transformed: Vec<Id>,
    /// The shape and scale of the last prior, if that is an `invgamma`.
    inverse_gamma: Option<[f64; 2]>,
}

/// A value, with logarithms that stay exact where it rounds to 0 or 1, or overflows.
#[derive(Clone, Copy)]
pub(super) struct LogScaleValue<'a> {
    pub value: Symbol<'a>,
    /// ln(value)
    pub log: Symbol<'a>,
    /// ln(1 - value)
    pub log_complement: Symbol<'a>,
}

impl<'a> LogScaleValue<'a> {
    pub fn from_value(value: Symbol<'a>) -> Self {
        Self { value, log: value.log(), log_complement: (-value).log1p() }
    }

    pub fn from_log(log: Symbol<'a>) -> Self {
        Self { log, ..Self::from_value(log.exp().max(MIN_POSITIVE_VALUE).min(MAX_POSITIVE_VALUE)) }
    }

    pub fn from_logit(logit: Symbol<'a>) -> Self {
        let value = logit.logistic().max(MIN_POSITIVE_VALUE).min(MAX_FRACTION);
        Self { value, log: -(-logit).softplus(), log_complement: -logit.softplus() }
    }

    pub fn select(condition: Symbol<'a>, if_true: Self, if_false: Self) -> Self {
        Self {
            value: condition.pick(if_true.value, if_false.value),
            log: condition.pick(if_true.log, if_false.log),
            log_complement: condition.pick(if_true.log_complement, if_false.log_complement),
        }
    }
}

/// The ends of a parameter's range.
#[derive(Clone, Copy)]
pub(super) struct Bounds<'a> {
    pub low: Option<Symbol<'a>>,
    pub high: Option<Symbol<'a>>,
}

impl<'a> Bounds<'a> {
    /// The parameter at an unbounded coordinate, and the logarithm of its derivative.
    fn constrain(self, x: Symbol<'a>) -> (Symbol<'a>, Symbol<'a>) {
        match (self.low, self.high) {
            (None, None) => (x, x.sheet.real(0.0)),
            (Some(low), None) => (low + x.exp(), x),
            (None, Some(high)) => (high - x.exp(), x),
            (Some(low), Some(high)) => {
                (low + (high - low) * x.logistic(), (high - low).log() - x.softplus() - (-x).softplus())
            }
        }
    }

    fn release(self, value: Symbol<'a>) -> Symbol<'a> {
        match (self.low, self.high) {
            (None, None) => value,
            (Some(low), None) => (value - low).log(),
            (None, Some(high)) => (high - value).log(),
            (Some(low), Some(high)) => (value - low).log() - (high - value).log(),
        }
    }

    /// The ends that are constants: None for a missing end, and NaN for one that depends on another parameter.
    fn get_constants(self) -> [Option<f64>; 2] {
        [self.low, self.high].map(|end| end.map(|end| end.constant().unwrap_or(f64::NAN)))
    }

    /// As `constrain`, but the value never rounds to an end at 0 or 1.
    fn constrain_on_log_scale(self, x: Symbol<'a>) -> LogScaleValue<'a> {
        match self.get_constants() {
            [Some(0.0), None] => LogScaleValue::from_log(x),
            [Some(0.0), Some(1.0)] => LogScaleValue::from_logit(x),
            [Some(0.0), Some(high)] if high > 0.0 => LogScaleValue::from_log(libm::log(high) - (-x).softplus()),
            _ => LogScaleValue::from_value(self.constrain(x).0),
        }
    }

    fn release_on_log_scale(self, x: LogScaleValue<'a>) -> Symbol<'a> {
        match self.get_constants() {
            [Some(0.0), None] => x.log,
            [Some(0.0), Some(1.0)] => x.log - x.log_complement,
            [Some(0.0), Some(high)] if high > 0.0 => x.log - (high - x.value).log(),
            _ => self.release(x.value),
        }
    }

    fn classify_coordinate(self, is_angle: bool) -> CoordinateKind {
        match self.get_constants() {
            [None, None] => CoordinateKind::Linear,
            [Some(low), Some(high)] if is_angle && (high - low - TAU).abs() < CIRCLE_TOLERANCE => {
                CoordinateKind::Circular
            }
            _ => CoordinateKind::Logarithmic,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Draw,
    Locate,
    Density,
    /// From a point to the parameters, with the fixed ones left open.
    Transform,
}

impl Prior {
    /// `fixed` has the value of each element of a parameter that is not inferred.
    pub fn new(model: &Model, fixed: &[Option<f64>]) -> Result<Self> {
        let is_free = |parameter: &&Variable| parameter.positions().any(|position| fixed[position].is_none());
        if let Some(parameter) = model.parameters.iter().filter(is_free).find(|parameter| !parameter.has_prior()) {
            let name = &parameter.name;
            return Err(Error::job(format!(
                "the parameter `{name}` has no prior: write `param {name} ~ ...` to infer it, or give it a value in `params`"
            )));
        }
        let free: Vec<usize> = (0..fixed.len()).filter(|&position| fixed[position].is_none()).collect();
        let builder = RefCell::new(Builder::default());
        let mut lowerer = Lowerer::new(model, &builder, Place::Parameters);
        let (nodes, outputs) = lowerer.prior(fixed, &free).map_err(|mistake| model.source.explain(mistake))?;
        let coordinate_kinds = lowerer.classify_coordinates(fixed).map_err(|mistake| model.source.explain(mistake))?;
        Ok(Self {
            free,
            output_names: outputs.names,
            is_angle_output: outputs.is_angle,
            coordinate_kinds,
            graph: builder.take().graph,
            timeline: Timeline::default(),
            model: model.clone(),
            nodes,
        })
    }

    /// The graph, and the node of each parameter in it. These read a point from the columns, and the fixed
    /// parameters as parameters.
    pub fn transform(&self) -> (&Graph, &[Id]) {
        (&self.graph, &self.nodes.transformed)
    }

    /// The shape and the scale, if one parameter is inferred and its prior is an `invgamma`.
    pub fn inverse_gamma(&self) -> Option<[f64; 2]> {
        self.nodes.inverse_gamma.filter(|_| self.free.len() == 1)
    }

    pub fn evaluator(&self) -> PriorEvaluator<'_> {
        let nodes = &self.nodes;
        let of =
            |roots: &[Id]| Evaluator::new(&self.graph, &self.timeline, self.graph.live(roots.to_vec()), Precision::F64);
        let checks = self.graph.checks.iter().flat_map(|check| check.values.iter().map(|&(_, id)| id));
        PriorEvaluator {
            prior: self,
            density: of(
                &[&nodes.parameters[..], &[nodes.log_density, nodes.valid], &checks.collect::<Vec<_>>()].concat()
            ),
            outputs: of(&nodes.outputs),
            drawing: of(&nodes.drawn_point),
            locating: of(&nodes.located_point),
        }
    }
}

impl<'a> Lowerer<'a> {
    fn prior(&mut self, fixed: &[Option<f64>], free: &[usize]) -> Lowered<(Nodes, Outputs)> {
        let (sheet, never) = (self.sheet, self.sheet.truth(false));
        let ids = |symbols: Vec<Symbol>| symbols.into_iter().map(|symbol| symbol.id).collect();
        let drawn_point = ids(self.under(never, |this| this.prior_pass(Pass::Draw, fixed, free))?);
        let located_point = ids(self.under(never, |this| this.prior_pass(Pass::Locate, fixed, free))?);
        self.under(never, |this| this.prior_pass(Pass::Transform, fixed, free))?;
        let transformed = self.parameter_nodes();
        let log_density = sheet.sum(self.prior_pass(Pass::Density, fixed, free)?).id;
        let (parameters, valid) = (self.parameter_nodes(), sheet.node(Builder::validity).id);
        let last =
            self.model.parameters.iter().find(|each| free.last().is_some_and(|at| each.positions().contains(at)));
        let law = last.and_then(|last| last.declaration.definition.as_deref());
        let inverse_gamma =
            law.map(|law| self.under(never, |this| this.law(law))).transpose()?.and_then(|law| law.inverse_gamma());

        let mut descriptions = Outputs::default();
        let mut outputs = Vec::new();
        for (index, output) in self.model.outputs.iter().enumerate() {
            // Those that read a state, an input or the time fail here, and are reported beside the states.
            match self.under(never, |this| this.output(index, output.name.span)) {
                Ok(value) => {
                    for element in 0..value.items.len() {
                        descriptions.names.push(value.shape.name(&output.name.text, element));
                        descriptions.is_angle.push(output.annotation == Some(Annotation::Angle));
                    }
                    outputs.extend(value.items.iter().map(|item| item.real().id));
                }
                Err(mistake) if mistake.is_past_limit() => return Err(mistake),
                Err(_) => {}
            }
        }
        Ok((
            Nodes { parameters, log_density, valid, outputs, drawn_point, located_point, transformed, inverse_gamma },
            descriptions,
        ))
    }

    /// Needs every parameter to have a value, as after a pass.
    fn classify_coordinates(&mut self, fixed: &[Option<f64>]) -> Lowered<Vec<CoordinateKind>> {
        let mut kinds = Vec::new();
        for parameter in &self.model.parameters {
            let is_free = parameter.positions().any(|position| fixed[position].is_none());
            let Some(expression) = parameter.declaration.definition.as_deref().filter(|_| is_free) else { continue };
            let law = self.under(self.sheet.truth(false), |this| this.law(expression))?;
            for (element, position) in parameter.positions().enumerate() {
                if fixed[position].is_none() {
                    kinds.push(
                        self.bounds(&law, element)?.classify_coordinate(parameter.annotation == Annotation::Angle),
                    );
                }
            }
        }
        Ok(kinds)
    }

    fn parameter_nodes(&self) -> Vec<Id> {
        self.parameters.iter().flatten().flat_map(|value| value.items.iter().map(|item| item.real().id)).collect()
    }

    /// Gives every parameter a value, in order. The result is the point, or for `Density` the terms of the density.
    fn prior_pass(&mut self, pass: Pass, fixed: &[Option<f64>], free: &[usize]) -> Lowered<Vec<Symbol<'a>>> {
        let (sheet, parameters, mut results) = (self.sheet, &self.model.parameters, Vec::new());
        let is_fixed = |parameter: &Variable| parameter.positions().all(|position| fixed[position].is_some());
        let constant = |builder: &mut Builder, position: usize, ty| match pass {
            Pass::Transform => builder.parameter(position, ty),
            _ => builder.constant(ty, fixed[position].unwrap_or(0.0)),
        };
        self.parameters = parameters.iter().map(|each| is_fixed(each).then(|| self.leaves(each, constant))).collect();

        for (index, parameter) in parameters.iter().enumerate().filter(|(_, parameter)| !is_fixed(parameter)) {
            let expression =
                parameter.declaration.definition.as_deref().expect("parameters without a prior were refused");
            self.set_line(expression.span);
            let law = self.law(expression)?;
            if parameter.ty() == Type::Int && !law.is_discrete() {
                return Err(expression
                    .span
                    .mistake(format!("`{}` is an `int`, so it needs a discrete prior", parameter.name)));
            }
            let uses_log_scale = law.needs_log_scale() && matches!(pass, Pass::Draw | Pass::Density);
            let drawn =
                if pass == Pass::Draw && !uses_log_scale { Some(self.draw(&law, parameter.shape)?) } else { None };
            let mut items = self.leaves(parameter, constant).items.to_vec();
            for (element, position) in parameter.positions().enumerate() {
                let Ok(coordinate) = free.binary_search(&position) else { continue };
                let column = |index| sheet.column(index, Type::Real);
                let bounds = self.bounds(&law, element)?;
                let (value, result) = match (pass, &drawn) {
                    (Pass::Draw, _) if uses_log_scale => {
                        let drawn = self.draw_on_log_scale(&law, parameter.shape, element)?;
                        (drawn.value, bounds.release_on_log_scale(drawn))
                    }
                    (Pass::Density, _) if uses_log_scale => {
                        let x = bounds.constrain_on_log_scale(column(coordinate));
                        let (_, log_jacobian) = bounds.constrain(column(coordinate));
                        (x.value, self.compute_density_on_log_scale(&law, element, x)? + log_jacobian)
                    }
                    (Pass::Density | Pass::Transform, _) => bounds.constrain(column(coordinate)),
                    (_, Some(drawn)) if law.is_discrete() => {
                        // A whole number owns the unit interval around it.
                        let value = drawn.at(element).real();
                        (value, value + (sheet.draw(crate::ir::Op::Uniform, []) - 0.5))
                    }
                    (_, Some(drawn)) => (drawn.at(element).real(), bounds.release(drawn.at(element).real())),
                    (_, None) => (column(free.len() + coordinate), bounds.release(column(free.len() + coordinate))),
                };
                items[element] =
                    if law.is_discrete() { Number::Int(Int::of_whole((value + 0.5).floor())) } else { value.into() };
                results.push(result);
            }
            let value = Value::new(parameter.shape, items);
            if pass == Pass::Density && !uses_log_scale {
                let present: Vec<Symbol> =
                    parameter.positions().map(|position| sheet.truth(fixed[position].is_none())).collect();
                if law.is_joint() && present.iter().any(|present| present.constant() == Some(0.0)) {
                    return Err(expression.span.mistake(format!("fix all of `{}`, or none of it", parameter.name)));
                }
                // An angle's prior is not wrapped: its draws are not, and a periodic density has no finite integral.
                let densities = self.log_densities(&law, &value, &present, false)?;
                results.extend(densities.into_iter().zip(present).map(|(density, present)| present.pick(density, 0.0)));
            }
            let kind = if parameter.ty() == Type::Int { Kind::Int } else { Kind::Real };
            self.parameters[index] = Some(value.map(|item| item.widened(kind)));
        }
        Ok(results)
    }
}

/// Evaluates a [`Prior`] at one point after another.
pub struct PriorEvaluator<'a> {
    prior: &'a Prior,
    density: Evaluator<'a>,
    outputs: Evaluator<'a>,
    drawing: Evaluator<'a>,
    locating: Evaluator<'a>,
}

fn run(evaluator: &mut Evaluator, columns: &[f64], key: [u32; 4], results: &[Id]) -> Vec<f64> {
    columns.clone_into(&mut evaluator.columns);
    evaluator.run_row(0, key, 0).expect("a prior reads no inputs");
    results.iter().map(|&id| evaluator.value(id)).collect()
}

impl PriorEvaluator<'_> {
    pub fn get_coordinate_kinds(&self) -> &[CoordinateKind] {
        &self.prior.coordinate_kinds
    }

    /// The values of all parameters at a point, and its log-density. None where the prior rules the point out.
    pub fn at(&mut self, point: &[f64]) -> Option<(Vec<f64>, f64)> {
        let nodes = &self.prior.nodes;
        let parameters = run(&mut self.density, point, [0; 4], &nodes.parameters);
        let log_density = self.density.value(nodes.log_density);
        let sound = self.density.value(nodes.valid) == 1.0 && parameters.iter().all(|value| value.is_finite());
        (sound && log_density.is_finite()).then_some((parameters, log_density))
    }

    /// Why the last point was ruled out.
    pub fn objection(&self) -> Error {
        let message = match &self.density.fault {
            Some(Fault { check, values }) => {
                let check = &self.prior.graph.checks[*check];
                format!(
                    "line {}: {}\n  {}",
                    check.line,
                    check.describe(values),
                    self.prior.model.source.line(check.line)
                )
            }
            None => "the prior has no density there".to_owned(),
        };
        Error::new(Code::InvalidOperation, message)
    }

    pub fn outputs(&mut self, point: &[f64]) -> Vec<f64> {
        run(&mut self.outputs, point, [0; 4], &self.prior.nodes.outputs)
    }

    /// A point from the prior. Each `stream` gives another.
    pub fn draw(&mut self, seed: u64, stream: u64) -> Vec<f64> {
        run(&mut self.drawing, &[], Drawer::key(seed, stream), &self.prior.nodes.drawn_point)
    }

    /// The point at which the inferred parameters have these values.
    pub fn locate(&mut self, values: &[f64]) -> Vec<f64> {
        run(&mut self.locating, &[values, values].concat(), [0; 4], &self.prior.nodes.located_point)
    }
}
