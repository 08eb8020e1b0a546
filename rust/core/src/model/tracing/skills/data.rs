//! A log as each skill's distinct sequences, and the problems that they make.

use std::sync::Arc;

use rayon::prelude::*;

use super::part::{Part, Sequence};
use super::{Design, Model, Spec, Step};
use crate::answers::sequences::{Event, Log, entry};
use crate::estimate::blocks::{Block, Blocks};
use crate::estimate::{EStep, Problem, Setup};
use crate::model::tracing::{idle, nothing_to_fit, redraw, total};
use crate::parameters::{Constraints, Space};
use crate::runtime::{Control, Random};
use crate::{Partition, Result, error::fail};

/// A part takes sequences until it has this many steps.
const PART_STEPS: usize = 1 << 17;

/// A log bound to a model, or some of its skills.
#[derive(Clone)]
pub struct Data {
    design: Arc<Design>,
    /// Each skill's number of cells, and its sequences.
    pub(super) skills: Vec<(usize, Arc<Vec<Part>>)>,
    n_people: f64,
}

fn parts(spec: &Spec, skill: usize, log: &Log, rows: &[u32]) -> Vec<Part> {
    let (mut steps, mut spans) = (Vec::with_capacity(rows.len()), Vec::new());
    for own in log.events(rows.iter().copied()).chunk_by(Event::same_person) {
        let start = steps.len();
        steps.extend(spec.steps(log, own.iter().map(|event| event.row)));
        // What follows the last answer says nothing.
        let last = steps[start..].iter().rposition(|step| step.shows != Step::NONE.shows);
        spans.extend(last.map(|last| (own[0], start..start + last + 1)));
    }
    let sequence = |(event, span): (Event, _)| Sequence {
        group: entry(log.group, event.person),
        steps: &steps[span],
        weight: log.weights[event.person as usize],
        row: event.row,
    };
    let mut sequences: Vec<_> =
        spans.into_iter().map(sequence).filter(|own| own.weight > 0.0).collect();
    sequences.par_sort_by_key(|own| (own.group, own.steps));
    sequences.dedup_by(|next, kept| {
        let same = (next.group, next.steps) == (kept.group, kept.steps);
        kept.weight += if same { next.weight } else { 0.0 };
        same
    });
    let (mut cuts, mut size) = (vec![0], 0);
    for (at, own) in sequences.iter().enumerate() {
        size += own.steps.len();
        // Long sequences stay together until they fill the lanes.
        if (size >= PART_STEPS && at + 1 - cuts[cuts.len() - 1] >= 16) || at + 1 == sequences.len()
        {
            cuts.push(at + 1);
            size = 0;
        }
    }
    cuts.par_windows(2)
        .map(|cut| Part::new(spec.layout(skill), &sequences[cut[0]..cut[1]]))
        .collect()
}

impl Data {
    /// Sorts a log into sequences.
    pub fn new(model: &Model, log: &Log, control: &Control) -> Result<Self> {
        let spec = model.spec();
        spec.check(log)?;
        let bind = |(skill, rows): (usize, Vec<u32>)| {
            control.check()?;
            Ok((model.cells(skill).len(), Arc::new(parts(spec, skill, log, &rows))))
        };
        let rows = log.rows_by_skill(spec.skills.len());
        Ok(Self {
            design: model.design.clone(),
            skills: rows.into_par_iter().enumerate().map(bind).collect::<Result<_>>()?,
            n_people: log.weights.iter().sum(),
        })
    }

    fn check(&self, model: &Model) -> Result<()> {
        if !Arc::ptr_eq(&self.design, &model.design) {
            fail!(Model, "this log was bound to another model");
        }
        Ok(())
    }

    /// One pass under `model`, which must have the design that the log was bound to.
    pub fn expect_under(&self, model: &Model, control: &Control) -> Result<(f64, Vec<f64>)> {
        self.check(model)?;
        self.expect(&model.cells, control)
    }

