//! The operators: a file for each family, with a table and a function for each operator.

mod activation;
mod arithmetic;
mod cast;
mod constant;
mod control;
mod conv;
mod cumulative;
mod gather;
mod layout;
mod matmul;
mod norm;
mod optional;
mod pool;
mod reduce;
mod scan;
mod scatter;
mod sequence;
mod slice;
mod table;

use table::{Entry, multi, op};
pub(crate) use table::{Lowering, find};
pub use table::{Operator, operators};

/// Each family's domain and table.
const FAMILIES: &[(&str, &[Entry])] = &[
    ("", activation::OPERATORS),
    ("", arithmetic::OPERATORS),
    ("", cast::OPERATORS),
    ("", constant::OPERATORS),
    ("", control::OPERATORS),
    ("", conv::OPERATORS),
    ("", cumulative::OPERATORS),
    ("", gather::OPERATORS),
    ("", layout::OPERATORS),
    ("", matmul::OPERATORS),
    ("", norm::OPERATORS),
    ("", optional::OPERATORS),
    ("", pool::OPERATORS),
    ("", reduce::OPERATORS),
    ("", scan::OPERATORS),
    ("", scatter::OPERATORS),
    ("", sequence::OPERATORS),
    ("", slice::OPERATORS),
];
