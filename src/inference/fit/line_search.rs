//! Searches along each coordinate for where the log-likelihood has fallen by a few units.
//!
//! That distance is the likelihood's own scale, whatever the prior's is. The search passes over flat and rising
//! stretches, so it also finds a peak that lies beyond a plateau, as where an sd has gone to zero.

use super::Point;
use crate::bank::Member;
use crate::compile::Prior;
use crate::error::Result;
use crate::inference::{Engine, likelihood};
use crate::math::dice::Dice;

/// A change in the log-likelihood counts if it is at least this, and this many sds of a filter's noise.
const MIN_CHANGE: f64 = 3.0;
/// A search ends at a fall of between one and this many such changes.
const MAX_FALL_RATIO: f64 = 4.0;
const EXPANSION_FACTOR: f64 = 4.0;
/// After so many expansions with no fall, the likelihood is taken to be flat in that direction.
const MAX_EXPANSIONS: usize = 8;
/// The most that one probe shortens the distance by.
const MIN_CONTRACTION: f64 = 1.0 / 32.0;
const MAX_PROBES: usize = 24;

/// A point to search around.
pub(super) struct Centre<'a> {
    pub prior: &'a Prior,
    pub point: &'a Point,
    /// The median and the sd of one filter's log-likelihood there.
    pub log_likelihood: f64,
    pub noise_sd: f64,
    /// For each coordinate, the first distance to try. None leaves the coordinate out.
    pub initial_distances: Vec<Option<f64>>,
}

impl Centre<'_> {
    fn get_min_change(&self) -> f64 {
        MIN_CHANGE * self.noise_sd.max(1.0)
    }
}

/// What the searches around one [`Centre`] found.
pub(super) struct Neighbourhood {
    /// For each coordinate, the distances to the fall below and above. None where there is no fall.
    pub distances: Vec<[Option<f64>; 2]>,
    /// The best probe and its log-likelihood, if that is clearly above the centre's.
    pub improvement: Option<(Point, f64)>,
}

/// A bracketing search in one direction.
struct Ray {
    centre_index: usize,
    coordinate: usize,
    is_upward: bool,
    /// Of the next probe.
    distance: f64,
    /// The fall is too small at `inner`, and too large at `outer`.
    inner: f64,
    outer: f64,
    probe_count: usize,
}

enum RayStatus {
    Searching,
    Found(f64),
    Flat,
}

impl Ray {
    fn get_coordinates(&self, centre: &Centre) -> Vec<f64> {
        let mut coordinates = centre.point.coordinates.clone();
        coordinates[self.coordinate] += if self.is_upward { self.distance } else { -self.distance };
        coordinates
    }

    /// `fall` is that of the last probe, as a multiple of the least change that counts.
    fn update_bracket(&mut self, fall: f64) -> RayStatus {
        self.probe_count += 1;
        if (1.0..=MAX_FALL_RATIO).contains(&fall) {
            return RayStatus::Found(self.distance);
        }
        if fall < 1.0 {
            self.inner = self.distance;
        } else {
            self.outer = self.distance;
        }
        if self.outer.is_infinite() {
            self.distance *= EXPANSION_FACTOR;
            return if self.probe_count > MAX_EXPANSIONS { RayStatus::Flat } else { RayStatus::Searching };
        }
        self.distance = if self.inner > 0.0 {
            (self.inner + self.outer) / 2.0
        } else {
            // A quadratic log-likelihood would fall by twice the least change there.
            self.distance * (2.0 / fall).sqrt().clamp(MIN_CONTRACTION, 0.5)
        };
        if self.probe_count < MAX_PROBES { RayStatus::Searching } else { RayStatus::Found(self.distance) }
    }
}

fn create_rays(centres: &[Centre]) -> Vec<Ray> {
    let mut rays = Vec::new();
    for (centre_index, centre) in centres.iter().enumerate().filter(|(_, centre)| centre.log_likelihood.is_finite()) {
        for (coordinate, distance) in centre.initial_distances.iter().enumerate() {
            let Some(distance) = *distance else { continue };
            for is_upward in [false, true] {
                let outer = f64::INFINITY;
                rays.push(Ray { centre_index, coordinate, is_upward, distance, inner: 0.0, outer, probe_count: 0 });
            }
        }
    }
    rays
}

/// The next point of each ray, and its log-likelihood from one filter. None where the prior rules the point out.
fn probe_rays(
    engine: &Engine,
    particle_count: usize,
    centres: &[Centre],
    rays: &[Ray],
    dice: &mut Dice,
) -> Result<Vec<Option<(Point, f64)>>> {
    let mut points = Vec::new();
    for siblings in rays.chunk_by(|a, b| a.centre_index == b.centre_index) {
        let centre = &centres[siblings[0].centre_index];
        let mut evaluator = centre.prior.evaluator();
        points.extend(siblings.iter().map(|ray| Point::at(ray.get_coordinates(centre), &mut evaluator)));
    }
    let to_member = |point: &Point| Member { parameters: point.parameters.clone(), stream: dice.stream() };
    let members: Vec<Member> = points.iter().flatten().map(to_member).collect();
    let row_count = engine.staged.rows();
    let tallies = likelihood::run(engine, particle_count, row_count, members.len(), |index| members[index].clone())?;
    let mut log_likelihoods = tallies.iter().map(|tally| tally.log_likelihood());
    Ok(points.into_iter().map(|point| Some((point?, log_likelihoods.next()?))).collect())
}

/// All searches advance together, with one batch of filters for each probe.
pub(super) fn search_coordinates(
    engine: &Engine,
    particle_count: usize,
    centres: &[Centre],
    dice: &mut Dice,
) -> Result<Vec<Neighbourhood>> {
    let create_neighbourhood = |centre: &Centre| Neighbourhood {
        distances: vec![[None; 2]; centre.initial_distances.len()],
        improvement: None,
    };
    let mut neighbourhoods: Vec<Neighbourhood> = centres.iter().map(create_neighbourhood).collect();
    let mut rays = create_rays(centres);
    while !rays.is_empty() {
        let probes = probe_rays(engine, particle_count, centres, &rays, dice)?;
        for (mut ray, probe) in std::mem::take(&mut rays).into_iter().zip(probes) {
            let centre = &centres[ray.centre_index];
            let neighbourhood = &mut neighbourhoods[ray.centre_index];
            let log_likelihood = probe.as_ref().map_or(f64::NEG_INFINITY, |&(_, value)| value);
            let fall = (centre.log_likelihood - log_likelihood) / centre.get_min_change();
            if fall < -1.0 && neighbourhood.improvement.as_ref().is_none_or(|&(_, best)| log_likelihood > best) {
                neighbourhood.improvement = probe;
            }
            match ray.update_bracket(fall) {
                RayStatus::Searching => rays.push(ray),
                RayStatus::Found(distance) => {
                    neighbourhood.distances[ray.coordinate][usize::from(ray.is_upward)] = Some(distance);
                }
                RayStatus::Flat => {}
            }
        }
    }
    Ok(neighbourhoods)
}
