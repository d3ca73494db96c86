//! The environment, which holds the logger and the common number of threads.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};

use ort_sys::{OrtEnvCreationOptions, OrtLoggingFunction, OrtLoggingLevel};

use crate::arguments::{Array, Choice, Mut, New, Raw, Ref, Unused, read};
use crate::entry::entries;
use crate::handle::handles;
use crate::status::{Outcome, c_string, invalid};

const WARNING: OrtLoggingLevel = OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING;

pub struct Env {
    /// The least severity that is logged.
    pub level: AtomicI32,
    pub logger: Logger,
    /// For sessions that have no threads of their own.
    pub threads: Threading,
}

#[derive(Clone, Copy, Default)]
pub struct Threading {
    pub count: usize,
    pub sleeps_at_once: bool,
}

handles!(Env = OrtEnv, Threading = OrtThreadingOptions);

/// Where warnings go: to the caller's function, or else to standard error.
#[derive(Clone, Default)]
pub struct Logger {
    pub id: String,
    /// With the address that it is passed.
    pub function: Option<(OrtLoggingFunction, usize)>,
}

impl Logger {
    pub fn with(self, function: OrtLoggingFunction, parameter: *mut c_void) -> Self {
        // The header allows null, which the definition's type does not, so look at the address afresh.
        // SAFETY: a function pointer has the size of an address.
        let is_null = unsafe { std::ptr::from_ref(&function).cast::<usize>().read_volatile() } == 0;
        Self { function: (!is_null).then_some((function, parameter.expose_provenance())), ..self }
    }

    pub fn warn(&self, level: i32, message: &str) {
        match self.function {
            _ if level > WARNING as i32 => {}
            Some((function, parameter)) => {
                let (parameter, id, message) =
                    (std::ptr::with_exposed_provenance_mut(parameter), c_string(&self.id), c_string(message));
                // SAFETY: the caller gave this function for just such a call.
                unsafe { function(parameter, WARNING, c"tensor".as_ptr(), id.as_ptr(), c"".as_ptr(), message.as_ptr()) }
            }
            None => eprintln!("warning: {message}"),
        }
    }
}

/// A number of threads, in which 0 means one for each core.
pub fn thread_count(count: c_int) -> Outcome<usize> {
    count.try_into().map_err(|_| invalid(format!("there cannot be {count} threads")))
}

impl Env {
    fn new(Choice(level): Choice, logger: Logger, threads: Threading) -> Self {
        // The first CPU device stays for good. With one that has no threads in that place, they all end with their sessions.
        static FIRST_DEVICE: Once = Once::new();
        FIRST_DEVICE.call_once(|| drop(tensor_cpu::device_with_threads(1)));
        Self { level: level.into(), logger, threads }
    }
}

fn logger(id: String) -> Logger {
    Logger { id, function: None }
}

extern "system" fn GetBuildInfoString() -> *const c_char {
    concat!("tensor ", env!("CARGO_PKG_VERSION"), ", standing in for ONNX Runtime\0").as_ptr().cast()
}

entries! {
    direct: GetBuildInfoString;
    release: ReleaseEnv Env, ReleaseThreadingOptions Threading;

    fn CreateEnv(level: Choice, id: String, out: New<Env>) {
        out.set(Env::new(level, logger(id), Threading::default()))
    }
    fn CreateEnvWithCustomLogger(function: Raw<OrtLoggingFunction>, parameter: Raw<*mut c_void>, level: Choice, id: String, out: New<Env>) {
        out.set(Env::new(level, logger(id).with(function.0, parameter.0), Threading::default()))
    }
    fn CreateEnvWithGlobalThreadPools(level: Choice, id: String, threads: Ref<Threading>, out: New<Env>) {
        out.set(Env::new(level, logger(id), *threads))
    }
    fn CreateEnvWithCustomLoggerAndGlobalThreadPools(
        function: Raw<OrtLoggingFunction>, parameter: Raw<*mut c_void>, level: Choice, id: String, threads: Ref<Threading>, out: New<Env>,
    ) {
        out.set(Env::new(level, logger(id).with(function.0, parameter.0), *threads))
    }
    fn CreateEnvWithOptions(options: Array<OrtEnvCreationOptions>, out: New<Env>) {
        let options = &options.of(1)?[0];
        // SAFETY: the header says what each field is.
        let (id, threads): (String, Option<Ref<Threading>>) =
            unsafe { (read("log_id", options.log_id).unwrap_or_default(), read("threading_options", options.threading_options)?) };
        let function = options.custom_logging_function.into_iter();
        let logger = function.fold(logger(id), |logger, function| logger.with(function, options.custom_logging_param));
        out.set(Env::new(Choice(options.logging_severity_level), logger, threads.map_or_else(Threading::default, |given| *given)))
    }
    fn UpdateEnvWithCustomLogLevel(env: Ref<Env>, level: Choice) {
        env.level.store(level.0, Ordering::Relaxed)
    }
    fn CreateThreadingOptions(out: New<Threading>) {
        out.set(Threading::default())
    }
    fn SetGlobalIntraOpNumThreads(options: Mut<Threading>, count: c_int) {
        options.count = thread_count(count)?
    }
    fn SetGlobalSpinControl(options: Mut<Threading>, spins: c_int) {
        options.sleeps_at_once = spins == 0
    }

    fn SetGlobalInterOpNumThreads(_options: Mut<Threading>, _count: Unused) {}
    fn SetGlobalDenormalAsZero(_options: Mut<Threading>) {}
    fn SetGlobalIntraOpThreadAffinity(_options: Mut<Threading>, _affinity: String) {}
    fn EnableTelemetryEvents(_env: Ref<Env>) {}
    fn DisableTelemetryEvents(_env: Ref<Env>) {}
    fn SetLanguageProjection(_env: Ref<Env>, _language: Unused) {}
}
