//! Errors, JSON arguments, and jobs that Ctrl-C can stop.

use learnspace::Error;
use learnspace::runtime::{self as core, Control};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

pyo3::import_exception!(learnspace.errors, DataError);
pyo3::import_exception!(learnspace.errors, ModelError);
pyo3::import_exception!(learnspace.errors, TooLargeError);

/// Turns the core's error into the Python exception of the same kind.
pub trait Raise<T> {
    fn raise(self) -> PyResult<T>;
}

impl<T> Raise<T> for learnspace::Result<T> {
    fn raise(self) -> PyResult<T> {
        self.map_err(|error| match error {
            Error::Data(message) => DataError::new_err(message),
            Error::Model(message) => ModelError::new_err(message),
            Error::TooLarge(message) => TooLargeError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        })
    }
}

/// Reads settings that the Python layer wrote.
pub fn parse<T: serde::de::DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text)
        .map_err(|error| ModelError::new_err(format!("invalid settings: {error}")))
}

/// Something that the Python layer reads back with `json.loads`.
pub fn print(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the keys are text")
}

/// How a job runs: its threads, and a function that is told its steps ten times a second.
#[derive(Default, FromPyObject)]
pub struct Run(pub Option<usize>, pub Option<Py<PyAny>>);

impl Run {
    /// Runs `work` in our own pool without the GIL, while this thread watches for signals.
    pub fn job<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Control) -> learnspace::Result<T> + Send,
    ) -> PyResult<T> {
        let look = |py: Python<'_>, steps: u64| {
            py.check_signals()?;
            self.1.iter().try_for_each(|progress| progress.call1(py, (steps,)).map(drop))
        };
        let mut raised = None;
        let watch = |control: &Control| {
            if raised.is_none() {
                raised = Python::attach(|py| look(py, control.steps())).err();
                raised.as_ref().inspect(|_| control.stop());
            }
        };
        let result = py.detach(|| core::job(self.0, work, watch));
        raised.map_or_else(|| result.raise(), Err)
    }
}

/// A job with the default threads and no report of progress.
pub fn job<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Control) -> learnspace::Result<T> + Send,
) -> PyResult<T> {
    Run::default().job(py, work)
}

/// A job on the states of `n_items`, for `work` that starts no threads. With few items it is done
/// on this thread, since it cannot take long and handing it over mostly would take longer.
pub fn serial_job<T: Send>(
    py: Python<'_>,
    n_items: usize,
    work: impl FnOnce(&Control) -> learnspace::Result<T> + Send,
) -> PyResult<T> {
    const FEW_ITEMS: usize = 20;
    if n_items > FEW_ITEMS {
        return job(py, work);
    }
    py.detach(|| work(&Control::default())).raise()
}
