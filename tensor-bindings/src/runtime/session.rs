//! ONNX Runtime's `InferenceSession`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tensor_core::{Device, Error, Result, Value};
use tensor_onnx::{Model, ValueType};

use super::loaded::Loaded;
use super::profile::Profile;
use super::providers::{Placement, place};
use super::values::hand_over;
use super::{Description, Failure, Settings, Source};
use crate::lock;

/// A model that is ready to run, from any number of threads.
pub struct Session {
    loaded: Arc<Loaded>,
    model: Arc<Model>,
    placement: Placement,
    /// It is there if the settings asked for a profile, and empty once that has ended.
    profile: Option<Mutex<Option<Profile>>>,
}

impl Session {
    /// Loads a model for the first of the settings' providers that can serve.
    pub fn open(source: &Source, settings: &Settings) -> Result<Self, Failure> {
        Self::placed(source, settings, place(settings)?)
    }

    /// As [`Session::open`], on a given device.
    pub fn open_on(source: &Source, settings: &Settings, device: Device) -> Result<Self, Failure> {
        Self::placed(source, settings, Placement { device: device.into(), providers: Vec::new(), warnings: Vec::new() })
    }

    fn placed(source: &Source, settings: &Settings, placement: Placement) -> Result<Self, Failure> {
        settings.check()?;
        let profile = settings.profile_prefix.as_deref().map(|prefix| Mutex::new(Some(Profile::new(prefix))));
        let (loaded, model) = match Loaded::find(source, settings, &placement.device) {
            // Only the weights are shared: a session has its own threads, and its own streams of random numbers.
            Some(loaded) => (loaded.clone(), Arc::new(loaded.model.for_device(&placement.device)?)),
            None => Loaded::new(source, settings, &placement.device).map(|new| (new.clone(), new.model.clone()))?,
        };
        Ok(Self { loaded, model, placement, profile })
    }

    /// The model itself.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Its inputs, outputs and notes.
    pub fn description(&self) -> &Description {
        &self.loaded.description
    }

    /// The providers that serve, best first.
    pub fn providers(&self) -> &[String] {
        &self.placement.providers
    }

    /// Why each provider that was passed over could not serve.
    pub fn warnings(&self) -> &[String] {
        &self.placement.warnings
    }

    /// The type of the input with this name, if there is one.
    pub fn input_type(&self, name: &str) -> Option<&ValueType> {
        let mut inputs = self.model.inputs().iter().chain(self.model.overridable_inputs());
        inputs.find(|input| input.name == name).map(|input| &input.ty)
    }

    /// Where an output stands among the model's.
    pub fn output_position(&self, name: &str) -> Result<usize> {
        self.model.outputs().iter().position(|output| output.name == name).ok_or_else(|| {
            let known = Vec::from_iter(self.model.outputs().iter().map(|output| &output.name));
            Error::Argument(format!("Invalid output name: the model has no output {name:?} among {known:?}"))
        })
    }

    /// The outputs at the positions `wanted`, or else all. Each is [`exclusive`](super::exclusive).
    ///
    /// As in ONNX Runtime, the whole graph runs whichever are wanted, so no choice of them compiles anything.
    pub fn run(&self, inputs: Vec<(impl AsRef<str>, Value)>, wanted: Option<&[usize]>) -> Result<Vec<Value>> {
        let mut outputs = self.compute(inputs)?;
        if let Some(wanted) = wanted.filter(|wanted| !wanted.iter().copied().eq(0..outputs.len())) {
            outputs = wanted.iter().map(|&position| outputs[position].clone()).collect();
        }
        outputs.iter_mut().try_for_each(hand_over)?;
        Ok(outputs)
    }

    fn compute(&self, inputs: Vec<(impl AsRef<str>, Value)>) -> Result<Vec<Value>> {
        let Some(profile) = self.profile.as_ref().filter(|profile| lock(profile).is_some()) else {
            return Ok(self.model.run(inputs)?.into_values());
        };
        let start = Instant::now();
        let (outputs, steps) = self.model.profile(inputs)?;
        if let Some(profile) = &mut *lock(profile) {
            profile.add(start, &steps, self.providers().first().map_or("", String::as_str));
        }
        Ok(outputs.into_values())
    }

    /// When the profile began, in nanoseconds since the Unix epoch, or 0 if there is none.
    pub fn profile_start(&self) -> u64 {
        let start = self.profile.as_ref().and_then(|profile| Some(lock(profile).as_ref()?.epoch));
        start.unwrap_or_default().as_nanos() as u64
    }

    /// Ends the profile and writes it. The result is the file's name, which is empty if there was no profile.
    pub fn end_profile(&self) -> Result<PathBuf> {
        self.profile.as_ref().and_then(|profile| lock(profile).take()).map_or(Ok(PathBuf::new()), Profile::write)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(error) = self.end_profile() {
            eprintln!("warning: cannot write the profile: {error}");
        }
    }
}
