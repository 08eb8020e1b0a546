//! Finding and repairing structures.
