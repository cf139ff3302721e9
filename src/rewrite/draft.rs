//! A program in the making, from the parts of another. It has that one's states first, and then any of its own.

use super::dual::Dual;
use super::replay::Replay;
use crate::error::Result;
use crate::ir::{Builder, Clock, Column, Id, Program, Role, Section, Sheet, Symbol, Term, Type};
use std::cell::RefCell;

pub struct Draft<'a> {
    pub source: &'a Program,
    pub sheet: Sheet<'a>,
    pub columns: Vec<Column>,
    pub terms: Vec<Term>,
}

pub fn duals<'a>(values: &[Symbol<'a>]) -> Vec<Dual<'a>> {
    values.iter().map(|&value| value.into()).collect()
}

pub fn values<'a>(duals: &[Dual<'a>]) -> Vec<Symbol<'a>> {
    duals.iter().map(|dual| dual.value).collect()
}

impl<'a> Draft<'a> {
    pub fn new(source: &'a Program, builder: &'a RefCell<Builder>) -> Self {
        Self { source, sheet: Sheet(builder), columns: Vec::new(), terms: Vec::new() }
    }

    pub fn replay(&self, checked: &'a [Section]) -> Replay<'a> {
        let mut replay = Replay::new(&self.source.graph, self.sheet);
        replay.checked = checked;
        replay
    }

    /// The states that the model's blocks change, as the row finds them.
    pub fn found(&self) -> Result<Vec<Symbol<'a>>> {
        let roots: Vec<Id> = self.source.blocks()[0].iter().map(|carried| carried.initial).collect();
        Ok(values(&self.replay(&[]).run(&roots)?))
    }

