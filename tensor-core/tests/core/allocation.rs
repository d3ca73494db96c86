//! What allocates, counted per thread by a wrapper around the system allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tensor_core::op::{Binary, Loop, Unary};
use tensor_core::prelude::*;
use tensor_core::storage::{Allocator, Pool};
use tensor_core::{Graph, Result};

use crate::{assert_close, compile, input, run, wave};

struct Counting;

thread_local!(static COUNT: Cell<usize> = const { Cell::new(0) });

// SAFETY: every call is passed on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's promises hold for `System` too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of the second of two calls.
fn warm_allocations(mut step: impl FnMut() -> Result<()>) -> Result<usize> {
    step()?;
    let before = COUNT.get();
    step()?;
    Ok(COUNT.get() - before)
}

#[test]
fn in_place_forms_allocate_nothing() -> Result<()> {
    let (x, mut y, mut out) = (Tensor::vector([1.0f32, 2.0]), Tensor::vector([0.0f32, 0.0]), wave(&[2]));
    let count = warm_allocations(|| {
        y.add_assign(&x)?;
        y.view_mut()?.select(0, 1)?.mul_assign(3)?;
        y.binary_into(Binary::Sub, 1, &mut out)?;
        out.unary_assign(Unary::Neg)
    })?;
    assert_eq!(count, 0);
    assert_close(Ok(out), &[2], &[-1.0, -23.0]);
    Ok(())
}

#[test]
fn a_warm_run_allocates_nothing_for_its_intermediates() -> Result<()> {
    let count = |depth: usize| {
        let x = input(DType::F32, &["n", "2"]);
        let y = (0..depth).try_fold(x.clone(), |y, _| y.sin()?.reshape([-1, 1, 2])?.flip(0)?.squeeze(1))?;
        let (plan, data) = (compile(&Device::host(), &[&x], &[&y]), wave(&[3, 2]));
        warm_allocations(|| run(&plan, [data.clone()]).map(drop))
    };
    assert_eq!(count(4)?, count(40)?);
    Ok(())
}

#[test]
fn a_turn_of_a_loop_allocates_nothing() -> Result<()> {
    let (turn, proceed, total) = (input(DType::I64, &[]), input(DType::Bool, &[]), input(DType::I64, &[]));
    let body = Graph::new(vec![turn.clone(), proceed.clone(), total.clone()], vec![proceed, total.add(turn)?])?;
    let turns = input(DType::I64, &[]);
    let operands = [turns.clone(), Tensor::scalar(true).into(), Tensor::scalar(0i64).into()];
    let plan = compile(&Device::host(), &[&turns], &[&Expr::repeat_while(Loop { body, carried: 1 }, &operands)?[0]]);
    assert_eq!(run(&plan, [Tensor::scalar(100i64)])?[0].item::<i64>()?, 4950);
    let count = |turns: i64| warm_allocations(|| run(&plan, [Tensor::scalar(turns)]).map(drop));
    assert_eq!(count(10)?, count(100)?);
    Ok(())
}

#[test]
fn the_pool_reuses_blocks_within_its_limit_and_gives_them_back() -> Result<()> {
    let pool = Pool::new(3 << 20);
    let blocks = [pool.allocate(2 << 20)?, pool.allocate(2 << 20)?];
    let newest = blocks[1].bytes().as_ptr();
    blocks.into_iter().for_each(|block| pool.release(block));
    assert_eq!(pool.idle_bytes(), 2 << 20);
    let reused = pool.allocate((2 << 20) - 100)?;
    assert_eq!(reused.bytes().as_ptr(), newest);
    pool.release(reused);
    pool.trim();
    assert_eq!(pool.idle_bytes(), 0);
    Ok(())
}
