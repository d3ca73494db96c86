//! The IDX files that MNIST and Fashion-MNIST come in.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use tensor_core::prelude::*;

/// Two zero bytes, the type, the rank, a big-endian `u32` for each size, and then the elements.
pub fn read(mut source: impl Read) -> Result<Tensor> {
    let mut word = || {
        let mut bytes = [0; 4];
        source.read_exact(&mut bytes).context("the file ends within its header").map(|()| bytes)
    };
    let [0, 0, 0x08, rank] = word()? else { bail!("it is not an IDX file of unsigned bytes") };
    let shape = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<Vec<_>>>()?;
    let (count, mut bytes) = (shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64)), Vec::new());
    tensor_core::limits::check_tensor(&tensor_core::TensorType::new(DType::U8, &shape))?;
    source.take(count.saturating_add(1)).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 == count, "its header promises the shape {shape:?}, but it has another number of bytes");
    Ok(Tensor::from_vec(bytes, &shape)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: &[u8] = &[0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 3, 7, 8, 9];

    #[test]
    fn damaged_files_are_named() {
        let cases = [
            (&SMALL[..14], "another number of bytes"),
            (&SMALL[..6], "within its header"),
            (b"<html>", "not an IDX file"),
            (&[0, 0, 8, 2, 255, 255, 255, 255, 255, 255, 255, 255], "over the limit"),
        ];
        for (bytes, text) in cases {
            assert!(read(bytes).unwrap_err().to_string().contains(text));
        }
    }
}
