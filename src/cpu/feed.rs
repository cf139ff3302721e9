//! The uniforms of one filter for one row: the tape's records, each followed by what is derived from it.

use crate::ir::Staged;
use crate::ir::evaluate::Drawer;
use crate::ir::plan::{Block, Step};
use crate::ir::stepper::execute;

#[derive(Default)]
pub struct Feeder {
    uniforms: Vec<u32>,
    feed: Vec<u32>,
    derives: bool,
}

impl Feeder {
    pub fn new(staged: &Staged) -> Self {
        Self {
            uniforms: staged.plan.blank_uniforms(),
            feed: Vec::new(),
            derives: staged.plan.root.all().iter().any(|block| !block.derived.is_empty()),
        }
    }

    pub fn row<'a>(&'a mut self, staged: &'a Staged, parameters: &[u32], row: usize) -> &'a [u32] {
        if !self.derives {
            return staged.tape.row(row);
        }
        self.uniforms[staged.plan.parameters.clone()].copy_from_slice(parameters);
        self.feed.clear();
        self.block(staged, &staged.plan.root, &mut staged.tape.row(row));
        &self.feed
    }

    fn block(&mut self, staged: &Staged, block: &Block, tape: &mut &[u32]) {
        let uniforms = &mut self.uniforms;
        uniforms[block.record.clone()]
            .copy_from_slice(tape.split_off(..block.record.len()).expect("the tape has every record"));
        execute(&staged.plan, &block.derivations, uniforms, &Drawer::default());
        self.feed.extend_from_slice(&uniforms[block.record.start..block.derived.end]);
        for step in &block.steps {
            if let Step::Loop(count, body) = step {
                (0..self.uniforms[*count as usize]).for_each(|_| self.block(staged, body, tape));
            }
        }
    }
}
