//! Rewrites that keep a whole row as it is, and change only what goes in or comes out. They take any program.

use super::draft::Draft;
use super::replay::Replay;
use crate::error::Result;
use crate::ir::{Column, Graph, Id, Kind, Op, Program, Role, Section, Symbol, Type};

pub(super) const EVERY_SECTION: &[Section] =
    &[Section::Initial, Section::Transition, Section::Observation, Section::Outputs, Section::Predictions];

/// Copies the row and its columns, with the draft's `own` states after the source's. Gives the log-density.
pub(super) fn copy_row<'a>(draft: &mut Draft<'a>, replay: &mut Replay<'a>, own: &[Symbol<'a>]) -> Result<Symbol<'a>> {
    let source = draft.source;
    let columns = source.columns.iter().filter(|column| !matches!(column.role, Role::Sine(_) | Role::Cosine(_)));
    let terms = source.terms.iter().map(|term| term.value);
    let starts = source.blocks()[0].iter().map(|carried| carried.after);
    let roots = columns.clone().map(|column| column.value).chain(terms).chain(starts).chain([source.log_density]);
    replay.is_whole = true;
    replay.run(&roots.collect::<Vec<_>>())?;
    draft.columns.extend(columns.map(|column| Column { value: replay.value(column.value).id, ..column.clone() }));
    let states = source.states();
    draft.columns.splice(states..states, own.iter().map(|&value| Column::hidden(Role::State, value)));
    source.terms.iter().for_each(|term| draft.note_term(term, replay.value(term.value)));
    Ok(replay.value(source.log_density))
}

/// After the source's states comes each particle's index. The next two columns are its parent's index, and the
/// log-weight (in base 2) that it started the row with.
pub fn traced(source: &Program) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, mut replay) = (draft.sheet, draft.replay(EVERY_SECTION));
    let log_density = copy_row(&mut draft, &mut replay, &[])?;
    let more = [(Role::State, sheet.draw(Op::Place, [])), (Role::Output, draft.own(0, Type::Int))];
    let more = more.into_iter().chain([(Role::PriorWeight, sheet.node(|builder| builder.prior_weight()))]);
    draft.columns.splice(source.states()..source.states(), more.map(|(role, value)| Column::hidden(role, value)));
    Ok(draft.finish(log_density))
}

/// The columns in which each particle of a program with no weights keeps its own account. All start at zero.
#[derive(Clone, Copy, Debug)]
pub struct Ledger {
    /// The sum of its log-densities, over the rows that it got through.
    pub total: usize,
    pub rows: usize,
    /// 0 while it runs, 1 after a density of zero, and 2 after an invalid operation.
    pub fate: usize,
    /// The first of its parameters or, if it has none, of its states as `initial` left them.
    pub rest: usize,
}

impl Ledger {
    /// For a source with so many states.
    pub fn after(total: usize) -> Self {
        Self { total, rows: total + 1, fate: total + 2, rest: total + 3 }
    }
}

/// Particles that never weigh, resample or stop each other: see [`Ledger`].
pub fn weightless(source: &Program) -> Result<Program> {
    across(source, 0)
}

/// The same, with so many parameters of its own in each particle.
pub fn across(source: &Program, parameters: usize) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let sheet = draft.sheet;
    let own: Vec<Option<Symbol>> = (0..parameters).map(|index| Some(draft.own(3 + index, Type::Real))).collect();
    let mut replay = draft.replay(EVERY_SECTION);
    replay.parameters = own.clone();
    let log_density = copy_row(&mut draft, &mut replay, &[])?;
    draft.columns.truncate(source.states());

    let (total, rows, fate) = (draft.own(0, Type::Real), draft.own(1, Type::Int), draft.own(2, Type::Int));
    let (valid, is_possible) = (sheet.node(|builder| builder.validity()), log_density.above(-1e29));
    let is_sound = valid & log_density.below(f64::INFINITY) & (draft.all_finite() | !is_possible);
    let ending = is_sound.pick(is_possible.pick(sheet.int(0), sheet.int(1)), sheet.int(2));
    let fate = fate.with(Op::IntEqual, sheet.int(0)).pick(ending, fate);
    let runs = fate.with(Op::IntEqual, sheet.int(0));
    let ledger = [runs.pick(total + log_density, total), runs.pick(rows.with(Op::IntAdd, sheet.int(1)), rows), fate];
    draft.keep(Role::State, &ledger);
    match parameters {
        0 => draft
            .keep(Role::Output, &source.blocks()[0].iter().map(|each| replay.value(each.after)).collect::<Vec<_>>()),
        _ => draft
            .columns
            .extend(own.iter().flatten().map(|each| Column { value: each.id, ..Column::hidden(Role::State, *each) })),
    }
    draft.columns.iter_mut().for_each(|column| column.is_angle = false);
    Ok(draft.finish_with(sheet.real(0.0), sheet.truth(true), sheet.truth(true)))
}

/// Parameters that become states.
pub struct Walk<'a> {
    /// A graph, and in it each parameter as a function of coordinates, which are its columns.
    pub transform: (&'a Graph, &'a [Id]),
    /// The parameter that each coordinate stands for.
    pub free: &'a [usize],
    /// For each coordinate, whether it takes a step only in the first row. None if no coordinate takes any. The sds of
    /// the steps are the parameters after the model's own.
    pub only_at_start: Option<&'a [bool]>,
}

/// The coordinates come after the source's states.
pub fn wandering(source: &Program, walk: &Walk) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, (graph, nodes)) = (draft.sheet, walk.transform);
    let mut point: Vec<Symbol> = (0..walk.free.len()).map(|index| draft.own(index, Type::Real)).collect();
    if let Some(only_at_start) = walk.only_at_start {
        let stepped = |point: &[Symbol<'_>], at_start: bool| -> Vec<Id> {
            let step = |index: usize| {
                sheet.normal() * sheet.node(|builder| builder.parameter(nodes.len() + index, Type::Real))
            };
            let each = point.iter().enumerate().map(|(index, x)| (index, sheet.at(x.id)));
            each.map(|(index, x)| if only_at_start[index] == at_start { (step(index) + x).id } else { x.id }).collect()
        };
        let symbols = |ids: Vec<Id>| ids.into_iter().map(|id| sheet.at(id)).collect::<Vec<_>>();
        point = symbols(stepped(&point, false));
        point = draft.when(draft.starts(), &point, |point| Ok(symbols(stepped(point, true))))?;
    }
    let mut transform = Replay::new(graph, sheet);
    for id in graph.ids() {
        if let Kind::Column(index) = graph[id].kind {
            point.get(index).into_iter().for_each(|&coordinate| transform.give(id, coordinate));
        }
    }
    let mut replay = draft.replay(EVERY_SECTION);
    replay.parameters = vec![None; nodes.len()];
    for (&position, value) in
        walk.free.iter().zip(transform.run(&walk.free.iter().map(|&at| nodes[at]).collect::<Vec<_>>())?)
    {
        replay.parameters[position] = Some(value.value);
    }
    let log_density = copy_row(&mut draft, &mut replay, &point)?;
    // A particle whose parameters have wandered to where the model is invalid has no weight.
    let sound = sheet.node(|builder| builder.validity()) & log_density.below(f64::INFINITY) & draft.all_finite();
    Ok(draft.finish_with(sound.pick(log_density, f64::NEG_INFINITY), sheet.truth(true), sheet.truth(true)))
}
