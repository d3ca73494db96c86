//! What a folder's JSON files say of its model, whichever tool wrote them.

use serde_json::Value;

use crate::{Folder, Result, Settings};

pub(crate) struct Config {
    model: Value,
    generation: Value,
    genai: Value,
}

/// A number, or each of a list, as token ids.
fn ids(value: &Value) -> Vec<u32> {
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    all.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}

impl Config {
    pub fn read(folder: &Folder) -> Result<Self> {
        let (genai, model) = (folder.json("genai_config.json")?, folder.json("config.json")?);
        Ok(Self { genai, model, generation: folder.json("generation_config.json")? })
    }

    /// The objects that may have a key, those that count most first.
    fn places(&self) -> [&Value; 6] {
        let genai = &self.genai["model"];
        [&self.genai["search"], &genai["decoder"], genai, &self.generation, &self.model["text_config"], &self.model]
    }

    /// The value of the first of `keys` that is set anywhere, or null.
    pub fn get(&self, keys: &[&str]) -> &Value {
        let values = keys.iter().flat_map(|&key| self.places().map(|place| &place[key]));
        values.into_iter().find(|value| !value.is_null()).unwrap_or(&Value::Null)
    }

    pub fn size(&self, keys: &[&str]) -> Option<usize> {
        self.get(keys).as_u64()?.try_into().ok()
    }

    pub fn tokens(&self, key: &str) -> Vec<u32> {
        ids(self.get(&[key]))
    }

    /// Those that any of the files names.
    pub fn end_tokens(&self) -> Vec<u32> {
        self.places().iter().flat_map(|place| ids(&place["eos_token_id"])).collect()
    }

    /// The most tokens that the decoder can hold.
    pub fn context(&self) -> usize {
        let keys = ["context_length", "max_target_positions", "max_position_embeddings", "n_positions", "max_seq_len"];
        self.size(&keys).unwrap_or(usize::MAX)
    }

    pub fn head_size(&self) -> Option<usize> {
        let shared_out = || self.size(&["hidden_size", "n_embd", "d_model"])?.checked_div(self.heads()?);
        self.size(&["head_size", "head_dim", "d_kv"]).or_else(shared_out)
    }

    fn heads(&self) -> Option<usize> {
        self.size(&["num_attention_heads", "decoder_attention_heads", "n_head", "num_heads"])
    }

    pub fn key_heads(&self) -> Option<usize> {
        self.size(&["num_key_value_heads"]).or_else(|| self.heads())
    }

    pub fn has_encoder(&self) -> bool {
        self.model["is_encoder_decoder"] == true || self.file("encoder").is_some()
    }

    /// The file that onnxruntime-genai's configuration names for a part of the model.
    pub fn file(&self, part: &str) -> Option<&str> {
        self.genai["model"][part]["filename"].as_str()
    }

    /// The usual name of one of the decoder's inputs or outputs, which that configuration may call otherwise.
    pub fn usual_name<'a>(&'a self, name: &'a str) -> &'a str {
        let names =
            ["inputs", "outputs"].into_iter().filter_map(|side| self.genai["model"]["decoder"][side].as_object());
        names.flatten().find(|(_, own)| *own == name).map_or(name, |(usual, _)| usual)
    }

    /// The folder's own defaults, and else those of transformers.
    pub fn settings(&self) -> Settings {
        let number = |key: &str, default: f32| self.get(&[key]).as_f64().map_or(default, |number| number as f32);
        // For an encoder's decoder, the whole length is the new tokens and the one that starts them.
        let new_tokens = |new: &str, whole: &str| {
            self.size(&[new]).or_else(|| Some(self.size(&[whole]).filter(|_| self.has_encoder())?.saturating_sub(1)))
        };
        Settings {
            max_tokens: new_tokens("max_new_tokens", "max_length").filter(|&most| most > 0),
            min_tokens: new_tokens("min_new_tokens", "min_length").unwrap_or(0),
            temperature: if *self.get(&["do_sample"]) == true { number("temperature", 1.0) } else { 0.0 },
            top_k: self.size(&["top_k"]).unwrap_or(50),
            top_p: number("top_p", 1.0),
            min_p: number("min_p", 0.0),
            repetition_penalty: number("repetition_penalty", 1.0),
            no_repeat_ngram: self.size(&["no_repeat_ngram_size"]).unwrap_or(0),
            beams: self.size(&["num_beams"]).unwrap_or(1),
            length_penalty: number("length_penalty", 1.0),
            early_stopping: *self.get(&["early_stopping"]) == true,
            ..Settings::default()
        }
    }
}
