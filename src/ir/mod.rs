//! A model as typed scalar operations, and its staging for the back ends.
//!
//! A [`Graph`] says what one particle does in one row. Each node knows what it varies with, and that decides where it
//! is computed: on the host in f64 (parameters alone, or time alone), once a filter (both), or in every particle. A
//! [`Plan`] is the part left for a back end, with registers assigned; a [`Tape`] holds what the host worked out.

mod builder;
pub mod evaluate;
mod graph;
mod guard;
mod needs;
pub mod op;
pub mod paired;
pub mod plan;
mod registers;
mod schedule;
mod simplify;
mod staged;
pub mod stepper;
mod symbol;
mod tape;
mod timeline;

pub use builder::{Builder, MAX_OPERATIONS};
pub use graph::{Carried, Check, Clock, Graph, Id, Kind, Loop, Node, ROW, Scope, Section, Step, Tables, Varies};
pub use guard::StateBounds;
pub use op::{Op, Type};
pub use plan::Plan;
pub use schedule::{ROUNDING_TOLERANCE, StepRule};
pub use staged::Staged;
pub use stepper::Stepper;
pub use symbol::{Sheet, Symbol};
pub use tape::Tape;
pub use timeline::{Input, Timeline, compute_input_tolerance, round_time};

/// A value that each particle holds from one row to the next, or that is kept only to be reported.
#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub role: Role,
    pub ty: Type,
    pub is_angle: bool,
    /// Its value at the end of a row.
    pub value: Id,
}

impl Column {
    /// One that is not reported under a name of its own.
    pub fn hidden(role: Role, value: Symbol) -> Self {
        let ty = value.ty();
        let value = if ty == Type::Real { value.then(Op::Flush) } else { value };
        Self { name: String::new(), role, ty, is_angle: false, value: value.id }
    }

    /// Adds the sine and cosine of each angle, which its summaries need.
    pub fn add_circles(columns: &mut Vec<Self>, sheet: Sheet) {
        for index in 0..columns.len() {
            let Self { is_angle: true, value, .. } = columns[index] else { continue };
            let angle = sheet.at(value);
            columns
                .extend([Self::hidden(Role::Sine(index), angle.sin()), Self::hidden(Role::Cosine(index), angle.cos())]);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    State,
    Output,
    /// A draw from the law of the observation with this index.
    Observation(usize),
    /// Whether that draw is below the observed value (a tie counts in part).
    Rank(usize),
    /// The sine and cosine of the angle in this column.
    Sine(usize),
    Cosine(usize),
    /// Each particle's own mean and sd, of the Gaussian that the column before them is a draw from.
    Mean,
    Spread,
    /// The particle's log-weight before the row's observation, as the bank holds it.
    PriorWeight,
}

/// How far an observation is from its mean, and the sd that its law gives it.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub residual: Id,
    pub sd: Id,
}

/// One observed number, as the methods that work with means and variances see it. Those of a row are independent.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    /// Whether the row has it.
    pub counts: Id,
    pub is_angle: bool,
    pub plain: Gap,
    /// On the scale where its law is closest to a normal one.
    pub steady: Gap,
}

/// One summand of the log-weight.
#[derive(Clone, Debug)]
pub struct Term {
    pub line: u32,
    /// The observations that it reads.
    pub observations: Vec<usize>,
    pub value: Id,
    /// None if it has no mean and variance.
    pub measurements: Vec<Measurement>,
    /// If it is exactly the normal densities of its measurements, what it adds to those.
    pub beside_normal: Option<Id>,
}

/// One row of a model for one particle: `initial` and `transition`, each in a loop that runs once or not at all, and
/// then the rest.
#[derive(Clone, Debug)]
pub struct Program {
    pub graph: Graph,
    /// States come first.
    pub columns: Vec<Column>,
    pub terms: Vec<Term>,
    /// The sum of the terms.
    pub log_density: Id,
    /// Whether every check held.
    pub valid: Id,
    /// Whether every column is finite. A particle that the row kills may overflow.
    pub finite: Id,
    /// Whether its columns are to be summarised.
    pub is_summarised: bool,
}

impl Program {
    /// The positions of the columns whose role passes `test`.
    pub fn columns_where(&self, test: impl Fn(Role) -> bool) -> Vec<usize> {
        (0..self.columns.len()).filter(|&index| test(self.columns[index].role)).collect()
    }

    /// How many columns, from the first on, are states.
    pub fn states(&self) -> usize {
        self.columns.iter().take_while(|column| column.role == Role::State).count()
    }

    /// The states as they go through `initial` and through `transition`. The others never change.
    pub fn blocks(&self) -> [&[Carried]; 2] {
        let mut loops = self.graph.loops_in(ROW).map(|scope| &self.graph.loop_at(scope).carried[..]);
        std::array::from_fn(|_| {
            let carried = loops.next().expect("a model's row has two loops");
            &carried[..carried.iter().take_while(|each| self.graph[each.inside].ty != Type::Bool).count()]
        })
    }

    /// The first draw among the `marked` nodes that passes `test`.
    pub fn first_draw(&self, marked: &[bool], test: impl Fn(Op) -> bool) -> Option<Id> {
        self.graph
            .ids()
            .find(|&id| marked[id.index()] && self.graph.op(id).is_some_and(|op| op.is_random() && test(op)))
    }

    /// How many planes, from the first on, hold the states.
    pub fn state_planes(&self, precision: crate::math::Precision) -> usize {
        self.columns
            .iter()
            .filter(|column| column.role == Role::State)
            .map(|column| plan::words(column.ty, precision))
            .sum()
    }

    /// Whether no state and no weight depends on a draw, so that all particles are alike.
    pub fn is_noise_free(&self) -> bool {
        let states = self.columns.iter().filter(|column| column.role == Role::State).map(|column| column.value);
        self.first_draw(&self.graph.live(states.chain([self.log_density])), |_| true).is_none()
    }

    /// Which nodes the results need.
    pub fn live(&self) -> Vec<bool> {
        let columns = self.columns.iter().map(|column| column.value);
        self.graph.live(columns.chain([self.log_density, self.valid, self.finite]))
    }
}
