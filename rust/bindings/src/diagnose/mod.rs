//! How well a model fits.

mod answers;
mod identifiability;
mod posterior;
mod statistics;

pub use answers::Case;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    identifiability::register(module)?;
    module.add_class::<answers::Case>()?;
    module.add_class::<answers::Selection>()?;
    module.add_class::<statistics::Statistics>()?;
    module.add_function(wrap_pyfunction!(statistics::noncentrality, module)?)?;
    module.add_function(wrap_pyfunction!(statistics::n_answering, module)?)?;
    module.add_function(wrap_pyfunction!(answers::reweighted, module)?)?;
    module.add_function(wrap_pyfunction!(answers::deal, module)?)?;
    module.add_function(wrap_pyfunction!(answers::n_answers, module)?)?;
    module.add_function(wrap_pyfunction!(posterior::mutual_information, module)?)?;
    module.add_function(wrap_pyfunction!(posterior::sample_posterior, module)?)
}
