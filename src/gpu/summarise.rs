//! Summaries on the device, by the kernels that share `shaders/sample.wgsl`. Findings pile up there until asked for.

use super::kernels::Kernel;
use super::layout::{Args, Tally, pack, pieces};
use super::storage::{Call, Storage, TALLY_WORDS};
use crate::bank::summary::{Findings, MAX_LEVELS, value_of_key};
use crate::bank::{Request, Setup, Summary, TILE};
use crate::error::Result;
use crate::ir::Type;

const JOB_LEVELS: usize = 8;
const JOB_WORDS: usize = 4 * JOB_LEVELS + 12;
const JOB_NOTE_WORDS: usize = 5 + JOB_LEVELS;
const HISTOGRAM_WORDS: usize = JOB_LEVELS * 256 * 2;
/// A pass has about this many workgroups, unless they would each have more tiles than a thread's sums can hold.
const GROUPS: usize = 512;
const MAX_GROUP_TILES: usize = 128;
/// The jobs that have histograms at one time.
const JOBS_AT_ONCE: usize = 64;
const FIRST_FINDING: usize = JOBS_AT_ONCE * HISTOGRAM_WORDS;

/// The least value, the greatest and the median come before the levels that were asked for.
const fn jobs_for(levels: usize) -> usize {
    (levels + 3).div_ceil(JOB_LEVELS)
}

fn most_jobs(setup: &Setup) -> usize {
    if setup.is_inspected { setup.staged.plan.slots.len() * jobs_for(MAX_LEVELS) + 1 } else { 0 }
}

pub fn longest_note(setup: &Setup) -> usize {
    4 + 2 * setup.filters + most_jobs(setup) * JOB_NOTE_WORDS
}

#[derive(Default)]
pub struct Summariser {
    findings: Option<wgpu::Buffer>,
    /// The words in use after the histograms.
    used: usize,
    /// For each summary on the device, the type of each subject and the number of levels.
    pending: Vec<(Vec<Type>, usize)>,
    done: Vec<Summary>,
}

impl Summariser {
    pub fn enqueue(&mut self, storage: &mut Storage, request: &Request) -> Result<()> {
        let (staged, paging) = (storage.setup.staged.clone(), storage.paging);
        let (plan, precision) = (&staged.plan, staged.plan.precision);
        let findings = match &self.findings {
            Some(findings) => findings.clone(),
            None => storage
                .gpu
                .storage(FIRST_FINDING + (1 << 18) + most_jobs(&storage.setup) * JOB_WORDS, "the summaries")?,
        };
        self.findings = Some(findings.clone());
        let jobs = request.subjects.len() * jobs_for(request.levels.len());
        let words = TALLY_WORDS + jobs * JOB_WORDS;
        if (FIRST_FINDING + self.used + words) as u64 * 4 > findings.size() {
            self.collect(storage)?;
        }

        let weights = request.weights.map_or(plan.planes, |column| plan.slots[column].plane);
        let mut note = [request.first, weights, 4 + 2 * request.scales.len(), FIRST_FINDING + self.used + TALLY_WORDS]
            .map(|word| word as u32)
            .to_vec();
        note.extend(request.scales.iter().flat_map(|&scale| pack(precision, scale)));
        let mut levels = [vec![0, 0], request.fixed_levels()].concat();
        levels[2..].rotate_right(1);
        for subject in &request.subjects {
            for (index, levels) in levels.chunks(JOB_LEVELS).enumerate() {
                let slot = plan.slots[subject.column];
                let kind = u32::from(slot.ty != Type::Real)
                    | u32::from(subject.centre.is_some()) << 1
                    | u32::from(index == 0) << 2;
                let [top, rest] = pack(precision, subject.centre.unwrap_or(0.0));
                note.extend([slot.plane as u32, kind, top, rest, levels.len() as u32]);
                note.extend(levels.iter().copied().chain([0; JOB_LEVELS]).take(JOB_LEVELS));
            }
        }
        // With no subjects, a job of zeros still notes the tally.
        note.extend([0; JOB_NOTE_WORDS]);

        for jobs in pieces(0..jobs.max(1), JOBS_AT_ONCE) {
            let over_particles = |storage: &mut Storage, kernel: Kernel, args: Args| {
                paging.split(paging.tiles_of(request.first..request.first + request.scales.len())).try_for_each(
                    |(page, tiles)| {
                        let share = (tiles.len() * jobs.len()).div_ceil(GROUPS).min(MAX_GROUP_TILES);
                        let args = Args { share: share as u32, ..args };
                        let (groups, work) =
                            (tiles.len().div_ceil(share), (tiles.len() * TILE * jobs.len() * 50) as f64);
                        storage.call(Call {
                            scratch: Some(&findings),
                            note: &note,
                            groups,
                            layers: jobs.len(),
                            ..Call::new(kernel, args.over(tiles), page, work)
                        })
                    },
                )
            };
            let args = Args { row: jobs.start as u32, ..Args::new(&storage.setup) };
            for pass in 0..if request.subjects.is_empty() { 0 } else { 4 * precision.words() as u32 } {
                let args = Args { rows: pass, ..args };
                over_particles(storage, Kernel::Histogram, args)?;
                storage.call(Call {
                    scratch: Some(&findings),
                    note: &note,
                    groups: 1,
                    layers: jobs.len(),
                    ..Call::new(Kernel::Pick, args, 0, 0.0)
                })?;
            }
            over_particles(storage, Kernel::Moments, args)?;
        }
        self.used += words;
        self.pending.push((
            request.subjects.iter().map(|subject| plan.slots[subject.column].ty).collect(),
            request.levels.len(),
        ));
        Ok(())
    }

    fn collect(&mut self, storage: &mut Storage) -> Result<()> {
        let Some(buffer) = self.findings.as_ref().filter(|_| self.used > 0) else { return Ok(()) };
        let (used, precision) =
            (FIRST_FINDING..FIRST_FINDING + std::mem::take(&mut self.used), storage.setup.staged.plan.precision);
        let words = storage.recorder.read(buffer, used.clone())?;
        storage.recorder.clear(buffer, used);
        let mut rest = &words[..];
        let mut take = |count: usize| rest.split_off(..count).expect("the findings are as long as the requests said");
        for (types, levels) in self.pending.drain(..) {
            let tally = bytemuck::cast_slice::<u32, Tally>(take(TALLY_WORDS))[0].read(precision);
            let marginal = |ty: Type| {
                let words = take(jobs_for(levels) * JOB_WORDS);
                let wide = |at: usize| u64::from(words[at]) << 32 | u64::from(words[at + 1]);
                let value = |level: usize| {
                    value_of_key(wide(level / JOB_LEVELS * JOB_WORDS + level % JOB_LEVELS * 4), ty, precision)
                };
                let sums = std::array::from_fn(|term| wide(4 * JOB_LEVELS + 2 * term) as i64);
                let findings = Findings {
                    least: value(0),
                    greatest: value(1),
                    quantiles: (3..3 + levels).chain([2]).map(value).collect(),
                    sums,
                };
                (sums[..2] != [0, 0]).then(|| findings.marginal(ty, precision))
            };
            self.done.push(Summary { tally, marginals: types.into_iter().filter_map(marginal).collect() });
        }
        Ok(())
    }

    pub fn drain(&mut self, storage: &mut Storage) -> Result<Vec<Summary>> {
        self.collect(storage)?;
        Ok(std::mem::take(&mut self.done))
    }
}
