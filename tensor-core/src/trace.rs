//! Reports to the `tracing` crate. Without the feature of that name the macros are empty, and evaluate no field.
//!
//! A span takes a level such as `INFO`, a name, and fields as `tracing` spells them.

#[cfg(feature = "tracing")]
mod macros {
    /// Opens a span that lasts to the end of the block. Its guard must not cross an `await`, where it would take in
    /// whatever else the thread does: there, use `in_span!`.
    #[doc(hidden)]
    #[macro_export]
    macro_rules! __span {
        ($level:ident, $($rest:tt)+) => {
            let _span = $crate::internal::tracing::span!($crate::internal::tracing::Level::$level, $($rest)+).entered();
        };
    }

    /// The future, within a span whenever it is polled.
    macro_rules! in_span {
        ($future:expr, $level:ident, $($rest:tt)+) => {
            tracing::Instrument::instrument($future, tracing::span!(tracing::Level::$level, $($rest)+))
        };
    }

    /// Reports that the host computes `op` in the place of `device`.
    macro_rules! fell_back {
        ($op:expr, $device:expr) => {
            tracing::debug!(op = %$op.name(), device = $device.name(), "fell back to the host")
        };
    }

    pub(crate) use {__span as span, fell_back, in_span};
}

#[cfg(not(feature = "tracing"))]
mod macros {
    #[doc(hidden)]
    #[macro_export]
    macro_rules! __span {
        ($($any:tt)+) => {};
    }

    macro_rules! in_span {
        ($future:expr, $($rest:tt)+) => {
            $future
        };
    }

    macro_rules! fell_back {
        ($($any:tt)+) => {
            ()
        };
    }

    pub(crate) use {__span as span, fell_back, in_span};
}

pub(crate) use macros::{fell_back, in_span, span};
