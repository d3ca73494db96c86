//! Inputs and outputs that are bound once, for many runs.

use std::ffi::c_char;
use std::sync::{Arc, Mutex};

use ort_sys::{OrtIoBinding, OrtValue};
use tensor_bindings::{lock, runtime};

use crate::allocator::Allocator;
use crate::arguments::{FromRaw, New, Out, Ref};
use crate::entry::entries;
use crate::handle::{give, handles};
use crate::memory::MemoryInfo;
use crate::run::{Call, RunOptions};
use crate::session::Session;
use crate::status::{Outcome, invalid};
use crate::value::Value;

pub struct Binding {
    session: Arc<runtime::Session>,
    inputs: Mutex<Vec<(String, Value)>>,
    outputs: Mutex<Vec<(String, Output)>>,
}
handles!(Binding = OrtIoBinding);

#[derive(Default)]
struct Output {
    /// What the caller bound, to be written into.
    given: Option<Value>,
    /// The last result, if it was not written into that.
    made: Option<Value>,
}

/// A name keeps its place in the order when it is bound again.
fn bind<T>(list: &Mutex<Vec<(String, T)>>, name: String, new: T) {
    let mut list = lock(list);
    match list.iter_mut().find(|(known, _)| *known == name) {
        Some((_, old)) => *old = new,
        None => list.push((name, new)),
    }
}

impl Binding {
    fn bind_output(&self, name: String, given: Option<Value>) -> Outcome {
        self.session.output_position(&name)?;
        bind(&self.outputs, name, Output { given, made: None });
        Ok(())
    }
}

unsafe extern "system" fn ClearBoundInputs(binding: *mut OrtIoBinding) {
    // SAFETY: the caller passes null or a handle.
    _ = unsafe { Ref::<Binding>::from_raw(binding) }.map(|binding| lock(&binding.inputs).clear());
}

unsafe extern "system" fn ClearBoundOutputs(binding: *mut OrtIoBinding) {
    // SAFETY: the caller passes null or a handle.
    _ = unsafe { Ref::<Binding>::from_raw(binding) }.map(|binding| lock(&binding.outputs).clear());
}

entries! {
    direct: ClearBoundInputs ClearBoundOutputs;
    release: ReleaseIoBinding Binding;

    fn CreateIoBinding(session: Ref<Session>, out: New<Binding>) {
        out.set(Binding { session: session.0.clone(), inputs: Mutex::default(), outputs: Mutex::default() })
    }
    fn BindInput(binding: Ref<Binding>, name: String, value: Ref<Value>) {
        if binding.session.input_type(&name).is_none() {
            return Err(invalid(format!("the model has no input named {name:?}")));
        }
        bind(&binding.inputs, name, value.clone())
    }
    fn BindOutput(binding: Ref<Binding>, name: String, value: Ref<Value>) {
        binding.bind_output(name, Some(value.clone()))?
    }
    /// The output is in host memory whichever device is named, and says so.
    fn BindOutputToDevice(binding: Ref<Binding>, name: String, _memory: Ref<MemoryInfo>) {
        binding.bind_output(name, None)?
    }
    fn RunWithBinding(session: Ref<Session>, options: Option<Ref<RunOptions>>, binding: Ref<Binding>) {
        let (inputs, mut outputs) = (lock(&binding.inputs), lock(&binding.outputs));
        let mut call = Call::new(options.as_deref(), inputs.len());
        inputs.iter().try_for_each(|(name, value)| call.add_input(name, value))?;
        outputs.iter().try_for_each(|(name, output)| call.add_output(&session.0, name, output.given.as_ref()))?;
        let results = call.run(&session.0)?;
        outputs.iter_mut().zip(results).for_each(|((_, output), made)| output.made = made)
    }
    /// The names lie end to end, with no zeros.
    fn GetBoundOutputNames(
        binding: Ref<Binding>, allocator: Allocator, buffer: Out<*mut c_char>, lengths: Out<*mut usize>, count: Out<usize>,
    ) {
        let outputs = lock(&binding.outputs);
        buffer.set(allocator.copy(String::from_iter(outputs.iter().map(|(name, _)| name.as_str())).as_bytes())?.cast());
        lengths.set(allocator.copy(&Vec::from_iter(outputs.iter().map(|(name, _)| name.len())))?);
        count.set(outputs.len())
    }
    fn GetBoundOutputValues(binding: Ref<Binding>, allocator: Allocator, out: Out<*mut *mut OrtValue>, count: Out<usize>) {
        let outputs = lock(&binding.outputs);
        let value = |output: &Output| output.made.clone().or(output.given.clone()).unwrap_or(Value::Nothing);
        out.set(allocator.copy(&Vec::from_iter(outputs.iter().map(|(_, output)| give(value(output)))))?);
        count.set(outputs.len())
    }
    fn SynchronizeBoundInputs(_binding: Ref<Binding>) {}
    fn SynchronizeBoundOutputs(_binding: Ref<Binding>) {}
}
