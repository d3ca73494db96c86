//! Structural fingerprints, by which equal sizes and equal computations are recognised in constant time.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};

use siphasher::sip128::{Hasher128, SipHasher13};

/// A 128-bit fingerprint. It is wide enough that equal keys are taken to mean equal things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(u64, u64);

impl Key {
    pub(crate) fn of(value: impl Hash) -> Self {
        let mut hasher = SipHasher13::new();
        value.hash(&mut hasher);
        let hash = hasher.finish128();
        Self(hash.h1, hash.h2)
    }

    /// A key that nothing else has.
    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(0, NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The key of one output of the node that has this key.
    pub(crate) fn output(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index as u64), self.1)
    }

    /// A number to show for this key.
    pub(crate) fn serial(self) -> u64 {
        self.1
    }
}
