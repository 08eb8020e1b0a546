//! One person's likelihood as a small circuit.
//!
//! Topics on which just the same answers depend act as one *group*, which is on if all their
//! switches are. A group that is off leaves those answers without mastery. So
//!
//! ```text
//! L(answers, groups) = on · L(answers, others) + off · unmastered(its answers) · L(rest, others)
//! ```
//!
//! The chance of answers without mastery is a *loss*. It is the same at every level, and needs no
//! derivative, since an answer that is not counted with mastery is counted without.
//!
//! Answers that share no group any longer are multiplied, and equal sums are one step. The groups
//! with the most answers come first, since those are what ties the others together.

use std::cmp::Reverse;
use std::ops::{BitAnd, BitOr, BitXor};
use std::sync::Arc;

use hashbrown::HashMap;

use crate::answers::Answer;
use crate::structure::sets;

/// The place of a value: some zeros, a one, one for each answer, two for each group, and the steps.
pub(super) type Slot = u16;
/// With a single zero, the way back would wait for each addition to its slope.
pub(super) const ONE: Slot = 8;
pub(super) const FIRST_ANSWER: usize = ONE as usize + 1;

/// The place of a loss: a one, one for each answer, and then products.
type Loss = u16;

/// A person's circuit. Its last step is the likelihood.
#[derive(Clone)]
pub(super) struct Program {
    /// Each topic that matters, and its group.
    pub topics: Arc<[[u16; 2]]>,
    pub n_groups: usize,
    /// Each stands for the product of two earlier losses.
    pub losses: Arc<[[Loss; 2]]>,
    /// Each stands for `a · b + c · d · loss`, of earlier slots.
    pub steps: Arc<[Step]>,
}

/// Four slots and a loss.
pub(super) type Step = [u16; 5];

/// A set of one person's answers, or of their groups.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Set<const W: usize>([u64; W]);

macro_rules! by_words {
    ($trait:ident, $method:ident) => {
        impl<const W: usize> $trait for Set<W> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                Self(std::array::from_fn(|at| self.0[at].$method(other.0[at])))
            }
        }
    };
}
by_words!(BitAnd, bitand);
by_words!(BitOr, bitor);
by_words!(BitXor, bitxor);

impl<const W: usize> Set<W> {
    const EMPTY: Self = Self([0; W]);

    fn of(answer: usize) -> Self {
        let mut set = Self::EMPTY;
        sets::insert(&mut set.0, answer);
        set
    }

    fn first(self) -> Option<usize> {
        let word = self.0.iter().position(|&word| word != 0)?;
        Some(64 * word + self.0[word].trailing_zeros() as usize)
    }

    /// The union of the sets in `table` that our members have.
    fn gather(self, table: &[Self]) -> Self {
        sets::members(&self.0).fold(Self::EMPTY, |all, member| all | table[member])
    }
}

/// Working memory for people with up to `64 * W` answers, and as many shared groups.
#[derive(Default)]
struct Builder<const W: usize> {
    /// For each topic, the answers that depend on it. All are empty between two people.
    dependants: Vec<Set<W>>,
    /// Each group's answers, and the groups that each answer shares with others.
    answers_of: Vec<Set<W>>,
    groups_of: Vec<Set<W>>,
    /// Each answer's likelihood once the groups that it shares are on.
    alone: Vec<Slot>,
    losses: Vec<[Loss; 2]>,
    steps: Vec<Step>,
    first_group: usize,
    first_step: usize,
    most_steps: usize,
    numbers: HashMap<Set<W>, u16>,
    /// Known likelihoods, by their answers and their first group.
    likelihoods: HashMap<(Set<W>, usize), Slot>,
    unmastered: HashMap<Set<W>, Loss>,
}

impl<const W: usize> Builder<W> {
    fn is_full(&self) -> bool {
        self.steps.len().max(self.losses.len()) >= self.most_steps
    }

    fn step(&mut self, step: Step) -> Slot {
        if self.is_full() {
            return ONE;
        }
        self.steps.push(step);
        (self.first_step + self.steps.len() - 1) as Slot
    }

    fn times(&mut self, one: Slot, other: Slot) -> Slot {
        let zero = (2 * self.steps.len() % usize::from(ONE)) as Slot;
        match (one, other) {
            (ONE, only) | (only, ONE) => only,
            _ => self.step([one, other, zero, zero + 1, 0]),
        }
    }

    /// The likelihood of some answers without mastery. It is split along the `groups`, whose own
    /// are needed anyway.
    fn without_mastery(&mut self, answers: Set<W>, groups: Set<W>) -> Loss {
        let Some(first) = answers.first().filter(|_| !self.is_full()) else { return 0 };
        if answers == Set::of(first) {
            return (1 + first) as Loss;
        }
        if let Some(&loss) = self.unmastered.get(&answers) {
            return loss;
        }
        let groups = groups & answers.gather(&self.groups_of);
        let part = sets::members(&groups.0)
            .map(|group| self.answers_of[group] & answers)
            .find(|&part| part != answers)
            .unwrap_or(Set::of(first));
        let one = self.without_mastery(part, groups);
        let other = self.without_mastery(answers ^ part, groups);
        self.losses.push([one, other]);
        let loss = (self.alone.len() + self.losses.len()) as Loss;
        self.unmastered.insert(answers, loss);
        loss
    }

