//! The cache on disk.

use std::fs;
use std::time::Duration;

use tensor_core::Result;
use tensor_core::prelude::*;

use super::{open, options};
use crate::{Stats, clear_cache};

/// Opens a GPU that tunes, multiplies on it, and says what that took.
fn multiply(folder: &tempfile::TempDir) -> Result<Stats> {
    let gpu = open(options().cache(Some(folder.path().into())).tune(true));
    let ones = |shape| Tensor::from_vec(vec![1f32; 1 << 21], &[1 << 21])?.narrow(0, 0, shape)?.to(gpu.device());
    let product = ones(2048)?.reshape([1, 2048])?.matmul(&ones(1 << 21)?.reshape([2048, 1024])?)?;
    assert_eq!(product.to_vec::<f32>()?, [2048.0; 1024]);
    Ok(gpu.stats())
}

#[test]
fn shaders_and_tuned_choices_outlive_the_device_and_damage_is_ignored() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let first = multiply(&folder)?;
    assert!(first.shaders >= 3 && first.shaders_from_disk == 0, "{first:?}");
    let second = multiply(&folder)?;
    assert_eq!((second.shaders, second.dispatches), (1, 1));
    let has_cache = open(options()).wgpu_device().features().contains(wgpu::Features::PIPELINE_CACHE);
    assert_eq!(second.shaders_from_disk, u64::from(has_cache));

    let entries: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    for (index, path) in entries.iter().enumerate() {
        let mut bytes = fs::read(path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, if index % 2 == 0 { &bytes } else { &bytes[..5] }).unwrap();
    }
    let third = multiply(&folder)?;
    assert_eq!((third.shaders, third.shaders_from_disk), (first.shaders, 0));

    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    assert_eq!(clear_cache(folder.path(), Duration::from_secs(3600))?.0, 0);
    assert_eq!(clear_cache(folder.path(), Duration::ZERO)?.0, entries.len());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}
