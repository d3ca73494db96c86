//! The helper threads behind `parallel_for`.
//!
//! A caller posts its job on a board and starts on it at once. Helpers are rayon tasks that watch the board, join any
//! open job, and return to rayon (which parks them) once the board has been empty for a moment. A caller waits only
//! for helpers that are inside its job, never for one that has yet to wake.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::fork::PerProcess;
use super::{cores, part};

/// Polls between offers to give up the core, which matter when there are more threads than cores.
const SPINS_PER_YIELD: u32 = 256;
/// Jobs that can take helpers at one time. Further callers run theirs alone.
const SLOTS: usize = 8;

/// A slot's state: owned by a caller, open to helpers, and in the remaining bits how many are inside.
const OWNED: usize = 1;
const OPEN: usize = 2;
const HELPER: usize = 4;

pub(super) struct Pool {
    threads: usize,
    /// How long a helper watches an empty board.
    spin: Duration,
    crew: PerProcess<Crew>,
}

/// The helpers of one process.
struct Crew {
    /// `None` where threads cannot be had, which leaves the caller to do everything.
    helpers: Option<rayon_core::ThreadPool>,
    board: Arc<Board>,
}

#[derive(Default)]
struct Board {
    slots: [Slot; SLOTS],
    /// Helpers that are watching, or have been asked to.
    watchers: AtomicUsize,
}

#[derive(Default)]
#[repr(align(64))]
struct Slot {
    state: AtomicUsize,
    job: AtomicPtr<Job<'static>>,
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    /// One run of consecutive tasks per thread, so that a thread meets the same data from one kernel to the next.
    shares: &'a [Share],
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Pool {
    pub fn new(threads: usize, spin: Duration) -> Self {
        Self { threads: threads.max(1), spin, crew: PerProcess::new() }
    }

    /// The helpers, which start on first use.
    fn crew(&self) -> &Crew {
        self.crew.get_or_init(|| {
            let builder = rayon_core::ThreadPoolBuilder::new().num_threads(self.threads - 1);
            Crew {
                helpers: builder.thread_name(|index| format!("tensor-cpu-{index}")).build().ok(),
                board: Arc::default(),
            }
        })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `task` on every index below `count`, with the help of about `threads - 1` other threads.
    pub fn run(&self, count: usize, threads: usize, task: &(dyn Fn(usize) + Sync)) {
        let claim = |slot: &&Slot| slot.state.compare_exchange(0, OWNED, Acquire, Relaxed).is_ok();
        let crew = self.crew();
        let Some(slot) = crew.board.slots.iter().find(claim) else { return (0..count).for_each(task) };
        let shares: SmallVec<[Share; 64]> = (0..threads.min(64))
            .map(|index| part(count, threads.min(64), index))
            .map(|range| Share { next: range.start.into(), end: range.end })
            .collect();
        let job = Job { task, shares: &shares, panic: Mutex::new(None) };
        slot.job.store((&raw const job).cast_mut().cast(), Relaxed);
        slot.state.store(OWNED | OPEN, Release);
        crew.wake(threads - 1, self.spin);

        job.work(0);

        slot.state.fetch_and(!OPEN, AcqRel);
        let mut spins = 0;
        while slot.state.load(Acquire) != OWNED {
            pause(&mut spins);
        }
        slot.state.store(0, Release);
        if let Ok(Some(payload)) = job.panic.into_inner() {
            resume_unwind(payload);
        }
    }
}

impl Crew {
    /// Sees to it that `wanted` helpers are watching the board, or on their way.
    fn wake(&self, wanted: usize, spin: Duration) {
        let Some(helpers) = &self.helpers else { return };
        let add_one = |count: usize| (count < wanted).then_some(count + 1);
        let mut has_woken = false;
        while self.board.watchers.fetch_update(Relaxed, Relaxed, add_one).is_ok() {
            let (board, core) = (Arc::clone(&self.board), cores::current());
            helpers.spawn(move || {
                core.filter(|&core| cores::current() == Some(core)).into_iter().for_each(cores::leave);
                board.watch(spin)
            });
            has_woken = true;
        }
        // A helper that has been put on this core needs a turn on it to leave.
        if has_woken {
            std::thread::yield_now();
        }
    }
}

impl Board {
    fn watch(&self, spin: Duration) {
        let me = rayon_core::current_thread_index().unwrap_or(0) + 1;
        let (mut spins, mut idle_since) = (0, None);
        loop {
            if self.slots.iter().any(|slot| slot.help(me)) {
                (spins, idle_since) = (0, None);
            } else if pause(&mut spins) && idle_since.get_or_insert_with(Instant::now).elapsed() >= spin {
                break;
            }
        }
        self.watchers.fetch_sub(1, Relaxed);
    }
}

impl Slot {
    /// Joins the slot's job if it is open, and says whether it was.
    fn help(&self, me: usize) -> bool {
        if self.state.fetch_update(Acquire, Relaxed, |state| (state & OPEN != 0).then_some(state + HELPER)).is_err() {
            return false;
        }
        // SAFETY: the owner stored the job before opening the slot, and keeps it alive until no helper is counted.
        unsafe { &*self.job.load(Relaxed) }.work(me);
        let _ = self.state.fetch_update(Release, Relaxed, |state| Some((state & !OPEN) - HELPER));
        true
    }
}

impl Job<'_> {
    /// Runs tasks until none is left to start: this thread's own share first, then the others'.
    fn work(&self, me: usize) {
        let (before, from_mine) = self.shares.split_at(me % self.shares.len());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for share in from_mine.iter().chain(before) {
                while let Ok(index) = share.next.fetch_update(Relaxed, Relaxed, |i| (i < share.end).then_some(i + 1)) {
                    (self.task)(index);
                }
            }
        }));
        if let Err(payload) = outcome
            && let Ok(mut panic) = self.panic.lock()
        {
            panic.get_or_insert(payload);
        }
    }
}

