//! Checks on a model, written once against [`crate::model::Model`].

mod goodness;
mod identifiability;

pub use goodness::{chi_squared_tail, simulated_deviances};
pub use identifiability::{Identifiability, identifiability};
