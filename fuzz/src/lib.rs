//! What the fuzz targets share: tight limits, and a way to list many findings in one run.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use tensor_core::Limits;

thread_local!(static PANIC: RefCell<(String, String)> = RefCell::default());

/// The folder that `TENSOR_FUZZ_SURVEY` names. With it, a panic does not end the run.
static SURVEY: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = PathBuf::from(std::env::var_os("TENSOR_FUZZ_SURVEY")?);
    std::fs::create_dir_all(&folder).expect("the survey's folder can be made");
    panic::set_hook(Box::new(|info| {
        let site = info.location().map(ToString::to_string).unwrap_or_default();
        PANIC.set((site.replace(['/', '\\', ':'], "_"), info.to_string()));
    }));
    Some(folder)
});

/// Calls `target` on `input`, under limits that keep each call short. In a survey, the first input to panic at each
/// place in the source is kept.
pub fn exercise(input: &[u8], target: fn(&[u8])) {
    let limits = Limits::default().rank(16).expansion(2000).tensor_bytes(32 << 10).memory(4 << 20);
    let limits = limits.step_work(1 << 17).time(Duration::from_millis(30));
    let call = || limits.enforce(|| target(input));
    let Some(folder) = &*SURVEY else { return call() };
    if panic::catch_unwind(AssertUnwindSafe(call)).is_err() {
        let (site, message) = PANIC.take();
        let path = folder.join(format!("panic-{site}"));
        if !path.exists() {
            eprintln!("{message}");
            std::fs::write(path, input).expect("the finding can be written");
        }
    }
}
