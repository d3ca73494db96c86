//! Turning a kernel's template and its operands into WGSL.
//!
//! A kernel describes one dispatch to a [`Launch`], which parts what decides the code, the [`Recipe`], from sizes,
//! strides and constants, which go in a uniform. Source is written only for a recipe that has not been seen.

mod bundle;
mod draft;
mod expression;
mod formula;
mod launch;
mod operand;
mod recipe;
mod template;

pub(crate) use bundle::{Bundle, Transfer};
pub(crate) use expression::{computes, is_computable};
pub(crate) use formula::Formula;
pub(crate) use launch::{Guard, Lanes, Launch, Space, fits, fits_with_mailbox};
pub(crate) use operand::Access;
pub(crate) use recipe::Recipe;
pub(crate) use template::{Template, template};
