//! Tasks that each take microseconds or more, on the current pool.
//!
//! Results keep the order of their tasks, so sums of them do not depend on the threads. rayon's
//! machinery is compiled anew for each iterator that it is given. Here all callers share one copy,
//! and rayon is called directly only where the items are many and tiny.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use crate::Result;

#[inline(never)]
fn for_each_place(n: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..n).into_par_iter().with_max_len(1).for_each(work);
}

/// The `work` on each of the `tasks`.
pub(crate) fn map<I: Send, T: Send>(
    tasks: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    const ALONE: &str = "each task is taken once, and a panic ends them all";
    let slots: Vec<_> = tasks.into_iter().map(|task| Mutex::new((Some(task), None))).collect();
    for_each_place(slots.len(), &|place| {
        let (task, result) = &mut *slots[place].lock().expect(ALONE);
        *result = task.take().map(&work);
    });
    slots
        .into_iter()
        .map(|slot| slot.into_inner().ok().and_then(|own| own.1).expect(ALONE))
        .collect()
}

/// The same, or the error of the earliest task that fails. Tasks after that one may be skipped.
pub(crate) fn try_map<I: Send, T: Send>(
    tasks: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let earliest_failure = AtomicUsize::new(usize::MAX);
    let attempt = |(place, task)| {
        let is_needed = place < earliest_failure.load(Relaxed);
        is_needed
            .then(|| work(task).inspect_err(|_| _ = earliest_failure.fetch_min(place, Relaxed)))
    };
    map(tasks.into_iter().enumerate(), attempt).into_iter().flatten().collect()
}

/// [`try_map`] for work that has no result.
pub(crate) fn try_each<I: Send>(
    tasks: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<()> + Sync,
) -> Result<()> {
    try_map(tasks, work).map(drop)
}

#[cfg(test)]
#[test]
fn the_earliest_error_is_given_on_any_threads_and_later_tasks_are_skipped() {
    for threads in [1, 4] {
        let n_begun = AtomicUsize::new(0);
        let work = |task: usize| {
            n_begun.fetch_add(1, Relaxed);
            if task % 100 == 37 { Err(crate::Error::Data(task.to_string())) } else { Ok(task) }
        };
        let run = |n| crate::runtime::with_threads(Some(threads), || try_map(0..n, work)).unwrap();
        assert_eq!(run(37).unwrap(), Vec::from_iter(0..37));
        assert!(matches!(run(100_000), Err(crate::Error::Data(task)) if task == "37"));
        assert!(n_begun.into_inner() < 50_000);
    }
}
