//! A log as each learner's answers in order, and those dealt into batches.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Course;
use crate::answers::sequences;
use crate::engine::switches::{Needs, Profile, Row};
use crate::{Error, Result, error::fail};

/// A log with the columns that only a course reads. Its `skill` is a position in `skill_sets`, and
/// an item or topic just past the course's is one that it never saw.
pub struct Log<'a> {
    /// The columns that all models read.
    pub common: sequences::Log<'a>,
    /// The topics that a row can be on.
    pub skill_sets: &'a [Vec<u32>],
    /// Each row's time in seconds, or nothing. It decides the order before `order` does.
    pub time: &'a [f64],
    /// Whether each row is practice, or nothing if all are.
    pub practice: &'a [bool],
    /// Each row's grade, or nothing. A person's first that is a number counts.
    pub grade: &'a [f64],
    /// For each column about the person, each person's covariate and its value.
    pub covariates: Vec<(&'a [u32], &'a [f64])>,
}

#[derive(Debug, Clone)]
pub(super) struct Person {
    pub profile: Profile,
    pub weight: f32,
    pub rows: Range<usize>,
    /// The time of their first answer, in seconds.
    pub began: f64,
}

/// Each learner's rows in the order of time.
pub struct Sequences {
    pub(super) needs: Vec<Needs>,
    pub(super) people: Vec<Person>,
    pub(super) rows: Vec<Row>,
    /// Where each of `rows` is in the log.
    pub(super) places: Vec<u32>,
}

fn mixed(hash: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), hash)
}

/// Puts the rows of one sitting in an order that depends on the `keys` of their items alone.
pub(super) fn shuffle(rows: &mut [Row], key: impl Fn(u32) -> u64) {
    let of_row = |row: &Row| mixed(key(row.item), row.answer as u64);
    let of_all = rows.iter().map(of_row).fold(0, u64::wrapping_add);
    rows.sort_by_cached_key(|row| (mixed(of_all, of_row(row)), row.item, row.needs));
}

impl Sequences {
    /// Orders a log for `course`.
    pub fn new(course: &Course, log: &Log) -> Result<Self> {
        let (common, layout) = (&log.common, &course.design.curriculum.layout);
        let (n_rows, n_people) = (common.person.len(), common.weights.len());
        let is_known = |set: &Vec<u32>| {
            !set.is_empty() && set.iter().all(|&topic| topic as usize <= layout.n_topics)
        };
        if [common.item.len(), common.skill.len()] != [n_rows; 2]
            || [log.time.len(), log.practice.len(), log.grade.len()]
                .iter()
                .any(|&len| len != 0 && len != n_rows)
            || log
                .covariates
                .iter()
                .any(|(places, values)| [places.len(), values.len()] != [n_people; 2])
            || !log.skill_sets.iter().all(is_known)
        {
            fail!(Data, "the columns of the log do not fit each other or the course");
        }
        common.check(|row| {
            let row = row as usize;
            common.item[row] as usize <= layout.n_items
                && (common.skill[row] as usize) < log.skill_sets.len()
                && common.answer[row] <= 1
        })?;
        let mut places: Vec<_> =
            common.events(0..n_rows as u32).iter().map(|event| event.row).collect();
        let mut sizes = vec![0; n_people];
        common.person.iter().for_each(|&person| sizes[person as usize] += 1);
        let (starts, mut rows) = (crate::starts(sizes), Vec::with_capacity(n_rows));
        let person = |person: usize| {
            let span = starts[person]..starts[person + 1];
            let own = &mut places[span.clone()];
            let time = |&row: &u32| log.time.get(row as usize).copied().unwrap_or(0.0);
            own.sort_by(|one, other| time(one).total_cmp(&time(other)));
            let began = own
                .iter()
                .find(|&&row| common.answer[row as usize] >= 0)
                .map_or(f64::INFINITY, time);
            rows.extend(own.iter().map(|row| Row {
                item: common.item[*row as usize],
                needs: common.skill[*row as usize],
                time: (time(row) - began) as u32,
                answer: common.answer[*row as usize].max(-1).into(),
                practice: log.practice.get(*row as usize).is_none_or(|&is| is).into(),
            }));
            let mut grades = own.iter().map_while(|&row| log.grade.get(row as usize).copied());
            let covariates =
                log.covariates.iter().map(|(places, values)| (places[person], values[person]));
            let profile = course.profile(grades.find(|grade| grade.is_finite()), covariates);
            Person { profile, weight: common.weights[person] as f32, rows: span, began }
        };
        let people = (0..n_people).map(person).collect();
        let needs = course.design.links.needs(log.skill_sets.iter().map(Vec::as_slice))?;
        Ok(Self { needs, people, rows, places })
    }
}

