//! The error type of every fallible call.

use std::path::PathBuf;
use std::sync::Arc;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The text names the offending values.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes, ranks or axes do not fit the operation.
    #[error("{0}")]
    Shape(String),
    /// An element type does not fit the operation.
    #[error("{0}")]
    DType(String),
    /// An index lies outside its axis.
    #[error("{0}")]
    Index(String),
    /// Some other argument is invalid.
    #[error("{0}")]
    Argument(String),
    /// The request is valid, but nothing implements it.
    #[error("{0}")]
    Unsupported(String),
    /// A graph is being built, and what was asked for is known only when it runs.
    #[error("{0} is known only at run time")]
    Unresolved(String),
    /// A file's contents are malformed.
    #[error("{0}")]
    Format(String),
    /// A device failed, or tensors are on different devices.
    #[error("{0}")]
    Device(String),
    /// An allocation was refused.
    #[error("out of memory: cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// A size or an amount of work is past one of the [`Limits`](crate::Limits).
    #[error("{0}")]
    Limit(String),
    /// The call ran past [`Limits::time`](crate::Limits::time).
    #[error("the time limit of {0:?} has passed")]
    TimedOut(std::time::Duration),
    /// The flag given to [`Limits::cancel_on`](crate::Limits::cancel_on) was set.
    #[error("cancelled")]
    Cancelled,
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: Arc<std::io::Error>,
    },
    /// Another error, and where it happened.
    #[error("{place}: {cause}")]
    At {
        /// A node of a graph, an entry of a file, or the like.
        place: Arc<str>,
        /// The error itself.
        cause: Box<Error>,
    },
}

impl Error {
    /// An error of the operating system about `path`.
    pub fn io(path: impl Into<PathBuf>, cause: std::io::Error) -> Self {
        Self::Io { path: path.into(), cause: Arc::new(cause) }
    }

    /// Says where this error happened.
    pub fn at(self, place: impl Into<Arc<str>>) -> Self {
        let place = place.into();
        // A node that becomes a branch gives its label to the steps within that too.
        if matches!(&self, Self::At { place: inner, .. } if *inner == place) {
            return self;
        }
        Self::At { place, cause: Box::new(self) }
    }

    /// The error without the places that [`Error::at`] added.
    pub fn root(&self) -> &Self {
        match self {
            Self::At { cause, .. } => cause.root(),
            other => other,
        }
    }
}

/// Returns an error of the given variant, with a formatted text.
#[doc(hidden)]
#[macro_export]
macro_rules! __bail {
    ($variant:ident, $($text:tt)+) => {
        return Err($crate::Error::$variant(format!($($text)+)))
    };
}

/// Returns an error of the given variant unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! __ensure {
    ($condition:expr, $variant:ident, $($text:tt)+) => {
        if !$condition {
            $crate::__bail!($variant, $($text)+);
        }
    };
}

pub(crate) use {__bail as bail, __ensure as ensure};

#[cfg(test)]
mod tests {
    use super::Error;

    #[test]
    fn a_place_is_named_once() {
        let text = Error::Argument("no".into()).at("inner").at("inner").at("outer").to_string();
        assert_eq!((text.matches("inner").count(), text.matches("outer").count()), (1, 1), "{text}");
    }
}
