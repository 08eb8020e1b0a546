//! Threads, interruption, progress, memory and random streams.
//!
//! The crate's parallel code runs in whichever rayon pool is current. A [`job`] has a pool to
//! itself, so that it never queues behind another. No pool survives a `fork`, so a child process
//! builds its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::SeedableRng;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, error::fail};

const MAX_THREADS: usize = 1024;
const MAX_IDLE_POOLS: usize = 16;
const WATCH_EVERY: Duration = Duration::from_millis(100);

/// Threads that serve one job at a time.
struct Pool {
    process: u32,
    size: Option<usize>,
    threads: ThreadPool,
    control: Arc<Control>,
}

/// Nobody waits for this lock, because a fork may have left it held for ever.
static IDLE: Mutex<Vec<Pool>> = Mutex::new(Vec::new());

thread_local! {
    /// In a pool's thread, the control of its job.
    static CONTROL: OnceCell<Arc<Control>> = const { OnceCell::new() };
}

impl Pool {
    fn take(size: Option<usize>) -> Result<Self> {
        if let Some(n) = size.filter(|n| !(1..=MAX_THREADS).contains(n)) {
            fail!(Model, "threads must be between 1 and {MAX_THREADS}, got {n}");
        }
        let process = std::process::id();
        if let Ok(mut idle) = IDLE.try_lock() {
            // Dropping a parent's pool would signal threads that do not exist.
            idle.extract_if(.., |pool| pool.process != process).for_each(std::mem::forget);
            if let Some(latest) = idle.iter().rposition(|pool| pool.size == size) {
                return Ok(idle.remove(latest));
            }
        }
        let control = Arc::new(Control::default());
        let shared = control.clone();
        let threads = ThreadPoolBuilder::new()
            .num_threads(size.unwrap_or(0))
            .start_handler(move |_| CONTROL.with(|own| drop(own.set(shared.clone()))))
            .build()
            .map_err(|error| Error::TooLarge(format!("cannot start the threads: {error}")))?;
        Ok(Self { process, size, threads, control })
    }

    fn give_back(self) {
        self.control.stopped.store(false, Relaxed);
        self.control.steps.store(0, Relaxed);
        if let Ok(mut idle) = IDLE.try_lock() {
            if idle.len() == MAX_IDLE_POOLS {
                idle.remove(0);
            }
            idle.push(self);
        }
    }
}

/// What a [`checkpoint`] unwinds with.
struct Stopped;

/// Runs `work` on `threads` threads, or on one for each core. Ten times a second, this thread
/// shows the job's control to `watch`, which may stop it.
pub fn job<T: Send>(
    threads: Option<usize>,
    work: impl FnOnce(&Control) -> Result<T> + Send,
    mut watch: impl FnMut(&Control),
) -> Result<T> {
    let mut found = None;
    let keep = |control: &Control| work(control).map(|result| found = Some(result));
    watched(threads, Box::new(keep), &mut watch)?;
    Ok(found.expect("work that succeeded has a result"))
}

type Work<'a> = Box<dyn FnOnce(&Control) -> Result<()> + Send + 'a>;

/// A [`job`] without its types, so that the channel and the scope are compiled once.
fn watched(threads: Option<usize>, work: Work, watch: &mut dyn FnMut(&Control)) -> Result<()> {
    let pool = Pool::take(threads)?;
    let control = &*pool.control;
    let outcome = pool.threads.in_place_scope(|scope| {
        let (sender, receiver) = channel();
        scope.spawn(move |_| drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(control))))));
        loop {
            match receiver.recv_timeout(WATCH_EVERY) {
                Err(RecvTimeoutError::Timeout) => watch(control),
                outcome => break outcome.expect("a job always sends its outcome"),
            }
        }
    });
    pool.give_back();
    match outcome {
        Ok(result) => result,
        Err(cause) if cause.is::<Stopped>() => Err(Error::Interrupted),
        Err(cause) => resume_unwind(cause),
    }
}

/// Runs `work` in a pool of `threads` threads, or of one for each core.
pub fn with_threads<T: Send>(threads: Option<usize>, work: impl FnOnce() -> T + Send) -> Result<T> {
    job(threads, |_| Ok(work()), |_| ())
}

/// Leaves the current [`job`] by unwinding if it was stopped, and does nothing outside one.
///
/// This is for long loops in code that has no [`Control`] or no error to return. A `OnceLock`
/// that was being filled stays empty, so the next job fills it.
#[inline]
pub(crate) fn checkpoint() {
    if CONTROL.with(|own| own.get().is_some_and(|control| control.stopped.load(Relaxed))) {
        resume_unwind(Box::new(Stopped));
    }
}

/// Refuses to go on unless the product of `sizes`, in bytes, can be allocated.
///
/// A failed allocation would abort the process. `what` names the things that need the room.
pub fn ensure_room(sizes: &[usize], what: impl FnOnce() -> String) -> Result<()> {
    let bytes = sizes.iter().fold(1, |product: usize, &size| product.saturating_mul(size));
    if !is_granted(bytes) {
        let gigabytes = sizes.iter().map(|&size| size as f64).product::<f64>() / 1e9;
        fail!(TooLarge, "{} would need {gigabytes:.1} GB, which this process cannot get", what());
    }
    Ok(())
}

/// Asks the system's allocator, since the program's own may promise what the system would not.
fn is_granted(bytes: usize) -> bool {
    // SAFETY: the layout is not empty, and the block is freed with it.
    Layout::array::<u8>(bytes.max(1)).is_ok_and(|layout| unsafe {
        // The compiler may drop an allocation that nothing uses, and take it to have succeeded.
        let block = std::hint::black_box(System.alloc(layout));
        if !block.is_null() {
            System.dealloc(block, layout);
        }
        !block.is_null()
    })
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

    /// The error of a job that was stopped, if this one was.
    pub fn check(&self) -> Result<()> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_runs_while_another_holds_all_its_threads() {
        let (started, has_started) = channel();
        let (finished, has_finished) = channel();
        std::thread::scope(|scope| {
            let long = move || started.send(()).map(|()| has_finished.recv());
            scope.spawn(|| with_threads(Some(1), long));
            has_started.recv().unwrap();
            with_threads(Some(1), move || finished.send(()).unwrap()).unwrap();
        });
    }

    #[test]
    fn a_checkpoint_ends_a_stopped_job_and_no_later_one() {
        let endless = |_: &Control| -> Result<()> {
            loop {
                checkpoint();
            }
        };
        assert_eq!(job(Some(2), endless, Control::stop), Err(Error::Interrupted));
        assert_eq!(with_threads(Some(2), checkpoint), Ok(()));
    }
}
