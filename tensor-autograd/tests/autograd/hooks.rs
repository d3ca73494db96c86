//! Reading and replacing gradients, during a backward pass and after it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, Function, Gradient};
use tensor_core::{Error, Result};

use crate::{assert_fails, values};

type Log = Arc<Mutex<Vec<String>>>;

/// Changes nothing, and notes when the backward pass comes by.
struct Mark(Log);

impl Function for Mark {
    fn forward(&self, inputs: &[Var]) -> Result<Var> {
        Ok(inputs[0].clone())
    }

    fn backward(&self, _: &[Var], _: &Var, grad: &Var) -> Result<Vec<Option<Var>>> {
        self.0.lock().unwrap().push("mark".into());
        Ok(vec![Some(grad.clone())])
    }
}

fn module(parameters: &[(&str, &[f64])]) -> BTreeMap<String, Var> {
    parameters.iter().map(|&(name, values)| (name.into(), Var::parameter(Tensor::vector(values)))).collect()
}

#[test]
fn a_hook_gets_each_gradient_once_as_soon_as_it_is_complete() -> Result<()> {
    let mut net = module(&[("both", &[2.0]), ("early", &[3.0]), ("late", &[5.0]), ("unused", &[7.0])]);
    net.insert("tied".into(), net["late"].clone());
    let log = Log::default();
    let inner = Var::call(Mark(log.clone()), &[&net["both"].mul(&net["early"])?])?;
    let loss = inner.mul(&net["late"])?.mul(&net["both"])?.mul(&net["tied"])?.sum(.., false)?;
    let gradients = loss.backward_with_hook(Backward::default(), &net, |name, gradient| {
        log.lock().unwrap().push(format!("{name} {}", gradient.values.item::<f64>()?));
        gradient.values.add_assign(0.5)
    })?;
    // The loss is both^2 * early * late^2.
    assert_eq!(*log.lock().unwrap(), ["late 120", "mark", "early 100", "both 300"]);
    assert_eq!(values(gradients.get(&net["tied"]).unwrap()), [120.5]);
    Ok(())
}

#[test]
fn a_hook_sees_a_sparse_gradient_and_a_loss_that_is_a_parameter() -> Result<()> {
    let (net, mut seen) = (module(&[("alone", &[1.0]), ("table", &[1.0, 2.0, 3.0])]), Vec::new());
    let look_up = |rows: &[i64]| net["table"].sparse_lookup(&Tensor::vector(rows).into())?.square()?.sum(.., false);
    for loss in [look_up(&[2])?.add(look_up(&[0, 2]))?, net["alone"].clone()] {
        loss.backward_with_hook(Backward::default(), &net, |_, gradient| {
            seen.push((gradient.rows.clone(), values(&gradient.values)));
            Ok(())
        })?;
    }
    assert_eq!(seen, [(Some(vec![0, 2]), vec![2.0, 12.0]), (None, vec![1.0])]);
    let failing =
        look_up(&[1])?.backward_with_hook(Backward::default(), &net, |_, _| Err(Error::Device("lost".into())));
    assert_fails(failing, "lost");
    Ok(())
}

#[test]
fn gradients_are_replaced_only_by_ones_that_fit() -> Result<()> {
    let net = module(&[("a", &[1.0, 2.0]), ("b", &[3.0, 4.0]), ("unused", &[5.0, 6.0])]);
    // A sum hands one tensor to both its operands, and a change to one gradient must not reach the other.
    let mut gradients = net["a"].add(&net["b"])?.square()?.sum(.., false)?.backward()?;
    gradients.visit(&net, |name, gradient| if name == "a" { gradient.values.div_assign(4.0) } else { Ok(()) })?;
    assert_eq!(values(gradients.get(&net["a"]).unwrap()), [2.0, 3.0]);
    assert_eq!(values(gradients.get(&net["b"]).unwrap()), [8.0, 12.0]);

    let gradient =
        |rows: Option<&[i64]>, values: &[f64]| Gradient { rows: rows.map(Vec::from), values: Tensor::vector(values) };
    gradients.set(&net["unused"], gradient(Some(&[1]), &[9.0]))?;
    assert_eq!(gradients.rows(&net["unused"]).unwrap().0, [1]);
    gradients.set(&net["unused"], gradient(None, &[9.0, 8.0]))?;
    assert_eq!(values(gradients.get(&net["unused"]).unwrap()), [9.0, 8.0]);

    assert_fails(gradients.set(&net["a"], gradient(None, &[1.0])), "expected a gradient f64[2]");
    assert_fails(gradients.set(&net["a"], gradient(Some(&[1, 0]), &[1.0, 1.0])), "must ascend");
    assert_fails(gradients.set(&net["a"], gradient(Some(&[2]), &[1.0])), "within 0..2");
    assert_fails(gradients.set(&net["a"].square()?, gradient(None, &[1.0, 1.0])), "only a parameter");
    let narrowed =
        gradients.visit(&net, |_, gradient| gradient.values.cast(DType::F32).map(|narrow| gradient.values = narrow));
    assert_fails(narrowed, "parameter \"a\"");
    Ok(())
}
