//! What a model's activations are like on sample inputs.

use std::collections::{HashMap, HashSet};

use tensor_core::Value;
use tensor_core::prelude::*;

use crate::toolkit::walk::{self, standard_op};
use crate::{Model, ModelFile, Options, Result};

/// The ranges of a model's activations, for [`QuantizeOptions::calibration`](super::QuantizeOptions::calibration).
#[derive(Clone, Debug, Default)]
pub struct Calibration(HashMap<String, Seen>);

#[derive(Clone, Debug)]
struct Seen {
    low: f32,
    high: f32,
    /// The mean of each channel, which is axis 1, summed over the samples.
    means: Vec<f32>,
    samples: usize,
}

impl Calibration {
    /// Runs a model on each sample, which is a set of named inputs. They should be like those that it will meet.
    pub fn new(
        file: &ModelFile,
        device: &Device,
        samples: impl IntoIterator<Item = Result<Vec<(String, Value)>>>,
    ) -> Result<Self> {
        let (model, graph) =
            (Model::new(file, device, &Options::default().precompile(false))?, walk::main_graph(file)?);
        // What is computed from weights alone is no activation.
        let mut varying: HashSet<&str> = model.inputs().iter().map(|input| input.name.as_str()).collect();
        for node in graph.node.iter().filter(|node| standard_op(node) != "Shape") {
            if walk::reads(node).iter().any(|name| varying.contains(name)) {
                varying.extend(node.output.iter().map(String::as_str).filter(|name| !name.is_empty()));
            }
        }
        let (names, mut calibration) = (Vec::from_iter(varying), Self::default());
        for sample in samples {
            for (name, value) in model.run_for(sample?, &names)?.iter() {
                if let Some(x) = value.as_tensor().ok().filter(|x| x.dtype() == DType::F32 && !x.is_empty()) {
                    calibration.add(name, x)?;
                }
            }
        }
        crate::error::ensure!(
            !calibration.0.is_empty(),
            Argument,
            "calibration needs a sample, and activations of f32"
        );
        Ok(calibration)
    }

    fn add(&mut self, name: &str, x: &Tensor) -> Result<()> {
        let (low, high) = (x.min(.., false)?.item::<f32>()?, x.max(.., false)?.item::<f32>()?);
        let others = Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1));
        let means = x.mean(&others, false)?.to_vec::<f32>()?;
        let seen =
            self.0.entry(name.into()).or_insert_with(|| Seen { low, high, means: vec![0.0; means.len()], samples: 0 });
        // A NaN must not be passed over.
        (seen.low, seen.high) = (seen.low.min(low), if high.is_nan() { f32::INFINITY } else { seen.high.max(high) });
        seen.means.iter_mut().zip(means).for_each(|(total, mean)| *total += mean);
        seen.samples += 1;
        Ok(())
    }

    /// The least and the greatest element, if they were seen and are finite.
    pub(super) fn range(&self, name: &str) -> Option<[f32; 2]> {
        self.0.get(name).map(|seen| [seen.low, seen.high]).filter(|[low, high]| (high - low).is_finite())
    }

    pub(super) fn channel_means(&self, name: &str) -> Vec<f32> {
        self.0
            .get(name)
            .into_iter()
            .flat_map(|seen| seen.means.iter().map(|total| total / seen.samples as f32))
            .collect()
    }
}
