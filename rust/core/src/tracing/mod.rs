//! Learning over time.
