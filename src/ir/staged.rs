//! A program together with its rows, ready for a back end.

use super::{Plan, Program, Tape, Timeline};
use crate::error::Result;
use crate::math::Precision;

/// Roughly the machine operations that weighing and resampling take for one particle.
const ENGINE_COST: u64 = 80;

#[derive(Debug)]
pub struct Staged {
    pub program: Program,
    pub timeline: Timeline,
    pub plan: Plan,
    pub tape: Tape,
    /// What the rows before each cost a particle.
    costs_before: Vec<u64>,
}

impl Staged {
    pub fn new(program: Program, timeline: Timeline, precision: Precision) -> Result<Self> {
        let plan = Plan::new(&program, precision);
        let tape = Tape::new(&program, &plan, &timeline)?;
        let cost =
            |block: &&super::plan::Block| block.instructions().map(|each| u64::from(each.op.cost())).sum::<u64>() + 1;
        let costs: Vec<u64> = plan.root.all().iter().map(cost).collect();
        let mut costs_before = vec![0];
        for row in 0..timeline.rows() {
            costs_before.push(costs_before[row] + tape.total(row, &costs) + ENGINE_COST + plan.planes as u64 * 4);
        }
        Ok(Self { program, timeline, plan, tape, costs_before })
    }

    pub fn rows(&self) -> usize {
        self.timeline.rows()
    }

    /// Roughly the machine operations that a row takes for one particle.
    pub fn row_cost(&self, row: usize) -> u64 {
        self.costs_before[row + 1] - self.costs_before[row]
    }

    pub fn cost(&self, rows: std::ops::Range<usize>) -> f64 {
        (self.costs_before[rows.end] - self.costs_before[rows.start]) as f64
    }
}
