//! Simulated learners.

use super::Model;
use crate::answers::Responses;
use crate::engine::Inference;
use crate::runtime::{Control, Random, draw, ensure_room, random};
use crate::{Result, error::fail, parallel};

/// The most people times items that one call simulates.
pub const MAX_SIMULATED: usize = 1 << 32;
/// People who share a random stream.
const CHUNK: usize = 1024;

/// Simulated people.
#[derive(Debug, Clone)]
pub struct Sample {
    /// For each item, everyone's category of answer.
    pub answers: Vec<Vec<i8>>,
    /// For each reported variable, everyone's true level.
    pub states: Vec<Vec<u8>>,
}

impl Model {
    /// Draws a hidden state, as its class under each probe.
    pub fn draw_state(&self, group: usize, random: &mut Random) -> Vec<u16> {
        let mut classes = vec![0; self.design.engine.probes().count()];
        self.inference(group).sample(random, &mut classes);
        classes
    }

    /// Draws the category of an answer to `item` in a hidden state.
    pub fn draw_answer(&self, item: usize, classes: &[u16], random: &mut Random) -> usize {
        let super::Item { table, categories, .. } = self.design.items[item];
        draw(
            self.cells[table + usize::from(classes[item]) * categories..][..categories]
                .iter()
                .copied(),
            random,
        )
    }

    /// `n` people of a group who answer every item once.
    pub fn simulate(&self, n: usize, group: usize, seed: u64, control: &Control) -> Result<Sample> {
        let design = &self.design;
        if n.saturating_mul(design.items.len().max(design.variables.len())) > MAX_SIMULATED {
            fail!(
                TooLarge,
                "{n} people on {} items pass the limit of {MAX_SIMULATED} answers; simulate in \
                 batches",
                design.items.len()
            );
        }
        let width = design.items.len() + design.variables.len();
        ensure_room(&[n, width], || format!("{n} simulated people"))?;
        let mut sample = Sample {
            answers: design.items.iter().map(|_| vec![0; n]).collect(),
            states: design.reported().map(|_| vec![0; n]).collect(),
        };
        let mut chunks: Vec<_> = (0..n.div_ceil(CHUNK)).map(|_| (Vec::new(), Vec::new())).collect();
        for column in &mut sample.answers {
            column.chunks_mut(CHUNK).zip(&mut chunks).for_each(|(part, chunk)| chunk.0.push(part));
        }
        for column in &mut sample.states {
            column.chunks_mut(CHUNK).zip(&mut chunks).for_each(|(part, chunk)| chunk.1.push(part));
        }
        parallel::try_each(
            chunks.into_iter().enumerate(),
            |(index, (mut answers, mut states))| {
                let random = &mut random(seed, (group as u64) << 40 | index as u64);
                for person in 0..CHUNK.min(n - index * CHUNK) {
                    let classes = self.draw_state(group, random);
                    for (item, column) in answers.iter_mut().enumerate() {
                        column[person] = self.draw_answer(item, &classes, random) as i8;
                    }
                    for (variable, column) in design.reported().zip(&mut states) {
                        column[person] = classes[design.variables[variable].probe] as u8;
                    }
                }
                control.step()
            },
        )?;
        Ok(sample)
    }

    /// The same as patterns.
    pub fn simulate_responses(
        &self,
        n: usize,
        group: usize,
        seed: u64,
        control: &Control,
    ) -> Result<Responses> {
        let sample = self.simulate(n, group, seed, control)?;
        let categories: Vec<_> = self.design.items.iter().map(|item| item.categories).collect();
        let columns: Vec<_> = sample.answers.iter().map(Vec::as_slice).collect();
        Responses::from_columns(self.design.item_names.clone(), &categories, &columns, None)
    }
}
