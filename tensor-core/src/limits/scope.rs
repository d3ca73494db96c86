//! The limits in force on this thread, and what a call has used of them.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::{Cancel, Limits};
use crate::error::ensure;
use crate::{Error, Result};

/// What a buffer costs beside its elements, so that a budget also bounds a heap of tiny tensors.
const OVERHEAD: u64 = 256;

/// The limits that need no state. They are plain numbers, since every step reads them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub rank: usize,
    pub nesting: usize,
    pub expansion: usize,
    pub tensor_bytes: u64,
    pub step_work: u64,
    /// Whether the thread is within [`Limits::enforce`].
    pub is_enforced: bool,
    /// Whether it has a [`Watch`].
    pub is_watched: bool,
}

const DEFAULTS: Bounds = Bounds {
    // NumPy's limit.
    rank: 64,
    // Exported models nest under ten deep.
    nesting: 64,
    // The largest exported models have some 100,000 nodes.
    expansion: 1 << 20,
    // Twice an f32 embedding table of 256,000 by 8,192.
    tensor_bytes: 16 << 30,
    // Four times an attention of 64 heads over 128,000 tokens.
    step_work: 1 << 50,
    is_enforced: false,
    is_watched: false,
};

thread_local! {
    static BOUNDS: Cell<Bounds> = const { Cell::new(DEFAULTS) };
    static WATCH: RefCell<Option<Arc<Watch>>> = const { RefCell::new(None) };
}

#[inline]
pub(super) fn bounds() -> Bounds {
    BOUNDS.get()
}

/// All that decides whether an op passes its check, beside the op and its inputs.
#[derive(PartialEq)]
pub(crate) struct InForce(Bounds, Option<u64>);

impl InForce {
    pub fn now() -> Self {
        let least_budget =
            |watch: &Option<Arc<Watch>>| watch.as_ref()?.and_outer().filter_map(|watch| watch.budget).min();
        Self(bounds(), WATCH.with_borrow(least_budget))
    }
}

/// The budget, deadline and flag of one call.
struct Watch {
    budget: Option<u64>,
    used: AtomicU64,
    time: Option<(Instant, Duration)>,
    cancel: Option<Cancel>,
    outer: Option<Arc<Watch>>,
}

impl Watch {
    fn and_outer(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |watch| watch.outer.as_deref())
    }
}

/// One call's limits, joined with those around it.
pub(super) struct Scope {
    bounds: Bounds,
    watch: Option<Arc<Watch>>,
}

impl Scope {
    pub fn new(limits: &Limits) -> Self {
        let (outer, mut watch) = (bounds(), WATCH.with_borrow(Clone::clone));
        if limits.memory.is_some() || limits.time.is_some() || limits.cancel.is_some() {
            watch = Some(Arc::new(Watch {
                budget: limits.memory,
                used: AtomicU64::new(0),
                time: limits.time.map(|time| (Instant::now(), time)),
                cancel: limits.cancel.clone(),
                outer: watch,
            }));
        }
        let bounds = Bounds {
            rank: limits.rank.unwrap_or(outer.rank),
            nesting: limits.nesting.unwrap_or(outer.nesting),
            expansion: limits.expansion.unwrap_or(outer.expansion),
            tensor_bytes: limits.tensor_bytes.unwrap_or(outer.tensor_bytes),
            step_work: limits.step_work.unwrap_or(outer.step_work),
            is_enforced: true,
            is_watched: watch.is_some(),
        };
        Self { bounds, watch }
    }

    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let _outer = Restore(BOUNDS.replace(self.bounds), WATCH.replace(self.watch.clone()));
        work()
    }
}

/// Puts the outer limits back, even after a panic.
struct Restore(Bounds, Option<Arc<Watch>>);

impl Drop for Restore {
    fn drop(&mut self) {
        BOUNDS.set(self.0);
        WATCH.set(self.1.take());
    }
}

pub(super) fn poll() -> Result<()> {
    // The question may run code that makes calls of its own, so the cell must be free by then.
    let watch = WATCH.with_borrow(Clone::clone);
    watch.iter().flat_map(|watch| watch.and_outer()).try_for_each(|watch| match (&watch.cancel, watch.time) {
        (Some(Cancel(should_stop)), _) if should_stop() => Err(Error::Cancelled),
        (_, Some((start, time))) if start.elapsed() >= time => Err(Error::TimedOut(time)),
        _ => Ok(()),
    })
}

/// Bytes that count against a call's [memory budget](Limits::memory) until this is dropped, on whatever thread.
#[derive(Default)]
pub struct Charge(Option<(Arc<Watch>, u64)>);

impl Charge {
    /// Counts `bytes` against the budget in force on this thread, if there is one, or fails if they are over it.
    pub fn new(bytes: u64) -> Result<Self> {
        let Some(watch) = WATCH.with_borrow(Clone::clone) else { return Ok(Self(None)) };
        let (cost, mut broken) = (bytes.min(u64::MAX / 2) + OVERHEAD, None);
        for watch in watch.and_outer() {
            let used = watch.used.fetch_add(cost, Ordering::Relaxed);
            broken =
                broken.or(watch.budget.filter(|&budget| used.saturating_add(cost) > budget).map(|most| (used, most)));
        }
        let charge = Self(Some((watch, cost)));
        let Some((used, most)) = broken else { return Ok(charge) };
        Err(Error::Limit(format!("{bytes} more bytes, with {used} in use, are over the memory budget of {most}")))
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        if let Some((watch, cost)) = &self.0 {
            watch.and_outer().for_each(|watch| _ = watch.used.fetch_sub(*cost, Ordering::Relaxed));
        }
    }
}

/// Asks leave for a new buffer, if limits are in force.
#[inline]
pub(crate) fn charge(bytes: u64) -> Result<Charge> {
    let Bounds { tensor_bytes: most, is_enforced, is_watched, .. } = bounds();
    ensure!(!is_enforced || bytes <= most, Limit, "{bytes} bytes are over the limit of {most} for one tensor");
    if is_watched { Charge::new(bytes) } else { Ok(Charge(None)) }
}

/// Moves the cost of a buffer that an earlier run left behind to this call.
#[inline]
pub(crate) fn recharge(buffer: &mut Arc<crate::storage::Buffer>) -> Result<()> {
    if bounds().is_watched
        && let Some(buffer) = Arc::get_mut(buffer)
    {
        buffer.charge = Charge(None);
        buffer.charge = Charge::new(buffer.capacity() as u64)?;
    }
    Ok(())
}
