//! The random streams of threads. They come from one source in a process, so no other test may run beside this one.

use tensor_autograd::optim::{Optimizer, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{Result, checkpoint, manual_seed, nn, with_generator};
use tensor_core::Generator;

fn draw(generator: &mut Generator) -> i64 {
    generator.integers(&[], 0, i64::MAX, DType::I64).unwrap().item().unwrap()
}

fn draw_on_a_new_thread() -> i64 {
    std::thread::spawn(|| with_generator(draw)).join().unwrap()
}

#[test]
fn each_thread_has_a_stream_of_its_own_that_seeds_and_checkpoints_govern() -> Result<()> {
    let all = || [with_generator(draw), draw_on_a_new_thread(), draw_on_a_new_thread()];
    let first = all();
    assert_eq!(first[0], draw(&mut Generator::new(0)));
    assert!(first[0] != first[1] && first[0] != first[2] && first[1] != first[2]);
    manual_seed(1);
    assert!(all().iter().all(|value| !first.contains(value)));
    manual_seed(0);
    assert_eq!(all(), first);

    let folder = tempfile::tempdir().unwrap();
    let (path, mut net, mut sgd) = (folder.path().join("run"), nn::Linear::new(1, 1)?, Optimizer::new(Sgd::new(1.0)));
    checkpoint::save(&path, &net, &sgd)?;
    let expected = all();
    checkpoint::load(&path, &mut net, &mut sgd)?;
    assert_eq!(all(), expected);
    Ok(())
}
