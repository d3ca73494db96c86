//! Session options and execution providers. Those that only tune ONNX Runtime are accepted, and have no effect.

use std::ffi::{c_char, c_int, c_void};
use std::path::PathBuf;

use ort_sys::{OrtEpDevice, OrtLoggingFunction, OrtValue, os_char};
use tensor_bindings::runtime::{Settings, available_providers};
use tensor_core::internal::SharedBytes;

use crate::allocator::Allocator;
use crate::arguments::{Array, ArrayMut, Choice, Mut, New, Out, Raw, Ref, Unused, read};
use crate::entry::entries;
use crate::environment::{Env, Logger, thread_count};
use crate::handle::handles;
use crate::status::{Outcome, c_string, invalid};
use crate::value::Value;

#[derive(Clone, Default)]
pub struct Options {
    pub settings: Settings,
    /// Whether to take the environment's number of threads.
    pub has_common_threads: bool,
    /// What is set here goes before the environment's.
    pub logger: Logger,
    pub log_level: Option<i32>,
}

/// The settings of a GPU provider, none of which applies to tensor's backend.
pub struct Cuda;
pub struct TensorRt;

handles!(Options = OrtSessionOptions, Cuda = OrtCUDAProviderOptionsV2, TensorRt = OrtTensorRTProviderOptionsV2);

impl Options {
    fn append(&mut self, provider: &str) {
        self.settings.providers.push(format!("{}ExecutionProvider", provider.trim_end_matches("ExecutionProvider")));
    }

    /// The value is copied, so it need not last.
    fn add_initializer(&mut self, name: String, value: &Value) -> Outcome {
        let tensor = tensor_bindings::runtime::exclusive(value.to_core()?.into_tensor()?)?;
        self.settings.initializers.insert(name, tensor);
        Ok(())
    }
}

