//! What a process sets up once: its allocator, and the device that serves unplaced tensors. It is one test, in order.

use std::sync::atomic::{AtomicUsize, Ordering};

use tensor_core::prelude::*;
use tensor_core::storage::{Allocator, Block, set_allocator};
use tensor_core::{Compiler, Error, Graph, Result, TensorType};
use tensor_cpu::Options;

/// Gives memory of its own, and refuses a lasting block of more than so many bytes.
struct Rationed {
    most: AtomicUsize,
    given: AtomicUsize,
}

impl Allocator for Rationed {
    fn allocate(&self, bytes: usize) -> Result<Block> {
        Ok(Block::adopt(vec![0u8; bytes + 63]))
    }

    fn allocate_lasting(&self, bytes: usize) -> Result<Block> {
        if bytes > self.most.load(Ordering::Relaxed) {
            return Err(Error::OutOfMemory { bytes });
        }
        self.given.fetch_add(bytes, Ordering::Relaxed);
        self.allocate(bytes)
    }
}

static ALLOCATOR: Rationed = Rationed { most: AtomicUsize::new(1 << 16), given: AtomicUsize::new(0) };

#[test]
fn a_runtime_is_a_value_on_the_callers_memory() -> Result<()> {
    set_allocator(&ALLOCATOR)?;
    let error = Options::default().instruction_set("avx3").open().unwrap_err();
    assert!(error.to_string().contains("\"avx3\""), "{error}");

    let x = Tensor::ones(&[300, 300], DType::F32)?;
    assert_eq!(x.device().name(), "host");
    let (two, three) = (Options::default().threads(2).open()?, Options::default().threads(3).open()?);
    assert_eq!((x.device().name(), x.device().threads(), Device::host().name()), ("cpu", 2, "host"));
    assert_eq!(x.to(&two)?.add(x.to(&three))?.get::<f32>(&[7, 7])?, 2.0);

    let input = Expr::input(TensorType::from(&x));
    let graph = Graph::new(vec![input.clone()], vec![input.matmul(&x.lazy())?])?;
    let is_refused =
        |error: Option<Error>| error.is_some_and(|error| matches!(error.root(), Error::OutOfMemory { .. }));
    assert!(is_refused(Compiler::new(&two).compile(&graph).err()), "packed weights");
    assert!(is_refused(x.to(&three)?.t()?.matmul(&x).err()), "scratch memory");

    ALLOCATOR.most.store(usize::MAX, Ordering::Relaxed);
    let product = Compiler::new(&two).compile(&graph)?.run(vec![x.into()])?.remove(0).into_tensor()?;
    assert_eq!(product.get::<f32>(&[299, 299])?, 300.0);
    assert!(ALLOCATOR.given.load(Ordering::Relaxed) >= 4 * 300 * 300);
    Ok(())
}
