//! The programs that the Gaussian filters run: a model's blocks as plain functions, with their derivatives.

use super::auxiliary::normals_in;
use super::draft::{Draft, duals, is_prediction, values};
use super::dual::Dual;
use super::marginal::Part;
use super::replay::{Noise, Replay};
use super::residuals::ResultLayout;
use super::structure::{Flow, Structure};
use super::wrappers::{EVERY_SECTION, copy_row};
use crate::error::Result;
use crate::ir::{Column, Id, Op, Program, ROW, Role, Section, Symbol, Type};
use crate::math::joint::triangle_row;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linearisation {
    Derivatives,
    /// The caller tries points about the mean, so the states have no derivatives, and the noise is an argument.
    SigmaPoints,
}

#[derive(Clone, Copy, Debug)]
pub enum Coefficient {
    Constant(f64),
    Column(usize),
}

/// One function. Its columns are its arguments, any parameters, its results, and their slopes that are not constant.
#[derive(Debug)]
pub struct Sketch {
    pub program: Program,
    /// The states, and after them any noise.
    pub arguments: usize,
    pub first_result: usize,
    /// For each result, the direction of each slope and its place among the `coefficients`.
    pub slopes: Vec<Vec<(usize, usize)>>,
    pub coefficients: Vec<Coefficient>,
    /// The first directions are the Gaussian states, if it has derivatives by them. The rest are standard normal noise.
    pub by_states: usize,
    pub directions: usize,
    /// What the results are, beyond their values.
    pub layout: ResultLayout,
}

/// A sketch in the making.
struct Function<'a> {
    draft: Draft<'a>,
    replay: Replay<'a>,
    arguments: Vec<Symbol<'a>>,
    /// The first arguments, each with its direction.
    states: Vec<Dual<'a>>,
    by_states: usize,
}

impl<'a> Function<'a> {
    fn new(draft: Draft<'a>, structure: &'a Structure, checked: &'a [Section], has_derivatives: bool) -> Self {
        let columns = draft.source.columns[..draft.source.states()].iter().enumerate();
        let arguments: Vec<Symbol> = columns.map(|(index, column)| draft.sheet.column(index, column.ty)).collect();
        let (mut states, mut replay) = (duals(&arguments), draft.replay(checked));
        let by_states = if has_derivatives { structure.states.len() } else { 0 };
        for (direction, &index) in structure.states[..by_states].iter().enumerate() {
            states[index] = Dual::along(arguments[index], direction);
        }
        (replay.noise, replay.directions) = (Noise::Directions(&structure.marks), by_states);
        Self { draft, replay, arguments, states, by_states }
    }

    /// Makes arguments of the normal draws that `roots` need, outside substeps.
    fn take_noise(&mut self, roots: &[Id], scope: usize) {
        let graph = &self.draft.source.graph;
        let needed = graph.upstream(roots.to_vec(), |_| false);
        for draw in normals_in(self.draft.source, scope).filter(|id| needed[id.index()]) {
            self.arguments.push(self.draft.sheet.column(self.arguments.len(), Type::Real));
            self.replay.give(draw, self.arguments[self.arguments.len() - 1]);
        }
    }

    /// Makes columns of so many parameters.
    fn take_parameters(&mut self, count: usize) {
        self.replay.parameters =
            (0..count).map(|index| Some(self.draft.sheet.column(self.arguments.len() + index, Type::Real))).collect();
    }

