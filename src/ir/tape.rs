//! All that depends on time alone, worked out once on the host in f64 and read in order by every filter.

use super::evaluate::Evaluator;
use super::graph::{Graph, Id, ROW, Scope, Varies};
use super::plan::{Plan, encode};
use super::{Program, Timeline};
use crate::error::{Error, Result};

/// 1 GiB.
const MAX_WORDS: usize = 1 << 28;
/// The most rows and substeps of a whole timeline.
const MAX_ENTRIES: usize = 200_000_000;

/// For each row, the record of each block in the order in which the blocks are entered.
#[derive(Clone, Debug, Default)]
pub struct Tape {
    pub words: Vec<u32>,
    /// Where each row starts, and where the last ends.
    pub starts: Vec<usize>,
    /// The number of the first row, for random numbers.
    pub first_row: usize,
    /// How often each row enters each scope: `scopes` counts for each row.
    entries: Vec<u32>,
    scopes: usize,
}

impl Tape {
    pub fn new(program: &Program, plan: &Plan, timeline: &Timeline) -> Result<Self> {
        let (graph, scopes) = (&program.graph, program.graph.blocks.len());
        let evaluator = Evaluator::new(graph, timeline, program.live(), plan.precision);
        let mut recorder = Recorder {
            graph,
            plan,
            nodes: (0..scopes).map(|scope| evaluator.stage(scope, Varies::Time)).collect(),
            loops: (0..scopes).map(|scope| graph.loops_in(scope).collect()).collect(),
            evaluator,
            entries: 0,
            tape: Self { starts: vec![0], first_row: timeline.rows_before, scopes, ..Self::default() },
        };
        for row in 0..timeline.rows() {
            recorder.evaluator.start_row(row);
            recorder.tape.entries.resize((row + 1) * scopes, 0);
            recorder.record(ROW, 0)?;
            recorder.tape.starts.push(recorder.tape.words.len());
        }
        Ok(recorder.tape)
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn row(&self, row: usize) -> &[u32] {
        &self.words[self.starts[row]..self.starts[row + 1]]
    }

    /// The total over a row of something that each entry into a scope adds.
    pub fn total(&self, row: usize, by_scope: &[u64]) -> u64 {
        let entries = &self.entries[row * self.scopes..][..self.scopes];
        entries.iter().zip(by_scope).map(|(&count, each)| u64::from(count) * each).sum()
    }
}

struct Recorder<'a> {
    graph: &'a Graph,
    plan: &'a Plan,
    evaluator: Evaluator<'a>,
    /// For each scope, its nodes that vary with time alone, and its loops.
    nodes: Vec<Vec<Id>>,
    loops: Vec<Vec<Scope>>,
    entries: usize,
    tape: Tape,
}

impl Recorder<'_> {
    fn record(&mut self, scope: Scope, turn: u32) -> Result<()> {
        let row = self.evaluator.row;
        self.tape.entries[row * self.tape.scopes + scope] += 1;
        for &id in &self.nodes[scope] {
            self.evaluator.evaluate(id, turn)?;
        }
        for &id in &self.plan.records[scope] {
            self.tape.words.extend(encode(self.graph[id].ty, self.plan.precision, self.evaluator.value(id)));
        }
        self.entries += 1;
        if self.tape.words.len() > MAX_WORDS || self.entries > MAX_ENTRIES {
            return Err(Error::limit(
                "all rows together are past the limit of 200 million substeps, or of 1 GiB for what depends on time; use longer substeps or fewer rows",
            ));
        }
        for index in 0..self.loops[scope].len() {
            let body = self.loops[scope][index];
            let count = self.evaluator.turns(body, scope)?;
            (0..count).try_for_each(|turn| self.record(body, turn))?;
        }
        Ok(())
    }
}
