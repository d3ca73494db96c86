//! Keys, and the functions whose sizes depend on data. The Python package's tests compare values with NumPy's at random.

use tensor_core::Result;
use tensor_core::prelude::*;

use crate::{assert_close, assert_fails, compile, input, run};

fn counting() -> Result<Tensor> {
    Tensor::arange(0, 12, 1)?.reshape([3, 4])
}

#[test]
fn keys_are_written_as_in_numpy() -> Result<()> {
    let (x, rows, last) = (counting()?, Tensor::vector([2u8, 0]), 3usize);
    for (part, shape, expected) in [
        (x.at(idx![1..-1, 1..])?, &[1, 3][..], &[5, 6, 7][..]),
        (x.at(idx![..., last])?, &[3], &[3, 7, 11]),
        (x.at(idx![None, -1, 3..0;-2])?, &[1, 2], &[11, 9]),
        (x.at(idx![&rows, ..2])?, &[2, 2], &[8, 9, 0, 1]),
        (x.at(idx![&rows, &rows])?, &[2], &[10, 0]),
    ] {
        assert_eq!((part.shape(), &part.to_vec::<i32>()?[..]), (shape, expected));
    }
    assert_fails(x.at(idx![0, 0, 0]), "too many");
    assert_fails(x.at(idx![&Tensor::vector([3])]), "3");
    assert_fails(x.at(idx![0])?.assign(1), "would not change");
    Ok(())
}

#[test]
fn a_write_through_a_key_is_in_place_and_changes_no_other_tensor() -> Result<()> {
    let mut x = counting()?.add(0)?;
    let memory = x.as_slice::<i32>()?.as_ptr();
    x.assign_at(idx![1..3, ..;2], 7)?;
    x.at_mut(idx![0])?.mul_assign(2)?;
    x.assign_at(idx![&x.gt(8)?], -1)?;
    x.assign_at(idx![&Tensor::vector([0, -2]), 1], Tensor::vector([20, 21]))?;
    assert_eq!(x.to_vec::<i32>()?, [0, 20, 4, 6, 7, 21, 7, 7, 7, -1, 7, -1]);
    assert_eq!(x.as_slice::<i32>()?.as_ptr(), memory);

    let twin = x.clone();
    assert_fails(x.assign_at(idx![&Tensor::vector([0, 5])], 0), "5");
    assert_fails(x.assign_at(idx![0], 0.5), "0.5");
    assert_eq!(x.to_vec::<i32>()?, twin.to_vec::<i32>()?);
    x.assign_at(idx![&Tensor::vector([0])], 9)?;
    assert_eq!((x.get::<i32>(&[0, 0])?, twin.get::<i32>(&[0, 0])?), (9, 0));
    Ok(())
}

#[test]
fn one_plan_serves_any_sizes_that_the_data_give() -> Result<()> {
    let x = input(DType::F32, &["n"]);
    let positive = x.at(idx![&x.gt(0)?])?;
    let outputs = [
        positive.cumprod(0)?,
        positive.median(0, false)?,
        x.with_at(idx![&x.gt(0)?], positive.flip(0))?,
        x.unique()?.values,
        positive.cast(DType::I32)?.bincount(Some(&positive), 0)?,
    ];
    let plan = compile(&Device::default(), &[&x], &outputs.each_ref());
    let check = |x: &[f32], expected: [&[f32]; 5]| {
        for (found, expected) in run(&plan, [Tensor::vector(x)]).unwrap().into_iter().zip(expected) {
            assert_close(found.flatten(0, -1), &[expected.len()], expected);
        }
    };
    check(&[2., -1., 3., 3.], [&[2., 6., 18.], &[3.], &[3., -1., 3., 2.], &[-1., 2., 3.], &[0., 0., 2., 6.]]);
    check(&[1., 2.], [&[1., 2.], &[1.5], &[2., 1.], &[1., 2.], &[0., 1., 2.]]);
    Ok(())
}

#[cfg(feature = "safetensors")]
#[test]
fn an_index_gives_the_tensors_that_it_lists_from_files_beside_it() -> Result<()> {
    use tensor_core::io::{Archive, Safetensors, load_safetensors, save_safetensors, save_sharded_safetensors};

    let folder = tempfile::tempdir().unwrap();
    let index = folder.path().join("model.safetensors.index.json");
    let tensors = [("a".into(), counting()?), ("b".into(), Tensor::vector([1u8, 2]))].into();
    let contents = Safetensors { tensors, metadata: [("format".into(), "pt".into())].into() };
    assert_fails(save_safetensors(&index, &contents), "size of a shard");
    save_sharded_safetensors(&index, &contents, 1)?;
    let loaded = load_safetensors(&index)?;
    assert_eq!((loaded.tensors["b"].to_vec::<u8>()?, &loaded.metadata), (vec![1, 2], &contents.metadata));

    let open = |shard: &str| {
        std::fs::write(&index, format!(r#"{{"weight_map": {{"a": "{shard}"}}}}"#)).unwrap();
        Archive::open_safetensors(&index)
    };
    assert_eq!(Vec::from_iter(open("model-00001-of-00002.safetensors")?.names()), ["a"]);
    assert_fails(open("model-00002-of-00002.safetensors"), "does not have it");
    assert_fails(open("missing.safetensors"), "missing.safetensors");
    assert_fails(open("../model.safetensors"), "not the name of a file beside it");
    Ok(())
}
