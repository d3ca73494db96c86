//! Making sessions, and asking them about their inputs and outputs.

use std::ffi::c_char;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ort_sys::{OrtEpDevice, OrtMemoryInfo};
use tensor_bindings::runtime::{self, Description, Source};
use tensor_core::internal::SharedBytes;
use tensor_onnx::ValueInfo;

use crate::allocator::Allocator;
use crate::arguments::{ArrayMut, Bytes, New, Out, Ref, Unused};
use crate::entry::entries;
use crate::environment::Env;
use crate::handle::handles;
use crate::memory::CPU;
use crate::options::Options;
use crate::status::{Outcome, invalid};
use crate::types::TypeInfo;

/// A run in another thread keeps it alive.
pub struct Session(pub Arc<runtime::Session>);

/// Sessions of one file share their packed weights without it.
pub struct Prepacked;

handles!(Session = OrtSession, Prepacked = OrtPrepackedWeightsContainer);

impl Session {
    fn new(env: &Env, source: &Source, options: Option<Ref<Options>>) -> Outcome<Self> {
        let mut options = options.map_or_else(Options::default, |options| options.clone());
        if options.has_common_threads {
            options.settings.threads = env.threads.count;
            if env.threads.sleeps_at_once {
                options.settings.config.insert("session.intra_op.allow_spinning".into(), "0".into());
            }
        }
        let session = runtime::Session::open(source, &options.settings)?;
        let logger = if options.logger.function.is_some() { &options.logger } else { &env.logger };
        let level = options.log_level.unwrap_or_else(|| env.level.load(Ordering::Relaxed));
        session.warnings().iter().for_each(|warning| logger.warn(level, warning));
        Ok(Self(Arc::new(session)))
    }

    fn about(&self) -> &Description {
        self.0.description()
    }
}

/// The caller may free the bytes once the session is made, so they are copied.
fn copy(bytes: &Bytes, len: usize) -> Outcome<Source> {
    let (bytes, mut copy) = (bytes.0.of(len)?, Vec::new());
    copy.try_reserve_exact(len).map_err(|_| tensor_core::Error::OutOfMemory { bytes: len })?;
    copy.extend_from_slice(bytes);
    Ok(Source::Bytes(SharedBytes::new(copy)))
}

fn at(values: &[ValueInfo], index: usize) -> Outcome<&ValueInfo> {
    values.get(index).ok_or_else(|| invalid(format!("the index {index} is out of range: there are {}", values.len())))
}

entries! {
    release: ReleaseSession Session, ReleasePrepackedWeightsContainer Prepacked;

    fn CreateSession(env: Ref<Env>, path: PathBuf, options: Option<Ref<Options>>, out: New<Session>) {
        out.set(Session::new(&env, &Source::Path(path), options)?)
    }
    fn CreateSessionFromArray(env: Ref<Env>, bytes: Bytes, len: usize, options: Option<Ref<Options>>, out: New<Session>) {
        out.set(Session::new(&env, &copy(&bytes, len)?, options)?)
    }
    fn CreatePrepackedWeightsContainer(out: New<Prepacked>) {
        out.set(Prepacked)
    }
    fn CreateSessionWithPrepackedWeightsContainer(
        env: Ref<Env>, path: PathBuf, options: Option<Ref<Options>>, _weights: Unused, out: New<Session>,
    ) {
        out.set(Session::new(&env, &Source::Path(path), options)?)
    }
    fn CreateSessionFromArrayWithPrepackedWeightsContainer(
        env: Ref<Env>, bytes: Bytes, len: usize, options: Option<Ref<Options>>, _weights: Unused, out: New<Session>,
    ) {
        out.set(Session::new(&env, &copy(&bytes, len)?, options)?)
    }

    fn SessionGetInputCount(session: Ref<Session>, out: Out<usize>) {
        out.set(session.about().inputs.len())
    }
    fn SessionGetOutputCount(session: Ref<Session>, out: Out<usize>) {
        out.set(session.about().outputs.len())
    }
    fn SessionGetOverridableInitializerCount(session: Ref<Session>, out: Out<usize>) {
        out.set(session.about().overridable.len())
    }
    fn SessionGetInputName(session: Ref<Session>, index: usize, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&at(&session.about().inputs, index)?.name)?)
    }
    fn SessionGetOutputName(session: Ref<Session>, index: usize, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&at(&session.about().outputs, index)?.name)?)
    }
    fn SessionGetOverridableInitializerName(session: Ref<Session>, index: usize, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&at(&session.about().overridable, index)?.name)?)
    }
    fn SessionGetInputTypeInfo(session: Ref<Session>, index: usize, out: New<TypeInfo>) {
        out.set(TypeInfo::from(&at(&session.about().inputs, index)?.ty))
    }
    fn SessionGetOutputTypeInfo(session: Ref<Session>, index: usize, out: New<TypeInfo>) {
        out.set(TypeInfo::from(&at(&session.about().outputs, index)?.ty))
    }
    fn SessionGetOverridableInitializerTypeInfo(session: Ref<Session>, index: usize, out: New<TypeInfo>) {
        out.set(TypeInfo::from(&at(&session.about().overridable, index)?.ty))
    }
    fn SessionGetMemoryInfoForInputs(_session: Ref<Session>, out: ArrayMut<*const OrtMemoryInfo>, count: usize) {
        out.fill(count, std::iter::repeat(CPU.lend()))?
    }
    fn SessionGetMemoryInfoForOutputs(_session: Ref<Session>, out: ArrayMut<*const OrtMemoryInfo>, count: usize) {
        out.fill(count, std::iter::repeat(CPU.lend()))?
    }
    fn SessionGetEpDeviceForInputs(_session: Ref<Session>, out: ArrayMut<*const OrtEpDevice>, count: usize) {
        out.fill(count, std::iter::repeat(std::ptr::null()))?
    }
    fn SessionGetEpDeviceForOutputs(_session: Ref<Session>, out: ArrayMut<*const OrtEpDevice>, count: usize) {
        out.fill(count, std::iter::repeat(std::ptr::null()))?
    }

    fn SessionEndProfiling(session: Ref<Session>, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&session.0.end_profile()?.to_string_lossy())?)
    }
    fn SessionGetProfilingStartTimeNs(session: Ref<Session>, out: Out<u64>) {
        out.set(session.0.profile_start())
    }
    fn SetEpDynamicOptions(_session: Ref<Session>, _keys: Unused, _values: Unused, _count: Unused) {}
}
