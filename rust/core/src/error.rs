//! The errors that a caller would want to tell apart.

/// What went wrong, with a message that names the cause and the row or item.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The answers cannot be used as they are.
    #[error("{0}")]
    Data(String),
    /// The structure, the parameters or the request make no sense.
    #[error("{0}")]
    Model(String),
    /// The work would pass a stated limit. Nothing large was allocated.
    #[error("{0}")]
    TooLarge(String),
    /// The caller asked to stop through [`crate::runtime::Control`].
    #[error("interrupted")]
    Interrupted,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error`] of the given kind with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error::$kind(format!($($message)*)))
    };
}
pub(crate) use fail;

/// Quotes the first few names of a list, for messages.
pub(crate) fn some_names<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 8;
    let quoted: Vec<_> = names.into_iter().map(|name| format!("{:?}", name.as_ref())).collect();
    match quoted.len() {
        n if n > SHOWN => format!("{} and {} more", quoted[..SHOWN].join(", "), n - SHOWN),
        _ => quoted.join(", "),
    }
}
