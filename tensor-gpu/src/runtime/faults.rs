//! Indices out of range, which a kernel finds long after its op has returned.
//!
//! Each dispatch that checks indices gets a ticket, and on a bad one notes it in a small table on the device. Every
//! tensor carries the range of tickets that it may depend on, and reading it fetches the table too. So a fault surfaces
//! in the results that it spoils, and not in other threads' or in later, unrelated ones.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use tensor_core::{Error, Result};

use super::driver::Driver;
use super::lock;
use super::pool::{Allocation, Block};

/// The rows of the table, as in `indices.wgsl`. Only a fault overwrites one.
const ROWS: usize = 64;

/// A ticket, the bit of its thread, the axis, the axis's size, and the two words of the index.
type Row = [u32; 6];

/// The checks that a value may depend on: those of some threads, within a range of tickets.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taint {
    /// A bit for each thread; 0 if there are no checks.
    pub threads: u32,
    pub first: u64,
    last: u64,
}

impl Taint {
    pub fn is_clean(self) -> bool {
        self.threads == 0
    }

    pub fn join(self, other: Self) -> Self {
        if self.is_clean() || other.is_clean() {
            return if self.is_clean() { other } else { self };
        }
        Self {
            threads: self.threads | other.threads,
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    /// The earliest of these checks that failed.
    fn find(self, table: &[Row]) -> Option<&Row> {
        let age = |row: &Row| u64::from(row[0].wrapping_sub(self.first as u32));
        table
            .iter()
            .filter(|row| row[1] & self.threads != 0 && age(row) <= self.last - self.first)
            .min_by_key(|row| age(row))
    }
}

pub(crate) struct Faults {
    pub table: Block,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    issued: u64,
    /// The last ticket that `failed` covers.
    known: u64,
    failed: Vec<Row>,
}

impl Faults {
    pub fn new(driver: &Driver) -> Result<Self> {
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        let buffer = driver.buffer((ROWS * size_of::<Row>()) as u64, usage)?;
        Ok(Self { table: Allocation::own(buffer), state: Mutex::default() })
    }

    /// A new ticket. Take it with the queue locked, so that tickets are in the order of their dispatches.
    pub(super) fn issue(&self) -> Taint {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        thread_local!(static BIT: u32 = 1 << (THREADS.fetch_add(1, Ordering::Relaxed) % 32));
        let mut state = lock(&self.state);
        state.issued += 1;
        Taint { threads: BIT.with(|&bit| bit), first: state.issued, last: state.issued }
    }

    pub(super) fn issued(&self) -> u64 {
        lock(&self.state).issued
    }

    /// `taint`, or none if all its checks are known to have passed. Without this, ranges would only grow.
    pub fn settled(&self, taint: Taint) -> Taint {
        if taint.is_clean() {
            return taint;
        }
        let state = lock(&self.state);
        if taint.last <= state.known && taint.find(&state.failed).is_none() { Taint::default() } else { taint }
    }

    /// Takes in the table as it was after ticket `known`, and gives the error of a value with `taint`.
    pub(super) fn judge(&self, table: &[u8], known: u64, taint: Taint) -> Result<()> {
        let rows = table.chunks_exact(size_of::<Row>()).map(bytemuck::pod_read_unaligned::<Row>);
        let failed: Vec<Row> = rows.filter(|row| row[1] != 0).collect();
        let found = taint.find(&failed).copied();
        let mut state = lock(&self.state);
        if known > state.known {
            (state.known, state.failed) = (known, failed);
        }
        let Some([_, _, axis, size, low, high]) = found else { return Ok(()) };
        Err(Self::error((u64::from(high) << 32 | u64::from(low)) as i64, axis as usize, size as usize))
    }

    pub fn error(index: i64, axis: usize, size: usize) -> Error {
        Error::Index(format!("index {index} is out of range for axis {axis} of size {size}"))
    }
}
