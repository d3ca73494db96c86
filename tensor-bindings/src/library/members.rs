//! A module whose parts another language holds.

use std::sync::{Arc, Mutex, MutexGuard};

use tensor_autograd::{Leaf, LeafMut, Module};

use crate::lock;

/// A layer or a tensor. An optimiser changes it through the cell, so that every holder sees the new value.
pub type Shared<T> = Arc<Mutex<T>>;

/// Puts a value in such a cell.
pub fn shared<T>(value: T) -> Shared<T> {
    Arc::new(Mutex::new(value))
}

/// The layers and tensors that were found in a module, by name.
#[derive(Clone, Default)]
pub struct Members(Vec<(String, Shared<dyn Module + Send>)>);

impl Members {
    /// Adds one, unless it is there already under another name, as a tied weight is.
    pub fn add(&mut self, name: String, member: Shared<dyn Module + Send>) {
        if !self.0.iter().any(|(_, known)| Arc::ptr_eq(known, &member)) {
            self.0.push((name, member));
        }
    }

    /// Them all as one module, which keeps them locked.
    pub fn module(&self) -> impl Module {
        Locked(self.0.iter().map(|(name, member)| (name.as_str(), lock(member))).collect())
    }
}

struct Locked<'a>(Vec<(&'a str, MutexGuard<'a, dyn Module + Send + 'static>)>);

/// A member with no name is the whole module.
fn path(prefix: &str, name: &str) -> String {
    if name.is_empty() { prefix.into() } else { Leaf::join(prefix, name) }
}

impl Module for Locked<'_> {
    fn visit<'a>(&'a self, prefix: &str, visit: &mut dyn FnMut(&str, Leaf<'a>)) {
        self.0.iter().for_each(|(name, member)| member.visit(&path(prefix, name), visit));
    }

    fn visit_mut<'a>(&'a mut self, prefix: &str, visit: &mut dyn FnMut(&str, LeafMut<'a>)) {
        self.0.iter_mut().for_each(|(name, member)| member.visit_mut(&path(prefix, name), visit));
    }
}
