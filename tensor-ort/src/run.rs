//! Runs, and their options.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, with_exposed_provenance_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ort_sys::{OrtRunOptions, OrtValue, RunAsyncCallbackFn};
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

/// A run whose arguments have been checked.
pub struct Call<N> {
    inputs: Vec<(N, tensor_core::Value)>,
    /// The position of each output among the model's.
    positions: Vec<usize>,
    /// The value that the caller gave for each, if any.
    given: Vec<Option<Value>>,
    stop: Option<Arc<AtomicBool>>,
}

impl<N: AsRef<str>> Call<N> {
    pub fn new<'a>(
        session: &runtime::Session,
        options: Option<&RunOptions>,
        inputs: impl Iterator<Item = (N, &'a Value)>,
        outputs: impl Iterator<Item = (&'a str, Option<Value>)>,
    ) -> Outcome<Self> {
        let inputs = inputs.map(|(name, value)| Ok((name, value.to_core()?))).collect::<Outcome<_>>()?;
        let outputs = outputs.map(|(name, given)| Ok((session.output_position(name)?, given)));
        let (positions, given): (Vec<_>, _) = outputs.collect::<Outcome<_>>()?;
        if positions.is_empty() {
            return Err(invalid("at least one output must be asked for"));
        }
        Ok(Self { inputs, positions, given, stop: options.map(|options| options.stop.clone()) })
    }

    /// Each output, or `None` where it was written into the tensor that the caller gave.
    pub fn run(self, session: &runtime::Session) -> Outcome<Vec<Option<Value>>> {
        let (names, values): (Vec<_>, Vec<_>) = self.inputs.into_iter().unzip();
        let limits = self.stop.into_iter().fold(Limits::default(), Limits::cancel_on);
        let results = limits.enforce(|| {
            tensor_core::limits::check()?;
            session.run(names.iter().map(N::as_ref).zip(values).collect(), Some(&self.positions))
        })?;
        let deliver = |((result, &position), given): ((_, &usize), Option<Value>)| {
            let result = Value::from_core(result, &session.description().outputs[position].ty)?;
            match given.filter(|given| given.form().is_ok()) {
                Some(tensor) => tensor.overwrite(&result).map(|()| None),
                None => Ok(Some(result)),
            }
        };
        results.into_iter().zip(&self.positions).zip(self.given).map(deliver).collect()
    }
}

/// The arguments of `Run` that name its inputs and outputs.
struct Lists {
    input_names: Array<*const c_char>,
    inputs: Array<*const OrtValue>,
    input_count: usize,
    output_names: Array<*const c_char>,
    output_count: usize,
    outputs: ArrayMut<*mut OrtValue>,
}

impl Lists {
    fn call<'a, N: AsRef<str> + From<&'a str>>(
        &'a self,
        session: &Session,
        options: Option<&RunOptions>,
    ) -> Outcome<Call<N>> {
        let inputs = self.inputs.each::<Ref<Value>>("an input", self.input_count)?;
        let names = self.input_names.names(self.input_count)?.into_iter().map(N::from);
        let given = |&raw: &*mut OrtValue| {
            // SAFETY: each output is null or a value.
            let given: Option<Ref<Value>> = unsafe { read("an output", raw.cast_const()) }?;
            Ok(given.map(|given| given.clone()))
        };
        let given = self.outputs.given().of(self.output_count)?.iter().map(given).collect::<Outcome<Vec<_>>>()?;
        let outputs = self.output_names.names(self.output_count)?.into_iter().zip(given);
        Call::new(&session.0, options, names.zip(inputs.iter().map(|input| &**input)), outputs)
    }
}

/// Puts new values in the places that were null, and in place of any container that was given.
fn deliver(outputs: &mut ArrayMut<*mut OrtValue>, results: Vec<Option<Value>>) -> Outcome {
    let places = outputs.given().of(results.len())?.to_vec();
    let deliver = |(place, result): (*mut OrtValue, Option<Value>)| {
        // SAFETY: each output is null or a value, which is this run's to write.
        match (result, unsafe { Mut::<Value>::from_raw(place) }) {
            (Some(result), Ok(mut given)) => *given = result,
            (Some(result), Err(_)) => return give(result),
            (None, _) => {}
        }
        place
    };
    outputs.fill(places.len(), places.into_iter().zip(results).map(deliver))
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
        let mut lists = Lists { input_names, inputs, input_count, output_names, output_count, outputs };
        let results = lists.call::<&str>(&session, options.as_deref())?.run(&(*session).0)?;
        deliver(&mut lists.outputs, results)?
    }
    /// The callback owns the status that it is given. `outputs` must last until then.
    fn RunAsync(
        session: Ref<Session>, options: Option<Ref<RunOptions>>, input_names: Array<*const c_char>, inputs: Array<*const OrtValue>,
        input_count: usize, output_names: Array<*const c_char>, output_count: usize, outputs: ArrayMut<*mut OrtValue>,
        callback: Raw<RunAsyncCallbackFn>, data: Raw<*mut c_void>,
    ) {
        let callback = callback.0.ok_or_else(|| invalid("callback is null"))?;
        let (places, data) = (outputs.as_ptr().expose_provenance(), data.0.expose_provenance());
        let lists = Lists { input_names, inputs, input_count, output_names, output_count, outputs };
        // As in ONNX Runtime, a name that the model lacks is the callback's to hear of.
        let (call, session) = (lists.call::<String>(&session, options.as_deref()), (*session).0.clone());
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
