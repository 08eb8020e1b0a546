//! Knowledge structures: which sets of items a learner can have mastered.
//!
//! A structure is held as it was given, by clauses or by a list of states. Clauses are listed
//! only on demand, so most questions about them have an answer at any size. The terms are those
//! of Falmagne and Doignon, *Learning Spaces* (2011).

mod clauses;
mod paths;
mod properties;
pub mod sets;
mod skills;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use clauses::Clauses;
pub(crate) use clauses::{topological_order, union};
pub use paths::LearningPaths;
pub use properties::Distance;
use sets::Family;

use crate::runtime::{checkpoint, ensure_room};
use crate::{Error, Names, Result, error::fail};

/// The most items in a structure.
pub const MAX_ITEMS: usize = 20_000;
/// The most states times items in a listing.
pub const MAX_LISTED_CELLS: usize = 1 << 30;
/// The most states in a listing.
pub const MAX_LISTED_STATES: usize = 1 << 24;

/// A family of knowledge states that holds the empty and the full state.
#[derive(Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Structure {
    items: Names,
    #[serde(flatten, serialize_with = "Form::store")]
    form: Form,
    #[serde(skip)]
    listing: OnceLock<Option<Arc<Family>>>,
}

#[derive(Debug)]
enum Form {
    Clauses(Clauses),
    States(Arc<Family>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredForm {
    Clauses(Vec<Vec<Vec<usize>>>),
    States(Vec<Vec<usize>>),
}

#[derive(Deserialize)]
struct Stored {
    items: Names,
    #[serde(flatten)]
    form: StoredForm,
}

impl Form {
    fn store<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        let members = |state| sets::members(state).collect();
        match self {
            Self::Clauses(clauses) => StoredForm::Clauses(clauses.by_item().to_vec()),
            Self::States(states) => StoredForm::States(states.iter().map(members).collect()),
        }
        .serialize(to)
    }
}

impl TryFrom<Stored> for Structure {
    type Error = Error;

    fn try_from(Stored { items, form }: Stored) -> Result<Self> {
        match form {
            StoredForm::Clauses(clauses) => Self::from_clauses(items, clauses),
            StoredForm::States(states) => Self::from_states(items, states),
        }
    }
}

fn check_size(items: &Names) -> Result<()> {
    match items.len() {
        0 => fail!(Model, "a structure needs at least one item"),
        n if n > MAX_ITEMS => fail!(TooLarge, "{n} items are more than the limit of {MAX_ITEMS}"),
        _ => Ok(()),
    }
}

fn check_positions(n_items: usize, positions: &[usize]) -> Result<()> {
    match positions.iter().find(|&&position| position >= n_items) {
        Some(position) => fail!(Model, "there is no item {position} among {n_items} items"),
        None => Ok(()),
    }
}

impl Structure {
    fn new(items: Names, form: Form) -> Self {
        Self { items, form, listing: OnceLock::new() }
    }

    /// From `(prerequisite, item)` pairs of positions. A cycle is an error, unless its items are
    /// `learned_together`.
    pub fn from_prerequisites(
        items: Names,
        pairs: &[(usize, usize)],
        learned_together: bool,
    ) -> Result<Self> {
        let mut clauses = vec![vec![Vec::new()]; items.len()];
        for &(prerequisite, item) in pairs {
            check_positions(items.len(), &[item])?;
            clauses[item][0].push(prerequisite);
        }
        let structure = Self::from_clauses(items, clauses)?;
        if let Some(cycle) = structure.clauses().and_then(Clauses::cycle)
            && !learned_together
        {
            fail!(
                Model,
                "the prerequisites form a cycle: {}. Remove one of these links, or pass \
                 learned_together=True if such items are always learned at once",
                spell_cycle(&structure.items, cycle)
            );
        }
        Ok(structure)
    }

    /// From each item's alternative sets of prerequisites.
    pub fn from_clauses(items: Names, clauses: Vec<Vec<Vec<usize>>>) -> Result<Self> {
        check_size(&items)?;
        if clauses.len() != items.len() {
            fail!(
                Model,
                "{} items need as many lists of clauses, got {}",
                items.len(),
                clauses.len()
            );
        }
        clauses.iter().flatten().try_for_each(|clause| check_positions(items.len(), clause))?;
        Ok(Self::new(items, Form::Clauses(Clauses::new(clauses))))
    }

    /// From states, kept in their order. The empty and the full state are appended if absent.
    pub fn from_states(
        items: Names,
        states: impl IntoIterator<Item = impl IntoIterator<Item = usize>>,
    ) -> Result<Self> {
        check_size(&items)?;
        let n = items.len();
        let (mut family, mut set) = (Family::new(n), sets::empty(n));
        let mut add = |set: &[u64]| match family.add(set) < listing_limit(n) {
            true => Ok(()),
            false => Err(too_many_states(n)),
        };
        for state in states {
            checkpoint();
            set.fill(0);
            for item in state {
                check_positions(n, &[item])?;
                sets::insert(&mut set, item);
            }
            add(&set)?;
        }
        add(&sets::empty(n))?;
        add(&sets::of(n, 0..n))?;
        Ok(Self::new(items, Form::States(Arc::new(family))))
    }

