//! The model and the inputs of the case that a peer's program is given.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use prost::Message;

/// The fields of ONNX's message that a case's inputs use.
#[derive(Message)]
struct TensorProto {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes, tag = "9")]
    raw_data: Vec<u8>,
}

pub enum Elements {
    F32(Vec<f32>),
    I64(Vec<i64>),
}

pub struct Input {
    pub name: String,
    pub shape: Vec<usize>,
    pub elements: Elements,
}

/// The model and the first data set of the case whose folder is the program's argument.
pub fn case() -> Result<(PathBuf, Vec<Input>)> {
    let case = PathBuf::from(std::env::args_os().nth(1).context("name a case's folder")?);
    let paths = (0..).map(|number| case.join(format!("test_data_set_0/input_{number}.pb")));
    let read = |path| {
        let TensorProto { dims, data_type, name, raw_data } = Message::decode(std::fs::read(path)?.as_slice())?;
        let elements = match data_type {
            1 => Elements::F32(raw_data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()),
            7 => Elements::I64(raw_data.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect()),
            other => bail!("inputs of ONNX type {other} are not converted"),
        };
        Ok(Input { name, shape: dims.into_iter().map(|size| size as usize).collect(), elements })
    };
    Ok((case.join("model.onnx"), paths.take_while(|path| path.exists()).map(read).collect::<Result<_>>()?))
}