    fn finish(mut self, results: &[Dual<'a>], log_density: Symbol<'a>) -> Sketch {
        let column = |role, value: Symbol| Column {
            name: String::new(),
            role,
            ty: value.ty(),
            is_angle: false,
            value: value.id,
        };
        let columns = &mut self.draft.columns;
        columns.extend(
            self.arguments
                .iter()
                .chain(self.replay.parameters.iter().flatten())
                .map(|&input| column(Role::State, input)),
        );
        let (first_result, mut coefficients) = (columns.len(), Vec::new());
        columns.extend(results.iter().map(|result| column(Role::Output, result.value)));
        let mut slopes_of = |result: &Dual| -> Vec<(usize, usize)> {
            let place = |(direction, slope): (usize, Symbol)| {
                coefficients.push(slope.constant().map_or(Coefficient::Column(columns.len()), Coefficient::Constant));
                columns.extend(slope.constant().is_none().then(|| column(Role::Output, slope)));
                (direction, coefficients.len() - 1)
            };
            result.slopes().map(place).collect()
        };
        let (slopes, sheet) = (results.iter().map(&mut slopes_of).collect(), self.draft.sheet);
        let program = self.draft.finish_with(log_density, sheet.node(|builder| builder.validity()), sheet.truth(true));
        Sketch {
            program,
            arguments: self.arguments.len(),
            first_result,
            slopes,
            coefficients,
            by_states: self.by_states,
            directions: self.replay.directions,
            layout: ResultLayout::default(),
        }
    }
}

impl Sketch {
    /// `initial` and `transition` give the states. `observation` gives three results for each measurement: its
    /// residual, its sd, and whether it counts; what else the row adds is its log-density. The last two of each three
    /// are its last coefficients. So many `parameters` become columns.
    pub fn blocks(
        source: &Program,
        structure: &Structure,
        linearisation: Linearisation,
        parameters: usize,
    ) -> Result<[Self; 3]> {
        let has_derivatives = linearisation == Linearisation::Derivatives;
        let block = |index: usize, checked: &[Section]| -> Result<Self> {
            let builder = Default::default();
            let mut function =
                Function::new(Draft::new(source, &builder), structure, checked, has_derivatives && index > 0);
            let sheet = function.draft.sheet;
            if !has_derivatives {
                let ends = |block: usize| source.blocks()[block].iter().map(|carried| carried.next).collect::<Vec<_>>();
                match source.graph.loops_in(ROW).nth(index) {
                    Some(scope) => function.take_noise(&ends(index), scope),
                    None => function.take_noise(&[source.log_density], ROW),
                }
            }
            function.take_parameters(parameters);
            let Function { draft, replay, states, .. } = &mut function;
            let (mut results, rest) = match index {
                0 => (draft.initial(replay, states)?, sheet.real(0.0)),
                1 => (draft.transition(replay, states)?, sheet.real(0.0)),
                _ => measured(Part::all(draft, structure, replay, &values(states))?, sheet.real(0.0)),
            };
            let layout = match index {
                2 if has_derivatives => ResultLayout::new(source, structure),
                2 => {
                    let may_jump = Flow::new(source).mark_discontinuous(&structure.marks);
                    ResultLayout::extend_results(source, structure, &may_jump, replay, &mut results)
                }
                _ if has_derivatives => ResultLayout::default(),
                _ => {
                    let may_jump = Flow::new(source).mark_discontinuous(&structure.marks);
                    ResultLayout::for_states(source, index, &may_jump)
                }
            };
            let spreads = (0..3 * layout.measurements.len()).filter(|result| result % 3 > 0);
            let mut sketch = Self { layout, ..function.finish(&results, rest) };
            sketch.coefficients.extend(spreads.map(|result| Coefficient::Column(sketch.first_result + result)));
            Ok(sketch)
        };
        Ok([block(0, &[Section::Initial])?, block(1, &[Section::Transition])?, block(2, &[Section::Observation])?])
    }
}

/// Three results for each measurement, and the rest of the log-density.
fn measured<'a>(parts: Vec<Part<'a>>, zero: Symbol<'a>) -> (Vec<Dual<'a>>, Symbol<'a>) {
    let rest = zero.sheet.sum(parts.iter().map(|part| part.rest));
    let results = parts.into_iter().flat_map(|part| part.measurements);
    (results.flat_map(|(counts, residual, sd)| [residual, sd.into(), counts.pick(1.0, 0.0).into()]).collect(), rest)
}

/// The columns after the states as the results of one function, and for each whether it is linear and Gaussian.
pub fn reports(source: &Program, structure: &Structure) -> Result<(Sketch, Vec<bool>)> {
    let (flow, builder) = (Flow::new(source), Default::default());
    let bends = source.graph.ids().filter(|&id| !flow.bent(id, &structure.marks).is_empty());
    let bent = flow.reached(bends.chain(flow.draws(|op| op != Op::Normal)));
    let columns = &source.columns[source.states()..];
    let is_reported = |role| matches!(role, Role::Output | Role::Observation(_));
    let is_linear: Vec<bool> =
        columns.iter().map(|column| is_reported(column.role) && !bent[column.value.index()]).collect();
    let roots: Vec<Id> =
        columns.iter().zip(&is_linear).filter(|(_, is_linear)| **is_linear).map(|(column, _)| column.value).collect();

    let mut function =
        Function::new(Draft::new(source, &builder), structure, &[Section::Outputs, Section::Predictions], true);
    let zero = function.draft.sheet.real(0.0);
    let mut copies = function.draft.after(&mut function.replay, &function.states, &roots)?.into_iter();
    let results: Vec<Dual> =
        is_linear.iter().map(|&is_linear| is_linear.then(|| copies.next()).flatten().unwrap_or(zero.into())).collect();
    Ok((function.finish(&results, zero), is_linear))
}