    /// The likelihood of some answers, if all their groups but these are on.
    fn likelihood(&mut self, mut answers: Set<W>, groups: Set<W>) -> Slot {
        let mut product = ONE;
        while let Some(first) = answers.first().filter(|_| !self.is_full()) {
            let (mut tied, mut tying, mut added) = (Set::EMPTY, Set::EMPTY, Set::of(first));
            while added != Set::EMPTY {
                let more = tying | added.gather(&self.groups_of) & groups;
                tied = tied | added;
                added = (tied | (more ^ tying).gather(&self.answers_of) & answers) ^ tied;
                tying = more;
            }
            let factor = match tying.first() {
                None => self.alone[first],
                Some(group) => self.branch(tied, group, tying ^ Set::of(group)),
            };
            (product, answers) = (self.times(product, factor), answers ^ tied);
        }
        product
    }

    /// The same for answers that a `group` and some later `others` tie together.
    fn branch(&mut self, answers: Set<W>, group: usize, others: Set<W>) -> Slot {
        if let Some(&slot) = self.likelihoods.get(&(answers, group)) {
            return slot;
        }
        let own = self.answers_of[group] & answers;
        let (if_on, rest) =
            (self.likelihood(answers, others), self.likelihood(answers ^ own, others));
        let (loss, off) =
            (self.without_mastery(own, others), (self.first_group + 2 * group) as Slot);
        let slot = self.step([off + 1, if_on, off, rest, loss]);
        self.likelihoods.insert((answers, group), slot);
        slot
    }

    /// Finds the groups. Returns each topic that matters, with its group.
    fn group(&mut self, needs: &[Vec<u64>], answers: &[Answer]) -> Arc<[[u16; 2]]> {
        self.dependants.resize(needs.len(), Set::EMPTY);
        let mut reached = sets::empty(needs.len());
        for (at, answer) in answers.iter().enumerate() {
            let needed = &needs[answer.item as usize];
            sets::unite(&mut reached, needed);
            sets::members(needed).for_each(|topic| sets::insert(&mut self.dependants[topic].0, at));
        }
        self.numbers.clear();
        let mut topics = Vec::with_capacity(sets::size(&reached));
        for topic in sets::members(&reached) {
            let (own, next) =
                (std::mem::replace(&mut self.dependants[topic], Set::EMPTY), self.numbers.len());
            topics.push([topic as u16, *self.numbers.entry(own).or_insert(next as u16)]);
        }
        let sized = |(&own, &number): (&Set<W>, &u16)| (Reverse(sets::size(&own.0)), own, number);
        let mut order: Vec<_> = self.numbers.iter().map(sized).collect();
        order.sort_unstable();
        let mut ranks = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(group, rank)| ranks[usize::from(group.2)] = rank);
        topics.iter_mut().for_each(|[_, group]| *group = ranks[usize::from(*group)]);
        self.answers_of = order.into_iter().map(|group| group.1).collect();
        topics.into()
    }

    /// A program, unless it would take `most` steps.
    fn build(
        &mut self,
        needs: &[Vec<u64>],
        answers: &[Answer],
        most: usize,
    ) -> Result<Program, Unfit> {
        if answers.len() > 64 * W {
            return Err(Unfit::Sets);
        }
        let topics = self.group(needs, answers);
        let n_groups = self.answers_of.len();
        let n_shared = self.answers_of.partition_point(|own| sets::size(&own.0) > 1);
        if n_shared > 64 * W {
            return Err(Unfit::Sets);
        }
        self.groups_of = vec![Set::EMPTY; answers.len()];
        for (group, own) in self.answers_of[..n_shared].iter().enumerate() {
            sets::members(&own.0).for_each(|at| sets::insert(&mut self.groups_of[at].0, group));
        }
        self.first_group = FIRST_ANSWER + answers.len();
        self.first_step = self.first_group + 2 * n_groups;
        self.most_steps = most.min(usize::from(Slot::MAX) - self.first_step);
        self.steps.clear();
        self.losses.clear();
        self.likelihoods.clear();
        self.unmastered.clear();
        self.alone = (0..answers.len()).map(|at| (FIRST_ANSWER + at) as Slot).collect();
        for group in n_shared..n_groups {
            let answer = self.answers_of[group].first().expect("a group has an answer");
            let (off, mastered) = ((self.first_group + 2 * group) as Slot, self.alone[answer]);
            self.alone[answer] = self.step([off + 1, mastered, off, ONE, 1 + answer as Loss]);
        }
        let all = |n| (0..n).map(Set::of).fold(Set::EMPTY, Set::bitor);
        let likelihood = self.likelihood(all(answers.len()), all(n_shared));
        self.step([likelihood, ONE, 0, 0, 0]);
        if self.is_full() {
            return Err(Unfit::Steps);
        }
        Ok(Program {
            topics,
            n_groups,
            losses: self.losses[..].into(),
            steps: self.steps[..].into(),
        })
    }
}

/// What a [`Builder`] had too little room in.
enum Unfit {
    Sets,
    Steps,
}

/// Makes programs, one after another.
#[derive(Default)]
pub(super) struct Compiler(Builder<1>, Builder<8>);

impl Compiler {
    /// The program for some `answers`, unless it would take `most` steps. Each topic `needs` a
    /// set of them, with itself.
    pub fn compile(
        &mut self,
        needs: &[Vec<u64>],
        answers: &[Answer],
        most: usize,
    ) -> Option<Program> {
        /// Hardly a program has fewer steps for each answer.
        const LEAST_STEPS: usize = 3;
        if LEAST_STEPS * answers.len() > most {
            return None;
        }
        match self.0.build(needs, answers, most) {
            Err(Unfit::Sets) => self.1.build(needs, answers, most).ok(),
            built => built.ok(),
        }
    }
}
