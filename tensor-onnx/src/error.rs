//! Shorthand for returning core's errors.

/// Returns an error of the given variant, with a formatted text.
macro_rules! bail {
    ($variant:ident, $($text:tt)+) => {
        return Err(tensor_core::Error::$variant(format!($($text)+)))
    };
}

/// Returns an error of the given variant unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($text:tt)+) => {
        if !$condition {
            $crate::error::bail!($variant, $($text)+);
        }
    };
}

pub(crate) use {bail, ensure};
