//! Takes paths back through the particles of one filter.

use crate::bank::Snapshot;
use crate::inference::path::{PAIRS, TransitionDensity};
use crate::ir::Staged;
use crate::math::dice::Dice;
use rayon::prelude::*;
use std::f64::consts::LN_2;

/// The other ancestors that a path tries in each row.
const TRIES: usize = 4;
/// The paths that one thread takes together, with random numbers of their own.
const GROUP: usize = PAIRS;

pub struct Paths<'a> {
    shared: Shared<'a>,
    groups: Vec<Group>,
}

struct Shared<'a> {
    staged: &'a Staged,
    parameters: Vec<f64>,
    density: Option<&'a TransitionDensity>,
    columns: &'a [usize],
}

struct Group {
    dice: Dice,
    /// The particle that each path has reached.
    places: Vec<usize>,
    /// From the last row back: for each path its particle, and that one's columns.
    visited: Vec<u32>,
    values: Vec<f64>,
}

pub struct Drawn {
    groups: Vec<Group>,
    columns: usize,
    pub distinct: Vec<usize>,
}

impl Drawn {
    pub fn value(&self, path: usize, row: usize, column: usize) -> f64 {
        let (group, back) = (&self.groups[path / GROUP], self.distinct.len() - 1 - row);
        group.values[(back * group.places.len() + path % GROUP) * self.columns + column]
    }
}

/// Takes the paths of several filters through a stretch that starts at row `first`. `mark` is the row before it.
pub fn walk_all(all: &mut [Option<Paths>], mark: &[Snapshot], history: &[Vec<Snapshot>], first: usize) {
    all.par_iter_mut().enumerate().for_each(|(filter, paths)| {
        let rows: Vec<&Snapshot> = history.iter().map(|snapshots| &snapshots[filter]).collect();
        paths.iter_mut().for_each(|paths| paths.walk(mark.get(filter), &rows, first));
    });
}

impl<'a> Paths<'a> {
    /// They start at particles of the filter's `end`.
    pub fn new(
        staged: &'a Staged,
        end: &Snapshot,
        count: usize,
        density: Option<&'a TransitionDensity>,
        columns: &'a [usize],
    ) -> Self {
        let dice = |part: usize| Dice::apart(staged.timeline.seed, end.member.stream | 1 << 31, part);
        let mut first = dice(0);
        let mut places = first.choose(&end.weights(), count);
        first.shuffle(&mut places);
        let group = |(part, places): (usize, &[usize])| Group {
            dice: dice(part + 1),
            places: places.to_vec(),
            visited: Vec::new(),
            values: Vec::new(),
        };
        let shared = Shared { staged, parameters: end.member.parameters.clone(), density, columns };
        Self { shared, groups: places.chunks(GROUP).enumerate().map(group).collect() }
    }

    pub fn walk(&mut self, before: Option<&Snapshot>, rows: &[&Snapshot], first: usize) {
        let shared = &self.shared;
        self.groups.par_iter_mut().for_each(|group| {
            let mut scorer = shared.density.map(|density| density.scorer(&shared.parameters));
            for (offset, own) in rows.iter().enumerate().rev() {
                group.step(
                    shared,
                    scorer.as_mut(),
                    first + offset,
                    own,
                    offset.checked_sub(1).map(|at| rows[at]).or(before),
                );
            }
        });
    }

    pub fn finish(self) -> Drawn {
        let distinct = |back: usize| {
            let at = |group: &'_ Group| back * group.places.len()..(back + 1) * group.places.len();
            let mut all: Vec<u32> = self.groups.iter().flat_map(|group| &group.visited[at(group)]).copied().collect();
            all.sort_unstable();
            all.chunk_by(|a, b| a == b).count()
        };
        let distinct = (0..self.shared.staged.rows()).rev().map(distinct).collect();
        Drawn { groups: self.groups, columns: self.shared.columns.len(), distinct }
    }
}

impl Group {
    /// Notes where the paths are in a row, and moves them to the row before.
    fn step(
        &mut self,
        shared: &Shared,
        scorer: Option<&mut impl FnMut(usize, &[[f64; GROUP]], &[[f64; GROUP]]) -> [f64; GROUP]>,
        row: usize,
        own: &Snapshot,
        before: Option<&Snapshot>,
    ) {
        let staged = shared.staged;
        let (count, parents) =
            (staged.program.states() - 1, &own.planes[staged.plan.slots[staged.program.states()].plane]);
        for &place in &self.places {
            self.visited.push(place as u32);
            self.values.extend(shared.columns.iter().map(|&column| own.value(staged, column, place)));
        }
        let Some(before) = before else { return };
        let Some(scorer) = scorer.filter(|_| staged.timeline.moves(row)) else {
            return self.places.iter_mut().for_each(|place| *place = parents[*place] as usize);
        };
        let places = &mut self.places;
        let column = |of: &Snapshot, column: usize, places: &[usize; GROUP]| -> [f64; GROUP] {
            of.gather(staged, column, places.iter().copied()).try_into().expect("there is a value for each place")
        };
        let states =
            |of: &Snapshot, places: [usize; GROUP]| (0..count).map(|at| column(of, at, &places)).collect::<Vec<_>>();
        // The parents of this row's particles, with the weights that those start with, stand for the last row's filter.
        let own_slots = std::array::from_fn(|lane| places[lane.min(places.len() - 1)]);
        let after = states(own, own_slots);
        let mut score = |slots: [usize; GROUP]| {
            let (tried, weights) = (slots.map(|slot| parents[slot] as usize), column(own, count + 2, &slots));
            let moved = scorer(row, &states(before, tried), &after);
            (tried, std::array::from_fn::<_, GROUP, _>(|lane| moved[lane] + weights[lane] * LN_2))
        };
        let (mut chosen, mut current) = score(own_slots);
        for _ in 0..TRIES {
            let (tried, offered) = score(std::array::from_fn(|_| self.dice.below(parents.len())));
            // With no density at its own parent, as where the noise is singular, a path keeps that parent.
            for lane in 0..places.len() {
                if current[lane].is_finite() && self.dice.accepts(offered[lane] - current[lane]) {
                    (chosen[lane], current[lane]) = (tried[lane], offered[lane]);
                }
            }
        }
        places.iter_mut().zip(chosen).for_each(|(place, parent)| *place = parent);
    }
}