/// Waits a moment, and says whether that was by yielding the core.
fn pause(spins: &mut u32) -> bool {
    *spins = (*spins + 1) % SPINS_PER_YIELD;
    if *spins == 0 {
        std::thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
    *spins == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPIN: Duration = Duration::from_micros(500);

    #[test]
    fn concurrent_callers_each_run_every_task_once() {
        let pool = Pool::new(3, SPIN);
        std::thread::scope(|scope| {
            for _ in 0..SLOTS + 4 {
                scope.spawn(|| {
                    for count in 0..200 {
                        let calls: Vec<AtomicUsize> = (0..count).map(|_| 0.into()).collect();
                        pool.run(count, 3, &|index| _ = calls[index].fetch_add(1, Relaxed));
                        assert!(calls.iter().all(|calls| calls.load(Relaxed) == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
        let pool = Pool::new(2, SPIN);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(64, 2, &|index| assert_ne!(index, 40)))).is_err());
        let total = AtomicUsize::new(0);
        pool.run(10, 2, &|index| _ = total.fetch_add(index, Relaxed));
        assert_eq!(total.into_inner(), 45);
    }

    /// Whether two threads are in one job together, within a generous time.
    #[cfg(all(unix, target_arch = "x86_64"))]
    fn gets_help(pool: &Pool) -> bool {
        let (arrived, met, start) = (AtomicUsize::new(0), AtomicUsize::new(0), Instant::now());
        pool.run(2, 2, &|_| {
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Relaxed) < 2 && start.elapsed() < Duration::from_secs(30) {
                std::thread::yield_now();
            }
            met.fetch_add(usize::from(arrived.load(Relaxed) == 2), Relaxed);
        });
        met.into_inner() == 2
    }

    /// QEMU cannot start threads in the child of a process that has several.
    #[test]
    #[cfg(all(unix, target_arch = "x86_64"))]
    fn the_child_of_a_fork_has_helpers_of_its_own() {
        let pool = Pool::new(2, SPIN);
        assert!(gets_help(&pool));
        let mut status = -1;
        // SAFETY: the child uses only the pool, and leaves without running the test harness's code.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(i32::from(!gets_help(&pool))),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
    }

    #[test]
    fn helpers_stop_watching_when_there_is_no_work() {
        let pool = Pool::new(3, SPIN);
        pool.run(8, 3, &|_| {});
        let stopped = (0..30_000).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            pool.crew().board.watchers.load(Relaxed) == 0
        });
        assert!(stopped);
    }
}
