//! Parameters that are tied, that are views, or that have 16 bits.

use tensor_autograd::optim::{Adam, Optimizer, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{checkpoint, loss, nn};
use tensor_core::Result;

use crate::{assert_close, assert_fails, values};

/// One step on the sum of the parameters, and their values after it.
fn step(net: &mut Vec<Var>, optimizer: &mut Optimizer) -> Result<Vec<f64>> {
    let gradients = Var::concat(net, 0)?.sum(.., false)?.backward()?;
    optimizer.step(net, &gradients)?;
    Ok(values(Var::concat(net, 0)?.tensor()?))
}

#[test]
fn tied_weights_are_frozen_and_thawed_together() -> Result<()> {
    for first in [Var::parameter(Tensor::vector([8f32])), Tensor::vector([8f32]).into()] {
        let mut net = vec![first.clone(), first.clone(), Var::parameter(first.tensor()?.clone())];
        let mut sgd = Optimizer::new(Sgd::new(1.0));
        net.set_trainable("0", false)?;
        assert_eq!(step(&mut net, &mut sgd)?, [8.0, 8.0, 7.0]);
        net.set_trainable("*", true)?;
        assert_eq!(step(&mut net, &mut sgd)?, [6.0, 6.0, 6.0]);
    }
    Ok(())
}

#[test]
fn tied_weights_take_one_step_in_the_first_group_that_matches() -> Result<()> {
    let mut net = vec![Var::parameter(Tensor::vector([8f32])); 3];
    let mut sgd = Optimizer::new(Sgd::new(1.0)).group("2", Sgd::new(0.5).momentum(0.5)).group("1", Sgd::new(2.0));
    assert_eq!(step(&mut net, &mut sgd)?, [6.5; 3]);
    assert_eq!(step(&mut net, &mut sgd)?, [4.25; 3]);
    net.load_state_dict(&[0u8, 1, 2].map(|name| (name.to_string(), Tensor::vector([f32::from(name)]))).into())?;
    assert_eq!(values(Var::concat(&net, 0)?.tensor()?), [2.0; 3]);
    Ok(())
}

#[test]
fn a_parameter_may_be_a_view_but_a_view_of_one_cannot_be_written() -> Result<()> {
    let source = Tensor::vector([1f32, 2.0]);
    let mut net = vec![Var::parameter(source.narrow(0, 1, 1)?)];
    assert_eq!(step(&mut net, &mut Optimizer::new(Sgd::new(1.0)))?, [1.0]);
    assert_fails(net[0].select(0, 0)?.tensor_mut()?.assign(0), "would not change");
    Ok(())
}

#[test]
fn small_steps_of_a_16_bit_parameter_add_up_and_resume() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    for dtype in [DType::F16, DType::BF16] {
        let start =
            || (vec![Var::parameter(Tensor::ones(&[1], dtype).unwrap())], Optimizer::new(Adam::new(2f64.powi(-13))));
        // With a constant gradient Adam moves by its rate, which here is too little to change a 16-bit 1.
        for steps in 0..32 {
            let (mut net, mut adam) = start();
            if steps > 0 {
                checkpoint::load(&path, &mut net, &mut adam)?;
            }
            let found = step(&mut net, &mut adam)?;
            checkpoint::save(&path, &net, &adam)?;
            if steps == 31 {
                assert_eq!((found[0], net[0].element_type()?), (1.0 - 2f64.powi(-8), dtype));
                net[0].tensor_mut()?.assign(4)?;
                assert_eq!(step(&mut net, &mut adam)?, [4.0]);
            }
        }
    }
    Ok(())
}

#[test]
fn a_16_bit_table_with_unread_rows_stays_finite() -> Result<()> {
    let table = || Var::parameter(Tensor::ones(&[2, 1], DType::F16).unwrap());
    let (mut dense, mut sparse) = (nn::Embedding::from_weight(table()), nn::SparseEmbedding::from_weight(table()));
    for layer in [&mut dense as &mut dyn Layer, &mut sparse] {
        let mut adam = Optimizer::new(Adam::new(0.25));
        for _ in 0..2 {
            let gradients = layer.forward(&Tensor::vector([1]).into())?.mul(1e-4)?.backward()?;
            adam.step(layer, &gradients)?;
        }
        assert_close(&values(&layer.state_dict()?["weight"]), &[1.0, 0.5], 1e-3);
    }
    Ok(())
}

#[test]
fn losses_of_16_bit_floats_are_f32() -> Result<()> {
    let full = |shape: &[usize], value: f64| Tensor::full(shape, value, DType::F16).map(Var::from);
    assert_eq!(loss::mse(&full(&[2], 1000.0)?, full(&[2], 0.0)?)?.item::<f32>()?, 1e6);
    let entropy = loss::cross_entropy(&full(&[70_000, 2], 0.0)?, Tensor::zeros(&[70_000], DType::I64)?)?;
    assert_close(&[entropy.item::<f32>()?.into()], &[2f64.ln()], 1e-5);
    Ok(())
}

#[test]
fn a_partial_load_sets_what_fits_and_names_the_rest() -> Result<()> {
    let filled = |len: usize, value: f64| Tensor::full(&[len], value, DType::F32).unwrap();
    let own = ["body", "head", "new"].map(|name| (name.to_owned(), Var::parameter(filled(2, 0.0))));
    let mut net = std::collections::BTreeMap::from(own);
    net.insert("tied".into(), net["body"].clone());
    let state = [("body", 2), ("head", 3), ("old", 2)].map(|(name, len)| (name.to_owned(), filled(len, 1.0)));
    let unmatched = net.load_partial(&state.into())?;
    assert_eq!(
        [unmatched.missing, unmatched.unexpected, unmatched.mismatched],
        [&["new", "tied"][..], &["old"], &["head"]]
    );
    let firsts = Vec::from_iter(net.state_dict()?.values().map(|value| crate::values(value)[0]));
    assert_eq!(firsts, [1.0, 0.0, 0.0, 1.0]);
    Ok(())
}
