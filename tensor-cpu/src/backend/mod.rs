//! The [`Backend`]: it connects core's ops and tensors to the kernels, which know only [views](crate::layout::View).
//!
//! | File | What it does |
//! |---|---|
//! | `classify` | Says which family of kernels runs an op, if any |
//! | `constants` | Packs weights once, and takes them from a store if there is one |
//! | `launch` | Turns tensors into views, and keeps a kernel's set-up between runs |
//! | `map`, `product`, `pointwise`, `quantised`, `chain`, `recurrent`, `plain` | One family each |
//! | `rewrite` | Joins ops of a graph that a family runs as one |

mod chain;
mod classify;
mod constants;
mod launch;
mod map;
mod plain;
mod pointwise;
mod product;
mod quantised;
mod recurrent;
mod rewrite;

use std::sync::Arc;

use tensor_core::backend::{Backend, ConstantOperand, Kernel, Operand};
use tensor_core::op::{Instr, Op, Precision};
use tensor_core::{DType, Error, Graph, Result, Tensor};

use self::chain::Chain;
use self::classify::{Class, classify};
use self::launch::kernel;
use self::map::{Map, ShortMap, SumOfMap};
use self::plain::Plain;
use self::pointwise::Pointwise;
use self::product::Product;
use self::quantised::Quantised;
use crate::runtime::{Machine, catch_refusal};
use crate::store::Store;

#[derive(Clone)]
pub(crate) struct Cpu {
    machine: Machine,
    store: Option<Arc<Store>>,
    /// For a backend in `bf16`, the same in `f32`, which takes the ops that are not to be rounded.
    unrounded: Option<Arc<Cpu>>,
    // These kernels hold nothing of an op, so they are shared, and an eager call allocates none.
    plain: Arc<dyn Kernel>,
    short_map: Arc<dyn Kernel>,
    bare_product: Arc<dyn Kernel>,
}

impl Cpu {
    pub fn new(machine: Machine, store: Option<Store>) -> Self {
        // Weights that move to the store would leave holes in a block that others keep alive.
        let machine = if store.is_some() { machine.without_arena() } else { machine };
        Self::on(machine, store.map(Arc::new), None)
    }

    /// The same threads and store, with products that round their operands to `bf16`.
    pub fn in_bf16(self) -> Self {
        Self::on(self.machine.with_bf16(true), self.store.clone(), Some(Arc::new(self)))
    }

    fn on(machine: Machine, store: Option<Arc<Store>>, unrounded: Option<Arc<Self>>) -> Self {
        Self {
            plain: Arc::new(Plain(machine.clone())),
            short_map: Arc::new(ShortMap(machine.clone())),
            bare_product: kernel(&machine, Product::bare()),
            machine,
            store,
            unrounded,
        }
    }

    /// WebAssembly has no files, and this leaves the store's code out of it.
    fn store(&self) -> Option<&Store> {
        self.store.as_deref().filter(|_| !cfg!(target_family = "wasm"))
    }
}

/// Whether `op` may take the machine's `bf16`.
fn may_round(op: &Op) -> bool {
    match op {
        Op::Fused(fused) => fused.precision == Precision::Any,
        // The layers around a depthwise convolution are too thin to gain much, and lose most: 9% in all on MobileNetV2.
        Op::Chain(_) => false,
        _ => true,
    }
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn kernel(&self, op: &Op, operands: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        if let Some(unrounded) = self.unrounded.as_ref().filter(|_| !may_round(op)) {
            return unrounded.kernel(op, operands);
        }
        let (machine, Some(class)) = (&self.machine, classify(op, operands)) else { return Ok(None) };
        let is_bare = || matches!(operands, [x, w] if x.dtype == DType::F32 && w.constant.is_none());
        catch_refusal(|| {
            Ok(Some(match class {
                Class::Plain => self.plain.clone(),
                Class::Map(program) if ShortMap::suits(program) => self.short_map.clone(),
                Class::Map(program) => kernel(machine, Map::new(machine, program, operands.iter().map(|x| x.dtype))?),
                Class::SumOfMap(program, axes) => kernel(machine, SumOfMap::new(program, axes, operands)),
                Class::Product(_) if !matches!(op, Op::Fused(_)) && is_bare() => self.bare_product.clone(),
                Class::Product(parts) => kernel(machine, Product::new(self, &parts)?),
                Class::Pointwise(parts) => kernel(machine, Pointwise::new(self, &parts)?),
                Class::Quantised(parts, sums) => kernel(machine, Quantised::new(self, &parts, sums)?),
                Class::Recurrent(layer) => Arc::new(recurrent::Layer::new(self, layer, operands)?),
                Class::Chain(layers) => kernel(machine, Chain::new(self, layers, operands)?),
            }))
        })
    }

    fn shares_buffers(&self) -> bool {
        true
    }

    fn map_few(&self, instr: Instr, operands: [&[f32]; 2], out: &mut [f32]) -> bool {
        crate::map::single::try_floats(self.machine.isa, instr, operands, out)
    }

    fn rounds_products(&self) -> bool {
        self.machine.is_bf16
    }

    fn maps_constants(&self) -> bool {
        self.store().is_some()
    }

    fn mapped(&self, constant: ConstantOperand) -> Result<Option<Tensor>> {
        self.unpacked(constant)
    }

    fn threads(&self) -> usize {
        self.machine.threads()
    }

    fn parallel_for(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        self.machine.parallel_for(count, usize::MAX, task);
    }

    fn rewrite(&self, graph: Graph) -> Result<Graph> {
        rewrite::run(&graph, &self.machine)
    }
}

/// A device that could not be opened. Every op gives the reason.
pub(crate) struct Broken(pub Error);

impl Backend for Broken {
    fn name(&self) -> &str {
        "cpu"
    }

    fn kernel(&self, _: &Op, _: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        Err(self.0.clone())
    }
}
