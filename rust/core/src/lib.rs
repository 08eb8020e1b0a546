#![warn(missing_docs)]
//! Knowledge structures.
mod error;
mod names;
pub mod runtime;
pub mod structure;

pub use error::{Error, Result};
pub use names::Names;