/// The source's columns, for draws of the states from a Gaussian. After so many `parameters` come its means and factor.
pub fn sampled(source: &Program, structure: &Structure, parameters: usize) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, count) = (draft.sheet, source.states());
    let given = |index: usize, ty| sheet.node(|builder| builder.parameter(parameters + index, ty));
    let mut states: Vec<Symbol> = (0..count).map(|index| given(index, source.columns[index].ty)).collect();
    let noise: Vec<Symbol> = structure.states.iter().map(|_| sheet.normal()).collect();
    for (row, &index) in structure.states.iter().enumerate() {
        states[index] =
            sheet.sum(triangle_row(row).zip(&noise).map(|(at, &z)| z * given(count + at, Type::Real))) + states[index];
    }
    draft.keep_states(&states, &[])?;
    draft.keep_outputs(&states, sheet.truth(true))?;
    draft.keep_predictions(&states, sheet.truth(true))?;
    Ok(draft.finish(sheet.real(0.0)))
}

/// The model with its Gaussian noise at zero, and with room among its states for a factor. It has the columns of a
/// Gaussian filter, and shows at which line one has failed.
pub fn central_path(source: &Program, structure: &Structure) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, mut replay) = (draft.sheet, draft.replay(EVERY_SECTION));
    let is_noise = |id: &Id| structure.marks[id.index()] && source.graph.op(*id) == Some(Op::Normal);
    let factor: Vec<Symbol> =
        (0..triangle_row(structure.states.len()).start).map(|index| draft.own(index, Type::Real)).collect();
    // One direction, in which every uncertain quantity moves at a rate of its own, shows any derivative that is not finite.
    let compute_rate = |id: Id| libm::log(2.0 + id.index() as f64);
    let checks_derivatives = structure.has_singular_derivatives(source);
    replay.checks_derivatives = checks_derivatives;
    replay.directions = usize::from(checks_derivatives);
    for draw in source.graph.ids().filter(is_noise) {
        let slope = checks_derivatives.then(|| (0, sheet.real(compute_rate(draw))));
        replay.give(draw, Dual::new(sheet.real(0.0), slope));
    }
    for (position, &state) in structure.states.iter().enumerate().filter(|_| checks_derivatives) {
        let column = source.blocks()[0][state].initial;
        let sd_bound = sheet.sum(factor[triangle_row(position)].iter().map(|loading| loading.abs()));
        replay.give(column, Dual::new(sheet.column(state, Type::Real), [(0, sd_bound * compute_rate(column))]));
    }
    let log_density = copy_row(&mut draft, &mut replay, &factor)?;
    // On this path every exact observation is impossible, and the first such term is blamed. In the filter, only one
    // that the earlier observations determine can be.
    draft.terms.reverse();
    Ok(draft.finish(log_density))
}

/// For the ensemble filter: a row that does not weigh. Its last columns are the results that the layout
/// describes, and then the rest of the log-density.
pub fn ensemble(source: &Program, structure: &Structure) -> Result<(Program, ResultLayout)> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (zero, always) = (draft.sheet.real(0.0), draft.sheet.truth(true));
    let states = draft.moved(draft.moves(), &draft.started()?)?;
    let mut replay = draft.replay(&[Section::Observation]);
    let (mut results, rest) = measured(Part::all(&draft, structure, &mut replay, &states)?, zero);
    // A member keeps a jump from one row to the next.
    let mut flow = Flow::new(source);
    flow.link(|_| true);
    let may_jump = flow.mark_discontinuous(&structure.marks);
    let layout = ResultLayout {
        is_discontinuous_angle: ResultLayout::for_states(source, 1, &may_jump).is_discontinuous_angle,
        ..ResultLayout::extend_results(source, structure, &may_jump, &replay, &mut results)
    };
    draft.keep_states(&states, &[])?;
    draft.keep_outputs(&states, always)?;
    draft.keep_predictions(&states, always)?;
    let last: Vec<Column> =
        values(&results).into_iter().chain([rest]).map(|value| Column::hidden(Role::Output, value)).collect();
    let mut program = draft.finish(zero);
    program.columns.extend(last);
    Ok((program, layout))
}

/// A row that leaves the states as they are, and works out the outputs from them. Its predictions mean nothing.
pub fn reporting(source: &Program) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, states) = (draft.sheet, draft.found()?);
    draft.keep_states(&states, &[])?;
    draft.keep_outputs(&states, sheet.truth(true))?;
    for column in source.columns.iter().filter(|column| is_prediction(column.role)) {
        let zero = if column.ty == Type::Int { sheet.int(0) } else { sheet.real(0.0) };
        draft.columns.push(Column { value: zero.id, ..column.clone() });
    }
    Ok(draft.finish(sheet.real(0.0)))
}
