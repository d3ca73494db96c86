//! The options that limit what any command may use.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tensor_core::{Error, Limits};

/// How long a command has to notice its deadline, before the process ends under it.
const GRACE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// Fail after this long [default: never]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// The most that all tensors may hold at one time, such as 2GiB [default: no limit]
    #[arg(long, global = true, value_name = "BYTES", value_parser = bytes)]
    max_memory: Option<u64>,
    /// The most that one tensor may hold [default: 16GiB]
    #[arg(long, global = true, value_name = "BYTES", value_parser = bytes)]
    max_tensor_bytes: Option<u64>,
    /// The most axes of a tensor [default: 64]
    #[arg(long, global = true, value_name = "N")]
    max_rank: Option<usize>,
    /// How deeply subgraphs and function calls may nest [default: 64]
    #[arg(long, global = true, value_name = "N")]
    max_nesting: Option<usize>,
    /// The most nodes that function calls may expand to [default: 1048576]
    #[arg(long, global = true, value_name = "N")]
    max_expansion: Option<usize>,
    /// The most multiply-adds of one step [default: 2^50]
    #[arg(long, global = true, value_name = "N")]
    max_step_work: Option<u64>,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn bytes(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::parse_size(text)
}

fn set<T>(limits: Limits, limit: fn(Limits, T) -> Limits, value: Option<T>) -> Limits {
    value.into_iter().fold(limits, limit)
}

impl LimitArgs {
    /// Calls `work` under these limits. If it is stuck in one long kernel past its time, the process exits.
    pub fn enforce<R>(&self, work: impl FnOnce() -> R) -> R {
        let limits = set(Limits::default(), Limits::time, self.timeout);
        let limits = set(limits, Limits::memory, self.max_memory);
        let limits = set(limits, Limits::tensor_bytes, self.max_tensor_bytes);
        let limits = set(limits, Limits::rank, self.max_rank);
        let limits = set(limits, Limits::nesting, self.max_nesting);
        let limits = set(limits, Limits::expansion, self.max_expansion);
        let limits = set(limits, Limits::step_work, self.max_step_work);
        let (_working, ended) = mpsc::channel::<()>();
        if let Some(time) = self.timeout {
            std::thread::spawn(move || {
                if ended.recv_timeout(time.saturating_add(GRACE)) == Err(RecvTimeoutError::Timeout) {
                    crate::terminal::report(format_args!("error: {}", Error::TimedOut(time)));
                    std::process::exit(1);
                }
            });
        }
        limits.enforce(work)
    }
}
