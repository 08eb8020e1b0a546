//! Distinct names in a fixed order.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, error::fail};

/// The names of items or skills, with their positions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Names {
    names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl Names {
    /// Refuses a name that occurs twice.
    pub fn new(names: Vec<String>) -> Result<Self> {
        let mut positions = HashMap::with_capacity(names.len());
        for (position, name) in names.iter().enumerate() {
            if positions.insert(name.clone(), position).is_some() {
                fail!(Model, "the name {name:?} occurs twice; names must be distinct");
            }
        }
        Ok(Self { names, positions })
    }

    /// The position of `name`, if it is one of these.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The position of `name`, or an error that lists the names.
    pub fn position(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| {
            Error::Model(format!(
                "{name:?} is not one of {}",
                crate::error::some_names(self.iter())
            ))
        })
    }
}

impl std::ops::Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.names
    }
}

impl TryFrom<Vec<String>> for Names {
    type Error = Error;

    fn try_from(names: Vec<String>) -> Result<Self> {
        Self::new(names)
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        names.names
    }
}
