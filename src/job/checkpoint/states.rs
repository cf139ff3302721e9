//! The states of a checkpoint in f32: what the choice of precision needs of them, and their conversion to f64.

use super::Checkpoint;
use crate::bank::Snapshot;
use crate::inference::precision::Subject;
use crate::ir::plan::{decode, encode, words};
use crate::ir::{Column, Program, Type};
use crate::math::Precision;

/// Pairs each state of `program` with its plane, which in f32 is one for every type.
fn zip_state_planes<'a>(
    program: &'a Program,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a Column, &'a Vec<u32>)> {
    program.columns[..program.states()].iter().zip(&snapshot.planes)
}

impl Checkpoint {
    fn running_snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.snapshots.iter().filter(|snapshot| snapshot.tally.is_running())
    }

    /// The particle of greatest weight in each filter that has not failed.
    pub(in crate::job) fn list_audit_subjects(&self, program: &Program) -> Vec<Subject<'_>> {
        let mut subjects = Vec::new();
        for snapshot in self.running_snapshots() {
            let log_weights = &snapshot.log_weights;
            let heaviest = (0..log_weights.len()).max_by(|&a, &b| log_weights[a].total_cmp(&log_weights[b]));
            let states = heaviest.and_then(|particle| {
                let planes = zip_state_planes(program, snapshot);
                planes
                    .map(|(column, plane)| Some(decode(column.ty, Precision::F32, &[*plane.get(particle)?])))
                    .collect()
            });
            subjects.push(Subject { parameters: &snapshot.member.parameters, states });
        }
        subjects
    }

    /// The name of each real state with its largest finite magnitude, once for each filter that has not failed.
    pub(in crate::job) fn find_max_magnitudes(&self, program: &Program) -> Vec<(String, f64)> {
        let mut magnitudes = Vec::new();
        for (column, plane) in self.running_snapshots().flat_map(|snapshot| zip_state_planes(program, snapshot)) {
            if column.ty == Type::Real && !column.name.is_empty() {
                let values = plane.iter().map(|&word| f32::from_bits(word).abs()).filter(|value| value.is_finite());
                magnitudes.push((column.name.clone(), values.fold(0.0, f32::max).into()));
            }
        }
        magnitudes
    }

    /// Converts the states of `program` from f32 to f64, which changes no value.
    pub(super) fn widen_states(&mut self, program: &Program) {
        for snapshot in &mut self.snapshots {
            let mut wide_planes = Vec::new();
            for (column, plane) in zip_state_planes(program, snapshot) {
                let first_plane = wide_planes.len();
                wide_planes.resize(first_plane + words(column.ty, Precision::F64), Vec::new());
                for &word in plane {
                    let wide_words = encode(column.ty, Precision::F64, decode(column.ty, Precision::F32, &[word]));
                    for (wide_plane, wide_word) in wide_planes[first_plane..].iter_mut().zip(wide_words) {
                        wide_plane.push(wide_word);
                    }
                }
            }
            snapshot.planes = wide_planes;
        }
    }
}