entries! {
    release: ReleaseSessionOptions Options, ReleaseCUDAProviderOptions Cuda, ReleaseTensorRTProviderOptions TensorRt;

    fn CreateSessionOptions(out: New<Options>) {
        out.set(Options::default())
    }
    fn CloneSessionOptions(options: Ref<Options>, out: New<Options>) {
        out.set(options.clone())
    }
    fn SetIntraOpNumThreads(options: Mut<Options>, count: c_int) {
        // ONNX Runtime takes a negative number for its default.
        options.settings.threads = thread_count(count.max(0))?
    }
    fn DisablePerSessionThreads(options: Mut<Options>) {
        options.has_common_threads = true
    }
    fn SetOptimizedModelFilePath(options: Mut<Options>, path: PathBuf) {
        options.settings.save_path = Some(path).filter(|path| !path.as_os_str().is_empty())
    }
    fn EnableProfiling(options: Mut<Options>, prefix: PathBuf) {
        options.settings.profile_prefix = Some(prefix)
    }
    fn DisableProfiling(options: Mut<Options>) {
        options.settings.profile_prefix = None
    }
    fn SetSessionLogId(options: Mut<Options>, id: String) {
        options.logger.id = id
    }
    fn SetSessionLogSeverityLevel(options: Mut<Options>, level: c_int) {
        options.log_level = (level >= 0).then_some(level)
    }
    fn SetUserLoggingFunction(options: Mut<Options>, function: Raw<OrtLoggingFunction>, parameter: Raw<*mut c_void>) {
        options.logger = options.logger.clone().with(function.0, parameter.0)
    }
    fn AddFreeDimensionOverride(options: Mut<Options>, denotation: String, size: i64) {
        options.settings.denoted_sizes.insert(denotation, size);
    }
    fn AddFreeDimensionOverrideByName(options: Mut<Options>, name: String, size: i64) {
        options.settings.named_sizes.insert(name, size);
    }
    fn AddSessionConfigEntry(options: Mut<Options>, key: String, value: String) {
        options.settings.config.insert(key, value);
    }
    fn HasSessionConfigEntry(options: Ref<Options>, key: String, out: Out<c_int>) {
        out.set(options.settings.config.contains_key(&key).into())
    }
    /// With no buffer it gives only the size, which counts the final zero.
    fn GetSessionConfigEntry(options: Ref<Options>, key: String, buffer: ArrayMut<c_char>, size: ArrayMut<usize>) {
        let value = options.settings.config.get(&key).ok_or_else(|| invalid(format!("there is no entry {key:?}")))?;
        let (value, room) = (c_string(value).into_bytes_with_nul(), size.given().of(1)?[0]);
        size.fill(1, [value.len()])?;
        match buffer.as_ptr().is_null() {
            true => {}
            false if room < value.len() => return Err(invalid("the buffer is too small for the value")),
            false => buffer.fill(room, value.iter().map(|&byte| byte as c_char))?,
        }
    }
    fn AddInitializer(options: Mut<Options>, name: String, value: Ref<Value>) {
        options.add_initializer(name, &value)?
    }
    fn AddExternalInitializers(options: Mut<Options>, names: Array<*const c_char>, values: Array<*const OrtValue>, count: usize) {
        for (name, value) in names.names(count)?.zip(values.each::<Ref<Value>>("an initialiser", count)?) {
            options.add_initializer(name?.into(), &value)?;
        }
    }
    fn AddExternalInitializersFromMemory(
        options: Mut<Options>, names: Array<*const os_char>, buffers: Array<*mut c_char>, lengths: Array<usize>, count: usize,
    ) {
        let files = buffers.of(count)?.iter().zip(lengths.of(count)?);
        for (name, (&buffer, &len)) in names.each::<PathBuf>("a file's name", count)?.into_iter().zip(files) {
            // SAFETY: the caller says that the buffer has this length.
            let buffer: Array<u8> = unsafe { read("a buffer", buffer.cast_const().cast::<u8>()) }?;
            options.settings.data_files.insert(name.to_string_lossy().into(), SharedBytes::new(buffer.of(len)?.to_vec()));
        }
    }
    fn SetSessionGraphOptimizationLevel(_options: Mut<Options>, level: Choice) {
        if !matches!(level.0, 0..=3 | 99) {
            return Err(invalid(format!("{} is no level of optimisation", level.0)));
        }
    }
    fn SetSessionExecutionMode(_options: Mut<Options>, _mode: Unused) {}
    fn SetInterOpNumThreads(_options: Mut<Options>, _count: Unused) {}
    fn SetSessionLogVerbosityLevel(_options: Mut<Options>, _level: Unused) {}
    fn SetDeterministicCompute(_options: Mut<Options>, _is_on: Unused) {}
    fn EnableMemPattern(_options: Mut<Options>) {}
    fn DisableMemPattern(_options: Mut<Options>) {}
    fn EnableCpuMemArena(_options: Mut<Options>) {}
    fn DisableCpuMemArena(_options: Mut<Options>) {}
    fn SessionOptionsSetEpSelectionPolicy(_options: Mut<Options>, _policy: Unused) {}

    fn GetAvailableProviders(out: Out<*mut *mut c_char>, count: Out<c_int>) {
        let names = available_providers();
        out.set(Allocator::default().strings(&names)?);
        count.set(names.len() as c_int)
    }
    fn ReleaseAvailableProviders(names: ArrayMut<*mut c_char>, count: c_int) {
        if !names.as_ptr().is_null() {
            names.given().of(count.max(0) as usize)?.iter().for_each(|name| Allocator::default().free(name.cast()));
            Allocator::default().free(names.as_ptr().cast());
        }
    }
    /// No device is offered to choose from. A provider is chosen by its name.
    fn GetEpDevices(_env: Ref<Env>, devices: Out<*const *const OrtEpDevice>, count: Out<usize>) {
        static NONE: [usize; 1] = [0];
        devices.set(NONE.as_ptr().cast());
        count.set(0)
    }
    fn SessionOptionsAppendExecutionProvider(options: Mut<Options>, name: String, _keys: Unused, _values: Unused, _count: Unused) {
        options.append(&name)
    }
    fn SessionOptionsAppendExecutionProvider_CUDA(options: Mut<Options>, _settings: Unused) {
        options.append("CUDA")
    }
    fn SessionOptionsAppendExecutionProvider_CUDA_V2(options: Mut<Options>, _settings: Ref<Cuda>) {
        options.append("CUDA")
    }
    fn SessionOptionsAppendExecutionProvider_TensorRT(options: Mut<Options>, _settings: Unused) {
        options.append("Tensorrt")
    }
    fn SessionOptionsAppendExecutionProvider_TensorRT_V2(options: Mut<Options>, _settings: Ref<TensorRt>) {
        options.append("Tensorrt")
    }
    fn SessionOptionsAppendExecutionProvider_ROCM(options: Mut<Options>, _settings: Unused) {
        options.append("ROCM")
    }
    fn SessionOptionsAppendExecutionProvider_MIGraphX(options: Mut<Options>, _settings: Unused) {
        options.append("MIGraphX")
    }
    fn SessionOptionsAppendExecutionProvider_OpenVINO(options: Mut<Options>, _settings: Unused) {
        options.append("OpenVINO")
    }
    fn SessionOptionsAppendExecutionProvider_OpenVINO_V2(options: Mut<Options>, _keys: Unused, _values: Unused, _count: Unused) {
        options.append("OpenVINO")
    }
    fn CreateCUDAProviderOptions(out: New<Cuda>) {
        out.set(Cuda)
    }
    fn CreateTensorRTProviderOptions(out: New<TensorRt>) {
        out.set(TensorRt)
    }
    fn UpdateCUDAProviderOptions(_settings: Mut<Cuda>, _keys: Unused, _values: Unused, _count: Unused) {}
    fn UpdateTensorRTProviderOptions(_settings: Mut<TensorRt>, _keys: Unused, _values: Unused, _count: Unused) {}
}
