//! Fitting a course.

use rand::RngExt;

use super::blocks::Owners;
use super::sequences::{Person, Share};
use super::{Course, Totals};
use crate::engine::switches::{Accumulator, Needs, Row, Tables, accumulator};
use crate::estimate::batches::{Batches, ascend};
use crate::numeric::grid::POINTS;
use crate::parameters::effects::{Effects, Family};
use crate::runtime::{Control, random};
use crate::{Result, error::fail, parallel};

/// A log in batches, wherever it is.
pub trait Source {
    /// One of `n` batches: the gradient in the cells, under some `pressure` on the slips of masters.
    fn gradient(
        &mut self,
        batch: (usize, usize),
        cells: Vec<f32>,
        pressure: f32,
    ) -> Result<(&[f32], Totals)>;
}

/// Shares on this machine.
pub struct Local<'a> {
    course: &'a Course,
    shares: &'a [&'a Share],
    /// Working memory for each piece of a batch.
    pieces: Vec<Box<dyn Accumulator>>,
}

impl<'a> Local<'a> {
    /// The shares must have been made for `course`.
    pub fn new(course: &'a Course, shares: &'a [&'a Share]) -> Self {
        Self { course, shares, pieces: Vec::new() }
    }
}

/// A batch is cut for the threads into at most this many pieces.
const MAX_PIECES: usize = 16;
/// The work of an answer and of a cell's sum, in that of a switch.
const ANSWER_WORK: usize = 12;
const CELLS_A_SWITCH: usize = 2;

impl Source for Local<'_> {
    fn gradient(
        &mut self,
        (batch, n): (usize, usize),
        cells: Vec<f32>,
        pressure: f32,
    ) -> Result<(&[f32], Totals)> {
        let curriculum = &self.course.design.curriculum;
        if cells.len() != curriculum.layout.n_cells {
            fail!(Model, "the cells do not fit the course; every machine needs the same release");
        }
        let tables = &Tables::new(curriculum, cells);
        let parts =
            self.shares.iter().map(|share| share.batch(batch, n)).collect::<Result<Vec<_>>>()?;
        let (mut learners, mut work) = (Vec::<(usize, &Person, &[Row], &[Needs])>::new(), 0);
        for (share, (people, rows)) in self.shares.iter().zip(&parts) {
            for person in *people {
                let own = &rows[person.rows.start - people[0].rows.start..][..person.rows.len()];
                let own_work = own
                    .iter()
                    .map(|row| ANSWER_WORK + row.asked(&share.needs).needs.all.len())
                    .sum::<usize>();
                learners.push((work + own_work / 2, person, own, &share.needs));
                work += own_work;
            }
        }
        let worth_a_piece = 10_000 + tables.cells.len() / CELLS_A_SWITCH;
        let n_pieces = 1 << (work / worth_a_piece).clamp(2, MAX_PIECES).ilog2();
        while self.pieces.len() < n_pieces {
            self.pieces.push(accumulator(curriculum));
        }
        let before =
            |piece: usize| learners.partition_point(|learner| learner.0 * n_pieces < piece * work);
        parallel::map(self.pieces[..n_pieces].iter_mut().enumerate(), |(piece, backward)| {
            let (by_cells, totals) = backward.sums();
            by_cells.fill(0.0);
            *totals = Totals::default();
            for &(_, person, rows, needs) in &learners[before(piece)..before(piece + 1)] {
                backward.add(
                    (curriculum, tables),
                    (&person.profile, person.weight),
                    pressure,
                    rows,
                    needs,
                );
            }
        });
        let (first, others) = self.pieces[..n_pieces].split_first_mut().expect("there are pieces");
        let (by_cells, totals) = first.sums();
        for (other_cells, other_totals) in others.iter_mut().map(|other| other.sums()) {
            by_cells.iter_mut().zip(other_cells).for_each(|(sum, other)| *sum += *other);
            *totals += *other_totals;
        }
        Ok((by_cells, *totals))
    }
}

/// The objective in the effects, each of which moves a value from its start.
struct Objective<'a> {
    course: &'a Course,
    source: &'a mut dyn Source,
    n_batches: usize,
    start: Vec<f32>,
    scales: Vec<f32>,
    values: Vec<f32>,
    /// The Lagrange multiplier that holds masters to their success.
    pressure: f32,
    /// Each batch's log-likelihood, in the order of the steps.
    trace: Vec<f64>,
}

