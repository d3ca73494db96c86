//! Picks the rows of a large embedding table straight from its file, so that only the rows in use take memory.

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::backend::Backend;
use crate::error::ensure;
use crate::op::{CustomOp, Op, View};
use crate::prelude::*;
use crate::storage::StoredBytes;
use crate::{Dim, Error, Graph, Result, Value};

pub(crate) fn run(graph: Graph, backend: &dyn Backend) -> Result<Graph> {
    // A device with memory of its own keeps the whole table there. A mapped table too takes only the rows in use.
    if !backend.uses_host_memory()
        || backend.maps_constants()
        || !graph.ops().iter().any(|expr| table_of(expr).is_some())
    {
        return Ok(graph);
    }
    graph.rewrite(|expr, _| {
        let Some(table) = table_of(expr) else { return Ok(None) };
        let shape = expr.inputs()[0].shape().iter().map(Dim::size).collect::<Result<_>>()?;
        let lookup = Lookup { table, dtype: expr.element_type()?, shape };
        Ok(Expr::custom(lookup, &expr.inputs()[1..], vec![expr.ty().clone()])?.pop())
    })
}

/// The table that `expr` picks whole rows of, if it is one that stays in its file.
fn table_of(expr: &Expr) -> Option<Arc<Table>> {
    let (Op::Gather { axis: 0 }, [data, indices]) = (expr.op(), expr.inputs()) else { return None };
    // A reshape keeps the order of the bytes.
    let stored = match data.as_view() {
        Some((View::Reshape(_), source)) => source,
        _ => data,
    };
    let Op::Constant(constant) = stored.op() else { return None };
    let picks_rows = indices.shape()[1..].iter().all(|size| *size == 1) && !expr.is_constant();
    // For shorter rows, a read and an entry each would cost far more than the rows themselves.
    let is_wide = Dim::product(&data.shape()[1..]).size().is_ok_and(|width| width >= 32);
    constant.table().filter(|_| picks_rows && is_wide).cloned()
}

/// The bytes of a table, and those of its rows that have been read. Each is read once.
pub(crate) struct Table {
    pub bytes: StoredBytes,
    /// By offset and length.
    rows: Mutex<FxHashMap<(u64, usize), Vec<u8>>>,
}

impl Table {
    pub fn new(bytes: StoredBytes) -> Self {
        Self { bytes, rows: Mutex::default() }
    }

    /// Fills `target` with the rows of these numbers, which have `width` bytes each.
    fn copy_rows(&self, numbers: impl Iterator<Item = u64>, width: usize, target: &mut [u8]) -> Result<()> {
        let mut rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        for (number, target) in numbers.zip(target.chunks_exact_mut(width)) {
            let offset = number * width as u64;
            match rows.entry((offset, width)) {
                Entry::Occupied(row) => target.copy_from_slice(row.get()),
                Entry::Vacant(place) => {
                    self.bytes.read_at(offset, target)?;
                    let mut row = Vec::new();
                    row.try_reserve_exact(width).map_err(|_| Error::OutOfMemory { bytes: width })?;
                    row.extend_from_slice(target);
                    place.insert(row);
                }
            }
        }
        Ok(())
    }
}

/// A gather along the first axis of `table`, which has this type and shape.
struct Lookup {
    table: Arc<Table>,
    dtype: DType,
    shape: Vec<usize>,
}

impl CustomOp for Lookup {
    fn name(&self) -> &str {
        "GatherFromFile"
    }

    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let indices = inputs[0].as_tensor()?.cast(DType::I64)?.to_vec::<i64>()?;
        let (size, row) = (self.shape[0] as i64, &self.shape[1..]);
        for index in &indices {
            ensure!((-size..size).contains(index), Index, "index {index} is out of range for axis 0 of size {size}");
        }
        let numbers = indices.iter().map(|index| index.rem_euclid(size) as u64);
        let (shape, width) = ([&[indices.len()], row].concat(), row.iter().product::<usize>() * self.dtype.size());
        let rows = Tensor::read_by(self.dtype, &shape, |target| self.table.copy_rows(numbers, width, target))?;
        Ok(vec![rows.into()])
    }
}
