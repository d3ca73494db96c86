//! A name for a constant that comes from its contents, and so is the same in every process.

use rustc_hash::FxHashMap;

use super::{Expr, post_order};
use crate::key::Key;
use crate::op::Op;
use crate::storage::StoredBytes;
use crate::{DType, Result};

impl Expr {
    /// A hash of how this constant is computed, and of the `digest` of each stored tensor that goes into it.
    ///
    /// There is none if it holds strings, or an op that is told from others only by a number that this process gave it.
    pub(crate) fn fingerprint(&self, digest: &dyn Fn(&StoredBytes) -> Result<u128>) -> Result<Option<Key>> {
        let mut prints: FxHashMap<Key, Key> = FxHashMap::default();
        let print_of = |prints: &FxHashMap<Key, Key>, expr: &Self| prints[&expr.node.key].output(expr.index);
        for node in post_order(std::slice::from_ref(self), |node| node.inputs.clone()) {
            let print = match &node.op {
                Op::Constant(constant) if constant.ty().dtype == DType::String => return Ok(None),
                Op::Constant(constant) => {
                    let ((bytes, encoding), ty) = (constant.contents()?, constant.ty());
                    Key::of((ty.dtype, &ty.shape[..], encoding, digest(&bytes)?))
                }
                Op::Sparse(_) | Op::Fused(_) | Op::Chain(_) => return Ok(None),
                op => Key::of((op, Vec::from_iter(node.inputs.iter().map(|input| print_of(&prints, input))))),
            };
            prints.insert(node.key, print);
        }
        Ok(Some(print_of(&prints, self)))
    }
}