impl Batches for Objective<'_> {
    fn n_batches(&self) -> usize {
        self.n_batches
    }

    fn gradient(&mut self, batch: usize, effects: &[f32], gradient: &mut [f32]) -> Result<()> {
        let moved = self.start.iter().zip(&self.scales).zip(effects);
        self.values.clear();
        self.values.extend(moved.map(|((start, scale), effect)| start + scale * effect));
        let cells = self.course.design.cells(&self.values);
        let (by_cells, totals) =
            self.source.gradient((batch, self.n_batches), cells, self.pressure)?;
        self.course.design.blocks.iter().for_each(|block| block.take_from(by_cells, gradient));
        gradient.iter_mut().zip(&self.scales).for_each(|(by, scale)| *by *= scale);
        if totals.masters > 0.0 {
            self.pressure = (self.pressure
                - PRESSURE_GAIN * (totals.margin / totals.masters) as f32)
                .clamp(0.0, 10.0);
        }
        self.trace.push(totals.log_likelihood);
        Ok(())
    }
}

/// What a fit found.
pub struct Fitted {
    /// The course at the estimates.
    pub course: Course,
    /// Each parameter's standard deviation in the posterior, given the others.
    pub errors: Vec<f64>,
    /// The number of parameters that the data determine, each counted by how much.
    pub n_effective: f64,
    /// Each kind of parameter, with the spread that was estimated for it.
    pub spreads: Vec<(String, f64)>,
    /// The log-likelihood that the batches of each epoch had as they came.
    pub trace: Vec<f64>,
}

/// A value that an earlier fit found has this share of its kind's spread.
const REFIT_SCALE: f32 = 0.35;
/// The passes over a log of up to a million answers. A larger one needs fewer, and a small one more.
const EPOCHS: f64 = 8.0;
const LEAST_STEPS: usize = 200;
const FIRST_LOADING: f32 = 0.05;
/// How quickly the pressure on masters follows their margin.
const PRESSURE_GAIN: f32 = 0.3;

impl Course {
    /// Fits a log of `n_answers`. `tallies` has a number for each topic, which depends on the
    /// answers on it alone and is 0 if there are none.
    pub fn fit(
        &self,
        source: &mut dyn Source,
        (n_answers, tallies): (f64, &[u64]),
        (epochs, seed): (Option<usize>, u64),
        control: &Control,
    ) -> Result<Fitted> {
        if n_answers <= 0.0 {
            fail!(Data, "there is nothing to fit: nobody with a positive weight gave an answer");
        }
        let n_batches = (n_answers.sqrt() / 10.0).clamp(1.0, 1e5) as usize;
        let usual = (EPOCHS * (1e6 / n_answers).sqrt().clamp(0.4, 1.0)) as usize;
        let epochs = epochs.unwrap_or(usual.max(LEAST_STEPS / n_batches));
        let blocks = &self.design.blocks;
        let is_new = self
            .design
            .centres()
            .into_iter()
            .zip(&self.values)
            .map(|(centre, &value)| centre == value);
        let scales: Vec<_> = is_new.map(|is_new| if is_new { 1.0 } else { REFIT_SCALE }).collect();
        let mut start: Vec<_> = self.values.iter().map(|&value| value as f32).collect();
        // Loadings of zero are a saddle.
        for block in blocks.iter().filter(|block| block.owners == Owners::Loadings) {
            for (own, &tally) in start[block.places.clone()].chunks_mut(POINTS).zip(tallies) {
                if tally != 0 && own.iter().all(|&loading| loading == 0.0) {
                    let random = &mut random(seed, tally);
                    own.fill_with(|| random.random_range(-FIRST_LOADING..FIRST_LOADING));
                }
            }
        }
        let family = |block: &super::Block| Family {
            places: block.places.clone(),
            spread: block.spread,
            expected: (block.places.len() > 8 && block.owners != Owners::Loadings)
                .then_some(block.spread),
        };
        let mut effects = Effects {
            centres: vec![0.0; start.len()],
            families: blocks.iter().map(family).collect(),
        };
        let reach: Vec<_> = blocks
            .iter()
            .flat_map(|block| block.places.clone().map(move |_| block.spread as f32))
            .collect();
        let mut objective = Objective {
            course: self,
            source,
            n_batches,
            start,
            scales,
            values: Vec::new(),
            pressure: 0.0,
            trace: Vec::new(),
        };
        let found = ascend(&mut objective, &mut effects, &reach, (epochs, seed), control)?;
        let Objective { start, scales, trace, .. } = objective;
        let (mut values, mut errors, mut n_effective) = (Vec::new(), Vec::new(), 0.0);
        for (at, precision) in effects.precisions().into_iter().enumerate() {
            let moved = start[at] + scales[at] * found.values[at] as f32;
            values.push(if found.values[at] == 0.0 { self.values[at] } else { moved.into() });
            errors.push(f64::from(scales[at]) / (found.information[at] + precision).sqrt());
            n_effective += found.information[at] / (found.information[at] + precision);
        }
        let spreads = blocks
            .iter()
            .zip(&effects.families)
            .map(|(block, family)| (block.kind.clone(), family.spread));
        Ok(Fitted {
            course: self.with_values(values)?,
            errors,
            n_effective,
            spreads: spreads.collect(),
            trace: trace.chunks(n_batches).map(|epoch| epoch.iter().sum()).collect(),
        })
    }
}
