//! A bounded cache of compiled plans.

use std::sync::{Arc, Mutex, PoisonError};

use tensor_core::Plan;

use crate::Result;

/// Enough for every form that a node or a model takes in practice, and few enough to search in a line.
const CAPACITY: usize = 16;

type Slot = Arc<Mutex<Option<Arc<Plan>>>>;

/// The plans used most recently, the latest last.
pub(crate) struct PlanCache<K>(Mutex<Vec<(K, Slot)>>);

impl<K: PartialEq + Clone> PlanCache<K> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// The plan for `key`. While it compiles, only callers that need the same plan wait.
    pub fn get_or_compile(&self, key: &K, compile: impl FnOnce() -> Result<Plan>) -> Result<Arc<Plan>> {
        let slot = self.slot(key);
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(plan) => Ok(plan.clone()),
            None => Ok(slot.insert(Arc::new(compile()?)).clone()),
        }
    }

    fn slot(&self, key: &K) -> Slot {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = match entries.iter().rposition(|(known, _)| known == key) {
            Some(index) => entries.remove(index),
            None => (key.clone(), Slot::default()),
        };
        if entries.len() == CAPACITY {
            entries.remove(0);
        }
        let slot = entry.1.clone();
        entries.push(entry);
        slot
    }
}
