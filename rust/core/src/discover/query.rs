//! The QUERY procedure (Koppen, 1993; Dowling, 1993).
//!
//! A question is "does a learner who fails all of these items also fail that one?". Each yes is a
//! rule on sets of failed items, and the states are the complements of the sets that the rules
//! leave closed. A question is skipped if the rules derive it, or if a yes would derive something
//! that the expert has denied. Questions come in order of the number of failed items.

use crate::runtime::Control;
use crate::structure::{Structure, sets};
use crate::{Names, Result, error::fail};

/// The most alternative sets of prerequisites of one item.
const MAX_CLAUSES: usize = 10_000;

/// A set of failed items about which the expert has said no.
#[derive(Debug, Clone)]
struct Denial {
    /// All that failing them implies.
    closure: Vec<u64>,
    /// What it must never imply.
    denied: Vec<u64>,
}

/// An interview with one expert.
#[derive(Debug, Clone)]
pub struct Query {
    items: Names,
    max_failed: usize,
    rules: Vec<(Vec<u64>, usize)>,
    denials: Vec<Denial>,
    /// The first question that is not known to be settled.
    failed: Vec<usize>,
    item: usize,
}

impl Query {
    /// An interview whose questions suppose up to `max_failed` failed items.
    pub fn new(items: Names, max_failed: usize) -> Result<Self> {
        // The items must be able to form a structure.
        Structure::from_prerequisites(items.clone(), &[], false)?;
        let max_failed = max_failed.min(items.len() - 1);
        Ok(Self { items, max_failed, rules: vec![], denials: vec![], failed: vec![0], item: 0 })
    }

    fn close(&self, mut set: Vec<u64>, extra: Option<&(Vec<u64>, usize)>) -> Vec<u64> {
        let mut size = 0;
        while size < sets::size(&set) {
            size = sets::size(&set);
            for (failed, item) in extra.into_iter().chain(&self.rules) {
                if sets::is_subset(failed, &set) {
                    sets::insert(&mut set, *item);
                }
            }
        }
        set
    }

    fn contradicts(&self, rule: &(Vec<u64>, usize)) -> bool {
        let fires = |denial: &&Denial| {
            !sets::has(&denial.closure, rule.1) && sets::is_subset(&rule.0, &denial.closure)
        };
        self.denials.iter().filter(fires).any(|denial| {
            let grown = self.close(denial.closure.clone(), Some(rule));
            grown.iter().zip(&denial.denied).any(|(grown, denied)| grown & denied != 0)
        })
    }

    fn next_failed(&mut self) {
        let (n, size) = (self.items.len(), self.failed.len());
        self.failed = match (0..size).rfind(|&at| self.failed[at] + size - at < n) {
            Some(at) => {
                self.failed[..at].iter().copied().chain(self.failed[at] + 1..).take(size).collect()
            }
            None => (0..=size).collect(),
        };
        self.item = 0;
    }

    /// The first question that the answers leave open: the failed items, and the item asked about.
    pub fn pending(&mut self, control: &Control) -> Result<Option<(Vec<usize>, usize)>> {
        let n = self.items.len();
        while self.failed.len() <= self.max_failed {
            control.check()?;
            let failed = sets::of(n, self.failed.iter().copied());
            let closure = self.close(failed.clone(), None);
            let is_open = |&item: &usize| {
                !sets::has(&closure, item) && !self.contradicts(&(failed.clone(), item))
            };
            if let Some(item) = (self.item..n).find(is_open) {
                self.item = item;
                return Ok(Some((self.failed.clone(), item)));
            }
            self.next_failed();
        }
        Ok(None)
    }

    /// The number of items.
    pub fn n_items(&self) -> usize {
        self.items.len()
    }

    /// Takes the answer to a question that is still open, in or out of turn.
    pub fn record(&mut self, failed: &[usize], item: usize, fails: bool) -> Result<()> {
        let n = self.items.len();
        if failed.is_empty() || failed.iter().chain([&item]).any(|&at| at >= n) {
            fail!(Model, "a question needs one or more failed items and another, among the {n}");
        }
        let rule = (sets::of(n, failed.iter().copied()), item);
        let closure = self.close(rule.0.clone(), None);
        let is_inconsistent =
            if fails { self.contradicts(&rule) } else { sets::has(&closure, item) };
        if is_inconsistent {
            fail!(
                Data,
                "earlier answers imply that a learner who fails {} {} {:?}",
                crate::error::some_names(failed.iter().map(|&at| &self.items[at])),
                if fails { "can solve" } else { "fails" },
                self.items[item]
            );
        }
        if fails {
            let mut denials = std::mem::take(&mut self.denials);
            for denial in denials.iter_mut().filter(|at| sets::is_subset(&rule.0, &at.closure)) {
                denial.closure = self.close(std::mem::take(&mut denial.closure), Some(&rule));
            }
            self.denials = denials;
            self.rules.push(rule);
        } else if let Some(last) = self.denials.last_mut().filter(|last| last.closure == closure) {
            sets::insert(&mut last.denied, item);
        } else {
            self.denials.push(Denial { closure, denied: sets::of(n, [item]) });
        }
        Ok(())
    }

    /// The largest knowledge space that agrees with every yes so far.
    pub fn structure(&self) -> Result<Structure> {
        let n = self.items.len();
        // To solve an item is to solve something from each of its rules.
        let mut clauses = vec![vec![sets::empty(n)]; n];
        for (failed, item) in self.rules.iter().filter(|(failed, item)| !sets::has(failed, *item)) {
            let grown = clauses[*item].iter().flat_map(|clause| {
                sets::members(failed).map(|one| sets::of(n, sets::members(clause).chain([one])))
            });
            clauses[*item] = sets::minimal(grown.collect());
            if clauses[*item].len() > MAX_CLAUSES {
                fail!(
                    TooLarge,
                    "the answers give {:?} more than {MAX_CLAUSES} alternative sets of \
                     prerequisites",
                    self.items[*item]
                );
            }
        }
        let listed = |own: &Vec<Vec<u64>>| own.iter().map(|c| sets::members(c).collect()).collect();
        Structure::from_clauses(self.items.clone(), clauses.iter().map(listed).collect())
    }
}
