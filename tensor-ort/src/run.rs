//! Runs, and their options.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, with_exposed_provenance_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ort_sys::{OrtRunOptions, OrtValue, RunAsyncCallbackFn};
use smallvec::SmallVec;
use tensor_bindings::runtime;
use tensor_core::{Error, Limits};

use crate::arguments::{Array, ArrayMut, FromRaw, Mut, New, Out, Raw, Ref, read};
use crate::entry::entries;
use crate::handle::{give, handles};
use crate::session::Session;
use crate::status::{Outcome, c_string, guard, invalid};
use crate::value::Value;

#[derive(Default)]
pub struct RunOptions {
    stop: Arc<AtomicBool>,
    tag: CString,
    severity: Option<c_int>,
    verbosity: c_int,
    config: BTreeMap<String, CString>,
}
handles!(RunOptions = OrtRunOptions);

/// A list with an item for each output. A tiny model's run costs little more than its allocations.
pub type Few<T> = SmallVec<[T; 2]>;

/// A run whose arguments have been checked.
pub struct Call<N> {
    inputs: Vec<(N, tensor_core::Value)>,
    /// The position of each output among the model's.
    positions: Few<usize>,
    /// The value that the caller gave for each, if any.
    given: Few<Option<Value>>,
    stop: Option<Arc<AtomicBool>>,
}

impl<N: AsRef<str>> Call<N> {
    pub fn new(options: Option<&RunOptions>, inputs: usize) -> Self {
        let stop = options.map(|options| options.stop.clone());
        Self { inputs: Vec::with_capacity(inputs), positions: Few::new(), given: Few::new(), stop }
    }

    pub fn add_input(&mut self, name: N, value: &Value) -> Outcome {
        self.inputs.push((name, value.to_core()?));
        Ok(())
    }

    pub fn add_output(&mut self, session: &runtime::Session, name: &str, given: Option<&Value>) -> Outcome {
        self.positions.push(session.output_position(name)?);
        self.given.push(given.filter(|given| given.form().is_ok()).cloned());
        Ok(())
    }

    /// Each output, or `None` where it was written into the tensor that the caller gave.
    pub fn run(self, session: &runtime::Session) -> Outcome<Few<Option<Value>>> {
        let Self { inputs, positions, given: mut outputs, stop } = self;
        if positions.is_empty() {
            return Err(invalid("at least one output must be asked for"));
        }
        let results = match stop {
            Some(stop) => Limits::default().cancel_on(stop).enforce(|| session.run(inputs, Some(&positions))),
            None => session.run(inputs, Some(&positions)),
        };
        for ((result, position), output) in results?.into_iter().zip(positions).zip(&mut outputs) {
            let result = Value::from_core(result, &session.description().outputs[position].ty)?;
            match output.take() {
                Some(given) => given.overwrite(&result)?,
                None => *output = Some(result),
            }
        }
        Ok(outputs)
    }
}

/// The arguments of `Run` that name its inputs and outputs.
struct Lists {
    input_names: Array<*const c_char>,
    inputs: Array<*const OrtValue>,
    input_count: usize,
    output_names: Array<*const c_char>,
    output_count: usize,
    outputs: Array<*mut OrtValue>,
}

impl Lists {
    fn call<'a, N>(&'a self, session: &Session, options: Option<&RunOptions>) -> Outcome<Call<N>>
    where
        N: AsRef<str> + From<&'a str>,
    {
        let inputs = self.inputs.of(self.input_count)?;
        let mut call = Call::new(options, inputs.len());
        for (name, &raw) in self.input_names.names(inputs.len())?.zip(inputs) {
            // SAFETY: each input is a value.
            let value: Ref<Value> = unsafe { read("an input", raw) }?;
            call.add_input(name?.into(), &value)?;
        }
        for (name, &raw) in self.output_names.names(self.output_count)?.zip(self.outputs.of(self.output_count)?) {
            // SAFETY: each output is null or a value.
            let given: Option<Ref<Value>> = unsafe { read("an output", raw.cast_const()) }?;
            call.add_output(&session.0, name?, given.as_deref())?;
        }
        Ok(call)
    }
}

/// Puts new values in the places that were null, and in place of any container that was given.
fn deliver(outputs: &mut ArrayMut<*mut OrtValue>, results: Few<Option<Value>>) -> Outcome {
    let mut places = Few::from_slice(outputs.given().of(results.len())?);
    for (place, result) in places.iter_mut().zip(results) {
        // SAFETY: each output is null or a value, which is this run's to write.
        match (result, unsafe { Mut::<Value>::from_raw(*place) }) {
            (Some(result), Ok(mut given)) => *given = result,
            (Some(result), Err(_)) => *place = give(result),
            (None, _) => {}
        }
    }
    outputs.fill(places.len(), places)
}