    /// A problem for each skill, or for each set of skills that ties join.
    pub fn problem(
        &self,
        model: &Model,
        constraints: &Constraints,
        smoothing: f64,
        control: &Control,
    ) -> Result<Blocks> {
        self.check(model)?;
        if self.skills.iter().all(|(_, parts)| parts.is_empty()) {
            return Err(nothing_to_fit());
        }
        let Design { spec, parameters, cells, .. } = &*self.design;
        let mut joined = Partition::new(self.skills.len());
        let skill_of =
            |at: usize| parameters[1..self.skills.len()].partition_point(|&end| end <= at);
        for pair in constraints.ties.iter().flat_map(|tie| tie.windows(2)) {
            joined.join(skill_of(pair[0]), skill_of(pair[1]));
        }
        let block = |skills: Vec<usize>| {
            let mut space = Space::default();
            skills.iter().for_each(|&skill| drop(spec.add_skill(&mut space, skill)));
            let spans = |starts: &[usize]| -> Vec<usize> {
                skills.iter().flat_map(|&skill| starts[skill]..starts[skill + 1]).collect()
            };
            let (parameters, cells) = (spans(parameters), spans(cells));
            let place = |at: &usize| parameters.binary_search(at).ok();
            let bounds = constraints.bounds.iter();
            let own = Constraints {
                informative: constraints.informative,
                bounds: bounds
                    .filter_map(|(at, low, high)| Some((place(at)?, *low, *high)))
                    .collect(),
                ties: constraints
                    .ties
                    .iter()
                    .filter_map(|tie| tie.iter().map(place).collect())
                    .collect(),
                sizes: Vec::new(),
            };
            let data = Self {
                design: self.design.clone(),
                skills: skills.iter().map(|&skill| self.skills[skill].clone()).collect(),
                n_people: self.n_people,
            };
            let start: Vec<_> = parameters.iter().map(|&at| model.values[at]).collect();
            let (idle, cost) = (idle(&space, &data, control)?, data.cost());
            let setup = Setup { space: &space, start: &start, pseudo_counts: &[], idle: &idle };
            let problem = Problem::new(setup, Arc::new(data), &own, smoothing)?;
            Ok(Block { problem, parameters, cells, cost })
        };
        let blocks: Vec<_> =
            joined.parts(0..self.skills.len()).into_par_iter().map(block).collect();
        blocks.into_iter().collect::<Result<_>>().map(Blocks)
    }
}

impl EStep for Data {
    fn expect(&self, cells: &[f64], control: &Control) -> Result<(f64, Vec<f64>)> {
        let starts = crate::starts(self.skills.iter().map(|skill| skill.0));
        let skill = |((n, parts), &start): (&(usize, Arc<Vec<Part>>), &usize)| {
            let pass =
                |part: &Part| control.check().and_then(|()| part.expect(&cells[start..][..*n]));
            let found: Vec<_> = parts.par_iter().map(pass).collect();
            Ok(total(found.into_iter().collect::<Result<_>>()?, *n))
        };
        let found: Vec<Result<_>> = self.skills.par_iter().zip(&starts).map(skill).collect();
        let (mut log_likelihood, mut counts) = (0.0, Vec::with_capacity(cells.len()));
        for own in found {
            let own = own?;
            log_likelihood += own.0;
            counts.extend(own.1);
        }
        Ok((log_likelihood, counts))
    }

    fn cost(&self) -> f64 {
        self.skills.iter().flat_map(|(_, parts)| parts.iter()).map(Part::cost).sum::<f64>() + 1e3
    }

    fn n_people(&self) -> f64 {
        self.n_people
    }

    /// The model makes skills independent, so each draws its own learners.
    fn resample(&self, random: &mut Random) -> Result<Box<dyn EStep>> {
        let mut drawn = self.clone();
        for (_, parts) in &mut drawn.skills {
            redraw(Arc::make_mut(parts).iter_mut().flat_map(Part::weights).collect(), random);
        }
        Ok(Box::new(drawn))
    }
}