    /// All unions of the given states.
    pub fn from_base(items: Names, base: &[Vec<usize>]) -> Result<Self> {
        check_size(&items)?;
        base.iter().try_for_each(|state| check_positions(items.len(), state))?;
        let as_set = |state: &Vec<usize>| sets::of(items.len(), state.iter().copied());
        let mut base: Vec<_> = base.iter().map(as_set).collect();
        base.sort_by_cached_key(|state| sets::size(state));
        // An item's clauses are the smallest of the states that hold it.
        let mut clauses = vec![Vec::<&[u64]>::new(); items.len()];
        for state in &base {
            checkpoint();
            for item in sets::members(state) {
                if !clauses[item].iter().any(|smaller| sets::is_subset(smaller, state)) {
                    clauses[item].push(state);
                }
            }
        }
        if let Some(item) = clauses.iter().position(Vec::is_empty) {
            fail!(
                Model,
                "item {:?} is in no state of the base, so nobody could learn it",
                items[item]
            );
        }
        let size: usize = clauses.iter().flatten().map(|clause| sets::size(clause)).sum();
        ensure_room(&[size, 3 * size_of::<usize>()], || "the clauses of this base".into())?;
        let listed =
            |own: &Vec<&[u64]>| own.iter().map(|set| sets::members(set).collect()).collect();
        Self::from_clauses(items, clauses.iter().map(listed).collect())
    }

    /// The items' names.
    pub fn items(&self) -> &Names {
        &self.items
    }

    /// The clauses, if the structure was given by any.
    pub fn clauses(&self) -> Option<&Clauses> {
        match &self.form {
            Form::Clauses(clauses) => Some(clauses),
            Form::States(_) => None,
        }
    }

    /// The number of states, if it is at most `limit`. Takes time in proportion to the smaller.
    pub fn count_up_to(&self, limit: usize) -> Option<usize> {
        match (&self.form, self.listing.get()) {
            (Form::States(states), _) | (_, Some(Some(states))) => {
                Some(states.len()).filter(|&count| count <= limit)
            }
            (Form::Clauses(clauses), _) => clauses.count_up_to(limit),
        }
    }

    /// Every state. Too many are refused before any memory is taken.
    pub fn states(&self) -> Result<&Arc<Family>> {
        let n = self.items.len();
        match &self.form {
            Form::States(states) => Ok(states),
            Form::Clauses(clauses) => {
                let list = || Some(Arc::new(clauses.list(clauses.count_up_to(listing_limit(n))?)));
                self.listing.get_or_init(list).as_ref().ok_or_else(|| too_many_states(n))
            }
        }
    }

    /// Whether `set` is a state.
    pub fn contains(&self, set: &[u64]) -> bool {
        match &self.form {
            Form::Clauses(clauses) => sets::members(set).all(|item| clauses.is_ready(item, set)),
            Form::States(states) => states.position(set).is_some(),
        }
    }

    /// The items that `state` can gain or lose, one at a time, and still be a state.
    pub fn fringe(&self, state: &[u64]) -> Vec<usize> {
        let mut other = state.to_vec();
        let mut is_step = |&item: &usize| {
            sets::toggle(&mut other, item);
            let found = match &self.form {
                Form::Clauses(clauses) if sets::has(state, item) => clauses.can_spare(item, &other),
                Form::Clauses(clauses) => clauses.is_ready(item, state),
                Form::States(states) => states.position(&other).is_some(),
            };
            sets::toggle(&mut other, item);
            found
        };
        (0..self.items.len()).filter(&mut is_step).collect()
    }

    /// The inner fringe (just learned) and the outer fringe (ready to learn) of `state`.
    pub fn fringes(&self, state: &[u64]) -> (Vec<usize>, Vec<usize>) {
        self.fringe(state).into_iter().partition(|&item| sets::has(state, item))
    }
}

/// The most states of `n_items` items that may be listed.
pub fn listing_limit(n_items: usize) -> usize {
    MAX_LISTED_STATES.min(MAX_LISTED_CELLS / n_items.max(1))
}

fn too_many_states(n_items: usize) -> Error {
    Error::TooLarge(format!(
        "this needs a list of the states, and there are more than {}, the limit for {n_items} \
         items. Prerequisites and clauses can be counted, fitted and assessed without a list",
        listing_limit(n_items)
    ))
}

pub(crate) fn spell_cycle(names: &[String], cycle: &[usize]) -> String {
    let steps: Vec<_> =
        cycle.iter().chain(&cycle[..1]).map(|&at| format!("{:?}", names[at])).collect();
    steps.join(" -> ")
}