unsafe extern "system" fn GetRunConfigEntry(options: *const OrtRunOptions, key: *const c_char) -> *const c_char {
    // SAFETY: the caller passes null, or a handle and a string.
    match unsafe { (Ref::<RunOptions>::from_raw(options), String::from_raw(key)) } {
        (Ok(options), Ok(key)) => options.config.get(&key).map_or(null(), |value| value.as_ptr()),
        _ => null(),
    }
}

entries! {
    direct: GetRunConfigEntry;
    release: ReleaseRunOptions RunOptions;

    fn Run(
        session: Ref<Session>, options: Option<Ref<RunOptions>>, input_names: Array<*const c_char>, inputs: Array<*const OrtValue>,
        input_count: usize, output_names: Array<*const c_char>, output_count: usize, outputs: ArrayMut<*mut OrtValue>,
    ) {
        let lists = Lists { input_names, inputs, input_count, output_names, output_count, outputs: outputs.given() };
        let results = lists.call::<&str>(&session, options.as_deref())?.run(&session.0)?;
        deliver(&mut outputs, results)?
    }
    /// The callback owns the status that it is given. `outputs` must last until then.
    fn RunAsync(
        session: Ref<Session>, options: Option<Ref<RunOptions>>, input_names: Array<*const c_char>, inputs: Array<*const OrtValue>,
        input_count: usize, output_names: Array<*const c_char>, output_count: usize, outputs: ArrayMut<*mut OrtValue>,
        callback: Raw<RunAsyncCallbackFn>, data: Raw<*mut c_void>,
    ) {
        let callback = callback.0.ok_or_else(|| invalid("callback is null"))?;
        let (places, data) = (outputs.as_ptr().expose_provenance(), data.0.expose_provenance());
        let lists = Lists { input_names, inputs, input_count, output_names, output_count, outputs: outputs.given() };
        // As in ONNX Runtime, a name that the model lacks is the callback's to hear of.
        let (call, session) = (lists.call::<String>(&session, options.as_deref()), session.0.clone());
        let work = move || {
            let places = with_exposed_provenance_mut::<*mut OrtValue>(places);
            // SAFETY: the caller keeps the array until the callback.
            let status = guard("RunAsync", || deliver(&mut unsafe { read("outputs", places) }?, call?.run(&session)?));
            // The callback may free the session, and expect its threads and memory to go.
            drop(session);
            let count = if status.0.is_null() { output_count } else { 0 };
            // SAFETY: the caller gave this function for just such a call.
            unsafe { callback(with_exposed_provenance_mut(data), places, count, status) }
        };
        std::thread::Builder::new().spawn(work).map_err(|cause| Error::Device(format!("cannot start a thread: {cause}")))?
    }

    fn CreateRunOptions(out: New<RunOptions>) {
        out.set(RunOptions::default())
    }
    fn RunOptionsSetTerminate(options: Ref<RunOptions>) {
        options.stop.store(true, Ordering::Relaxed)
    }
    fn RunOptionsUnsetTerminate(options: Ref<RunOptions>) {
        options.stop.store(false, Ordering::Relaxed)
    }
    fn RunOptionsSetRunTag(options: Mut<RunOptions>, tag: String) {
        options.tag = c_string(&tag)
    }
    fn RunOptionsGetRunTag(options: Ref<RunOptions>, out: Out<*const c_char>) {
        out.set(options.tag.as_ptr())
    }
    fn RunOptionsSetRunLogSeverityLevel(options: Mut<RunOptions>, level: c_int) {
        options.severity = Some(level)
    }
    fn RunOptionsGetRunLogSeverityLevel(options: Ref<RunOptions>, out: Out<c_int>) {
        out.set(options.severity.unwrap_or(-1))
    }
    fn RunOptionsSetRunLogVerbosityLevel(options: Mut<RunOptions>, level: c_int) {
        options.verbosity = level
    }
    fn RunOptionsGetRunLogVerbosityLevel(options: Ref<RunOptions>, out: Out<c_int>) {
        out.set(options.verbosity)
    }
    fn AddRunConfigEntry(options: Mut<RunOptions>, key: String, value: String) {
        options.config.insert(key, c_string(&value));
    }
}
