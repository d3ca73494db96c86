//! State that a session passes from run to run.

use tensor_core::prelude::*;
use tensor_onnx::{Model, Result, Session, State};

use crate::build::*;

/// Appends tokens to a cache, sums those that the mask shows, and counts its runs in a state of a fixed size.
fn adder() -> Result<Model> {
    (Graph::new("", "sums present next").input("tokens", DType::I64, "batch new").input(
        "mask",
        DType::I64,
        "batch total",
    ))
    .input("past", DType::I64, "batch past")
    .input("runs", DType::I64, "batch")
    .constant("one", ints(&[1]))
    .node(node("Concat", "past tokens", "present").attr("axis", 1))
    .op("Mul", "present mask", "shown")
    .op("ReduceSum", "shown one", "sums")
    .op("Add", "runs one", "next")
    .model(18)
}

fn cache() -> State {
    State::new("past", "present").appends_along(1)
}

/// The sum of each sequence after so many `new` tokens each. The count of runs is not kept.
fn feed(session: &mut Session<&Model>, new: usize, tokens: &[i64]) -> Result<Vec<i64>> {
    let batch = tokens.len() / new;
    let inputs =
        [("tokens", tensor(&[batch, new], tokens)), ("mask", session.mask(new)?), ("runs", ints(&vec![0; batch]))];
    session.run(inputs)?.tensor("sums")?.to_vec()
}

#[test]
fn sequences_are_cut_reordered_and_copied_each_on_its_own() -> Result<()> {
    let model = adder()?;
    let mut session = Session::new(&model, [cache()], 2)?;
    assert_eq!(feed(&mut session, 3, &[1, 2, 4, 10, 20, 40])?, [7, 70]);
    session.truncate(&[3, 1])?;
    assert_eq!(feed(&mut session, 1, &[8, 80])?, [15, 90]);
    assert_eq!(session.lengths(), [4, 2]);

    let mut copy = session.clone();
    session.reorder(&[1, 1, 0])?;
    assert_eq!(feed(&mut session, 1, &[100, 200, 300])?, [190, 290, 315]);
    copy.truncate(&[1, 1])?;
    assert_eq!(copy.mask(0)?.shape(), [2, 1]);
    for step in 1..=40 {
        assert_eq!(feed(&mut copy, 1, &[1, 2])?, [1 + step, 10 + 2 * step]);
    }
    // Going back and on again in a copy leaves the cache that it shared alone.
    let mut fork = copy.clone();
    fork.truncate(&[2, 2])?;
    assert_eq!(feed(&mut fork, 1, &[1000, 1000])?, [1002, 1012]);
    assert_eq!(feed(&mut copy, 1, &[0, 0])?, [41, 90]);
    Ok(())
}

#[test]
fn sequences_of_other_lengths_join_and_leave() -> Result<()> {
    let model = adder()?;
    let (mut long, mut short) = (Session::new(&model, [cache()], 1)?, Session::new(&model, [cache()], 1)?);
    feed(&mut long, 3, &[1, 2, 4])?;
    assert_fails(long.join(short.clone()), "only after a run");
    feed(&mut short, 1, &[10])?;
    long.join(short)?;
    assert_eq!(long.mask(0)?.to_vec::<i64>()?, [1, 1, 1, 0, 0, 1]);
    assert_eq!(feed(&mut long, 1, &[8, 20])?, [15, 30]);
    // The padding goes with the sequence that needed it.
    long.reorder(&[1])?;
    assert_eq!(long.mask(0)?.shape(), [1, 2]);
    assert_eq!(feed(&mut long, 1, &[40])?, [70]);
    Ok(())
}

#[test]
fn a_cache_that_fills_puts_new_tokens_after_each_sequences_own() -> Result<()> {
    let model = adder()?;
    let mut session = Session::new(&model, [State::new("past", "present").fills_along(1)], 2)?;
    feed(&mut session, 3, &[0; 6])?;
    session.truncate(&[3, 1])?;
    assert_eq!(session.mask(1)?.to_vec::<i64>()?, [1, 1, 1, 1, 1, 1, 0, 0]);
    Ok(())
}

#[test]
fn mistakes_are_errors_and_a_failed_run_is_not_forgotten() -> Result<()> {
    let model = adder()?;
    assert_fails(Session::new(&model, [State::new("pest", "present")], 1), "no input \"pest\"");
    assert_fails(Session::new(&model, [cache(), cache()], 1), "two states");

    let mut session = Session::new(&model, [cache(), State::new("runs", "next")], 1)?;
    let outputs = session.run([("tokens", tensor(&[1, 2], &[1i64, 2])), ("mask", session.mask(2)?)])?;
    assert_eq!(Vec::from_iter(outputs.iter().map(|(name, _)| name)), ["sums"]);
    assert_fails(session.truncate(&[3]), "cannot cut");
    assert_fails(session.truncate(&[1]), "no axis of tokens");
    assert_fails(session.reorder(&[1]), "not all among 1");

    assert_fails(session.run([("tokens", ints(&[1]))]), "");
    assert_fails(feed(&mut session, 1, &[5]), "lost its state");
    session.clear();
    assert_eq!(feed(&mut session, 1, &[5])?, [5]);
    Ok(())
}
