//! Threads, interruption, progress and random streams.
//!
//! The crate's parallel code runs in whichever rayon pool is current. [`with_threads`] provides
//! pools that are rebuilt after a `fork`, which no rayon pool survives.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use rand::SeedableRng;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, error::fail};

const MAX_THREADS: usize = 1024;

/// Runs `work` in a pool of `threads` threads, or of one for each core.
pub fn with_threads<T: Send>(threads: Option<usize>, work: impl FnOnce() -> T + Send) -> Result<T> {
    Ok(pool(threads)?.install(work))
}

/// The pool of `threads` threads, or of one for each core.
pub fn pool(threads: Option<usize>) -> Result<Arc<ThreadPool>> {
    type Pools = Vec<(u32, Option<usize>, Arc<ThreadPool>)>;
    static POOLS: Mutex<Pools> = Mutex::new(Vec::new());
    if let Some(n) = threads.filter(|n| !(1..=MAX_THREADS).contains(n)) {
        fail!(Model, "threads must be between 1 and {MAX_THREADS}, got {n}");
    }
    let process = std::process::id();
    // A parent's pools stay in the list: dropping one would signal threads that do not exist.
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((.., pool)) = pools.iter().find(|(id, n, _)| (*id, *n) == (process, threads)) {
        return Ok(pool.clone());
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads.unwrap_or(0))
        .build()
        .map_err(|error| Error::TooLarge(format!("cannot start the threads: {error}")))?;
    let pool = Arc::new(pool);
    pools.push((process, threads, pool.clone()));
    Ok(pool)
}

/// Lets another thread watch a long job and stop it.
#[derive(Debug, Default)]
pub struct Control {
    stopped: AtomicBool,
    steps: AtomicU64,
}

impl Control {
    /// Makes the job return [`Error::Interrupted`] at its next step.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// The steps made so far: passes over the data in a fit.
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn step(&self) -> Result<()> {
        self.steps.fetch_add(1, Relaxed);
        self.check()
    }
}

/// The generator behind everything random.
pub type Random = rand_chacha::ChaCha8Rng;

/// One of a seed's independent streams, so that a result does not depend on who computes it.
pub fn random(seed: u64, stream: u64) -> Random {
    let mut random = Random::seed_from_u64(seed);
    random.set_stream(stream);
    random
}

/// Draws an index with probability proportional to its weight.
#[inline]
pub(crate) fn draw(weights: impl Iterator<Item = f64> + Clone, random: &mut Random) -> usize {
    // The target is below the last sum, and counting has no branch to mispredict.
    let target = rand::RngExt::random::<f64>(random) * weights.clone().sum::<f64>();
    let count = |(sum, below): (f64, usize), weight: f64| {
        (sum + weight, below + usize::from(sum + weight <= target))
    };
    let (sum, below) = weights.fold((0.0, 0), count);
    if sum > target { below } else { 0 }
}
