//! What every kind of matrix product shares, whatever its element types: one driver that cuts it into blocks for the
//! threads, and the sink that takes its results.

mod driver;
mod sink;

pub(crate) use self::driver::{Block, Blocking, MicroKernel, Size, drive};
pub(crate) use self::sink::{Activation, Finish, Region, Sink, Target};