    /// One of the draft's own states, as the row finds it.
    pub fn own(&self, index: usize, ty: Type) -> Symbol<'a> {
        self.sheet.column(self.source.states() + index, ty)
    }

    /// Runs `body` on the `variables` in the rows where `count` is 1.
    pub fn when(
        &self,
        count: Symbol<'a>,
        variables: &[Symbol<'a>],
        body: impl FnOnce(&[Symbol<'a>]) -> Result<Vec<Symbol<'a>>>,
    ) -> Result<Vec<Symbol<'a>>> {
        let sheet = self.sheet;
        sheet.0.borrow_mut().begin_loop(count.id);
        let inside: Vec<Symbol> = variables.iter().map(|each| sheet.node(|builder| builder.carry(each.id))).collect();
        let next: Vec<Id> = body(&inside)?.iter().map(|each| each.id).collect();
        let after = sheet.0.borrow_mut().end_loop(&next);
        Ok(after.into_iter().map(|id| sheet.at(id)).collect())
    }

    pub fn starts(&self) -> Symbol<'a> {
        self.sheet.clock(Clock::Starts, Type::Int)
    }

    pub fn moves(&self) -> Symbol<'a> {
        self.sheet.clock(Clock::Moves, Type::Int)
    }

    /// `initial` is block 0, and `transition` block 1.
    pub fn block(&self, block: usize, replay: &mut Replay<'a>, states: &[Dual<'a>]) -> Result<Vec<Dual<'a>>> {
        let carried = self.source.blocks()[block];
        carried.iter().zip(states).for_each(|(carried, state)| replay.give(carried.inside, state.clone()));
        replay.run(&carried.iter().map(|carried| carried.next).collect::<Vec<_>>())
    }

    pub fn initial(&self, replay: &mut Replay<'a>, states: &[Dual<'a>]) -> Result<Vec<Dual<'a>>> {
        self.block(0, replay, states)
    }

    pub fn transition(&self, replay: &mut Replay<'a>, states: &[Dual<'a>]) -> Result<Vec<Dual<'a>>> {
        self.block(1, replay, states)
    }

    /// Copies nodes that come after the transition, with `states` as its result.
    pub fn after(&self, replay: &mut Replay<'a>, states: &[Dual<'a>], roots: &[Id]) -> Result<Vec<Dual<'a>>> {
        self.source.blocks()[1]
            .iter()
            .zip(states)
            .for_each(|(carried, state)| replay.give(carried.after, state.clone()));
        replay.run(roots)
    }

    /// The states after the model's own `initial`, in the row that runs it.
    pub fn started(&self) -> Result<Vec<Symbol<'a>>> {
        self.when(self.starts(), &self.found()?, |states| {
            Ok(values(&self.initial(&mut self.replay(&[Section::Initial]), &duals(states))?))
        })
    }

    /// The states after the model's own `transition`, in the rows where `count` is 1.
    pub fn moved(&self, count: Symbol<'a>, states: &[Symbol<'a>]) -> Result<Vec<Symbol<'a>>> {
        self.when(count, states, |states| {
            Ok(values(&self.transition(&mut self.replay(&[Section::Transition]), &duals(states))?))
        })
    }

    /// Keeps a term of the source, with its value here, to explain failures with.
    pub fn note_term(&mut self, term: &Term, value: Symbol<'a>) {
        self.terms.push(Term { value: value.id, measurements: Vec::new(), beside_normal: None, ..term.clone() });
    }

    /// The model's own log-density at `states`. Its checks apply where `guard` holds.
    pub fn weigh(&mut self, states: &[Symbol<'a>], guard: Symbol<'a>) -> Result<Symbol<'a>> {
        let (source, mut replay) = (self.source, self.replay(&[Section::Observation]));
        replay.guard = guard;
        let roots: Vec<Id> = source.terms.iter().map(|term| term.value).chain([source.log_density]).collect();
        self.after(&mut replay, &duals(states), &roots)?;
        source.terms.iter().for_each(|term| self.note_term(term, replay.value(term.value)));
        Ok(replay.value(source.log_density))
    }

    /// Copies the source's columns whose role passes `test`, which must be the next in order.
    pub fn copy_columns(
        &mut self,
        mut replay: Replay<'a>,
        states: &[Symbol<'a>],
        test: fn(Role) -> bool,
    ) -> Result<()> {
        let columns: Vec<&Column> = self.source.columns.iter().filter(|column| test(column.role)).collect();
        let copies =
            self.after(&mut replay, &duals(states), &columns.iter().map(|each| each.value).collect::<Vec<_>>())?;
        self.columns.extend(
            columns.into_iter().zip(copies).map(|(column, copy)| Column { value: copy.value.id, ..column.clone() }),
        );
        Ok(())
    }

    /// The source's states, and then the draft's own.
    pub fn keep_states(&mut self, states: &[Symbol<'a>], own: &[Symbol<'a>]) -> Result<()> {
        self.copy_columns(self.replay(&[]), states, |role| role == Role::State)?;
        self.keep(Role::State, own);
        Ok(())
    }

    pub fn keep(&mut self, role: Role, values: &[Symbol<'a>]) {
        self.columns.extend(values.iter().map(|&value| Column::hidden(role, value)));
    }

    pub fn keep_outputs(&mut self, states: &[Symbol<'a>], guard: Symbol<'a>) -> Result<()> {
        let mut replay = self.replay(&[Section::Outputs]);
        replay.guard = guard;
        self.copy_columns(replay, states, |role| role == Role::Output)
    }

    pub fn predicts(&self) -> bool {
        self.source.columns.iter().any(|column| is_prediction(column.role))
    }

    /// Draws the observations from `states`, which must not have seen them.
    pub fn keep_predictions(&mut self, states: &[Symbol<'a>], guard: Symbol<'a>) -> Result<()> {
        let mut replay = self.replay(&[Section::Predictions]);
        replay.guard = guard;
        self.copy_columns(replay, states, is_prediction)
    }

    /// Whether every real that is carried or reported is finite.
    pub fn all_finite(&self) -> Symbol<'a> {
        let is_watched =
            |column: &&Column| column.ty == Type::Real && (column.role == Role::State || !column.name.is_empty());
        self.sheet.all(self.columns.iter().filter(is_watched).map(|column| self.sheet.at(column.value).is_finite()))
    }

    pub fn finish(self, log_density: Symbol<'a>) -> Program {
        let (valid, finite) = (self.sheet.node(Builder::validity), self.all_finite());
        self.finish_with(log_density, valid, finite)
    }

    pub fn finish_with(mut self, log_density: Symbol<'a>, valid: Symbol<'a>, finite: Symbol<'a>) -> Program {
        let is_summarised = self.source.is_summarised;
        if is_summarised {
            Column::add_circles(&mut self.columns, self.sheet);
        }
        let (graph, [log_density, valid, finite]) = (self.sheet.0.take().graph, [log_density.id, valid.id, finite.id]);
        Program { graph, columns: self.columns, terms: self.terms, log_density, valid, finite, is_summarised }
    }
}

pub fn is_prediction(role: Role) -> bool {
    matches!(role, Role::Observation(_) | Role::Rank(_) | Role::PriorWeight)
}
