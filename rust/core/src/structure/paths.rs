//! The orders in which all items can be learned one at a time.

use std::sync::Arc;
use std::task::Poll;

use super::{Structure, sets};

/// A lazy iterator over learning paths, each a list of item positions.
#[derive(Debug)]
pub struct LearningPaths {
    structure: Arc<Structure>,
    state: Vec<u64>,
    path: Vec<usize>,
    /// For each state on the path, the items still to try next.
    choices: Vec<std::vec::IntoIter<usize>>,
    /// States from which no path leads on. Without them a search could take factorial time.
    dead_ends: sets::Family,
    /// How many states at the start of the current path are known to lead to the full state.
    alive: usize,
}

impl LearningPaths {
    /// Starts at the empty state.
    pub fn new(structure: Arc<Structure>) -> Self {
        let n = structure.items().len();
        let state = sets::empty(n);
        let choices = vec![structure.fringes(&state).1.into_iter()];
        Self {
            structure,
            state,
            path: Vec::new(),
            choices,
            dead_ends: sets::Family::new(n),
            alive: 0,
        }
    }
}

impl Iterator for LearningPaths {
    type Item = Vec<usize>;

    fn next(&mut self) -> Option<Vec<usize>> {
        loop {
            if let Poll::Ready(path) = self.search(usize::MAX) {
                return path;
            }
        }
    }
}

impl LearningPaths {
    /// The next path or the end of them, if that is found within so many `steps`.
    pub fn search(&mut self, steps: usize) -> Poll<Option<Vec<usize>>> {
        for _ in 0..steps {
            let Some(choices) = self.choices.last_mut() else { return Poll::Ready(None) };
            let Some(item) = choices.next() else {
                if self.choices.len() > self.alive {
                    self.dead_ends.add(&self.state);
                }
                self.choices.pop();
                self.alive = self.alive.min(self.choices.len());
                self.path.pop().inspect(|&last| sets::toggle(&mut self.state, last));
                continue;
            };
            sets::toggle(&mut self.state, item);
            self.path.push(item);
            let onward = match self.dead_ends.position(&self.state) {
                Some(_) => Vec::new(),
                None => self.structure.fringes(&self.state).1,
            };
            self.choices.push(onward.into_iter());
            if self.path.len() == self.structure.items().len() {
                self.alive = self.choices.len();
                return Poll::Ready(Some(self.path.clone()));
            }
        }
        Poll::Pending
    }
}
