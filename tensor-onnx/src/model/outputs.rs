//! The named results of a run.

use std::sync::Arc;

use tensor_core::{Tensor, Value};

use crate::error::bail;
use crate::{Result, ValueInfo};

/// The values that a run computed, in the order of the model's outputs. Iterating gives names and values.
#[derive(Clone, Debug)]
pub struct Outputs {
    infos: Arc<[ValueInfo]>,
    /// `None` once taken.
    values: Vec<Option<Value>>,
}

impl Outputs {
    pub(super) fn new(infos: Arc<[ValueInfo]>, values: Vec<Value>) -> Self {
        Self { values: infos.iter().zip(values).map(|(info, value)| Some(info.ty.wrap(value))).collect(), infos }
    }

    /// The value with this name.
    pub fn get(&self, name: &str) -> Result<&Value> {
        match self.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Ok(value),
            None => bail!(
                Argument,
                "there is no output {name:?} among {:?}",
                Vec::from_iter(self.iter().map(|(name, _)| name))
            ),
        }
    }

    /// The tensor with this name.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.get(name)?.as_tensor()
    }

    /// Removes a value, so that the next run can have it as its only owner.
    pub fn take(&mut self, name: &str) -> Result<Value> {
        let mut named = self.infos.iter().zip(&mut self.values).filter(|(info, _)| info.name == name);
        named.find_map(|(_, value)| value.take()).map_or_else(|| self.get(name).cloned(), Ok)
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.infos.iter().zip(&self.values).filter_map(|(info, value)| Some((info.name.as_str(), value.as_ref()?)))
    }

    /// The outputs in host memory, read back from their device together.
    pub async fn to_host(mut self) -> Result<Self> {
        let all = Value::Sequence(self.values.iter().flatten().cloned().collect());
        if let Value::Sequence(fetched) = all.to_host().await? {
            self.values.iter_mut().flatten().zip(fetched).for_each(|(old, new)| *old = new);
        }
        Ok(self)
    }

    /// The values, in order.
    pub fn into_values(self) -> Vec<Value> {
        self.values.into_iter().flatten().collect()
    }
}

impl IntoIterator for Outputs {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let named = self.infos.iter().zip(self.values).filter_map(|(info, value)| Some((info.name.clone(), value?)));
        named.collect::<Vec<_>>().into_iter()
    }
}
