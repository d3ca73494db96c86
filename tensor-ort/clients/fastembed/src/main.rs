//! Prints the fastembed crate's vector for a sentence, on tensor: FOLDER SENTENCE.

use std::path::Path;

use fastembed::{Pooling, TextEmbedding, TokenizerFiles, UserDefinedEmbeddingModel};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    ort::set_api(tensor_ort::api());

    let arguments = Vec::from_iter(std::env::args());
    let read = |name| std::fs::read(Path::new(&arguments[1]).join(name));
    let tokenizer = TokenizerFiles {
        tokenizer_file: read("tokenizer.json")?,
        config_file: read("config.json")?,
        special_tokens_map_file: read("special_tokens_map.json")?,
        tokenizer_config_file: read("tokenizer_config.json")?,
    };
    let model = UserDefinedEmbeddingModel::new(read("onnx/model.onnx")?, tokenizer).with_pooling(Pooling::Mean);
    let vectors = TextEmbedding::try_new_from_user_defined(model, Default::default())?.embed([&arguments[2]], None)?;
    println!("{:?}", vectors[0]);
    Ok(())
}
