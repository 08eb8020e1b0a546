#![warn(missing_docs)]
//! Knowledge structures.
pub mod engine;
mod error;
mod names;
pub mod responses;
pub mod runtime;
pub mod structure;
mod vectors;

pub use error::{Error, Result};
pub use names::Names;
use vectors::{add_scaled, arg_max, dot, starts, surprise};