enum Rows {
    InMemory(Vec<Row>),
    OnDisk(Mutex<File>),
}

/// Some learners' answers, ready for batches.
///
/// A learner's batch follows from a hash of their answers, in which an item is known by how often
/// it was answered. So neither names, nor the order of the log, nor its division into shares
/// changes a fit.
pub struct Share {
    pub(super) needs: Vec<Needs>,
    /// In the order of `hashes`, as their rows are.
    people: Vec<Person>,
    hashes: Vec<u64>,
    rows: Rows,
}

fn no_disk(error: std::io::Error) -> Error {
    Error::TooLarge(format!("cannot keep the log in a temporary file: {error}"))
}

impl Share {
    /// `tallies` has a number for each item that depends on the whole log's answers to it alone.
    pub fn new(course: &Course, sequences: &Sequences, tallies: &[u64]) -> Self {
        let key = |item: u32| tallies.get(item as usize).copied().unwrap_or(0);
        let answers = |person: &Person| {
            let mut own = sequences.rows[person.rows.clone()].to_vec();
            own.retain(|row| row.answer >= 0);
            if !course.spec().learning {
                shuffle(&mut own, key);
            }
            own
        };
        let hashed = |(at, person): (usize, &Person)| {
            let own = answers(person);
            let hash =
                own.iter().fold(0, |hash, row| mixed(hash, key(row.item) << 1 | row.answer as u64));
            (person.weight > 0.0 && !own.is_empty()).then_some((hash, at))
        };
        let mut order: Vec<_> =
            sequences.people.par_iter().enumerate().filter_map(hashed).collect();
        order.sort_unstable();
        let (mut rows, mut people) = (Vec::with_capacity(sequences.rows.len()), Vec::new());
        for &(_, at) in &order {
            let (first, person) = (rows.len(), &sequences.people[at]);
            rows.extend(answers(person));
            people.push(Person { rows: first..rows.len(), ..person.clone() });
        }
        let hashes = order.iter().map(|&(hash, _)| hash).collect();
        Self { needs: sequences.needs.clone(), people, hashes, rows: Rows::InMemory(rows) }
    }

    /// Moves the rows to a new file, from which each batch is read when it is needed.
    pub fn spill(&mut self, path: &Path) -> Result<()> {
        if let Rows::InMemory(rows) = &self.rows {
            let mut file = File::create_new(path).map_err(no_disk)?;
            file.write_all(bytemuck::cast_slice(rows)).map_err(no_disk)?;
            self.rows = Rows::OnDisk(Mutex::new(file));
        }
        Ok(())
    }

    /// The people of one of `n` batches, and their rows.
    pub(super) fn batch(&self, batch: usize, n: usize) -> Result<(&[Person], Cow<'_, [Row]>)> {
        let before = |batch| {
            self.hashes.partition_point(|&hash| (((hash >> 32) * n as u64) >> 32) < batch as u64)
        };
        let people = &self.people[before(batch)..before(batch + 1)];
        let span = people
            .first()
            .zip(people.last())
            .map_or(0..0, |(first, last)| first.rows.start..last.rows.end);
        match &self.rows {
            Rows::InMemory(rows) => Ok((people, Cow::Borrowed(&rows[span]))),
            Rows::OnDisk(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let mut rows = vec![Row::default(); span.len()];
                file.seek(SeekFrom::Start((span.start * size_of::<Row>()) as u64))
                    .map_err(no_disk)?;
                file.read_exact(bytemuck::cast_slice_mut(&mut rows)).map_err(no_disk)?;
                Ok((people, Cow::Owned(rows)))
            }
        }
    }
}
