//! Columns of text.

use crate::Folder;

const TOKENIZER: &str = r#"{
    "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"},
    "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "a": 1, "b": 2}}
}"#;

/// Each token has a vector. That of `?`, which also pads, would spoil any result.
fn encoder(output: &str, last_node: &str) -> Folder {
    let folder = Folder::with_model(&format!(
        "(int64[n, m] input_ids, int64[n, m] attention_mask) => ({output}) {{
            table = Constant <value = float[3, 2] {{99, 99, 3, 0, 0, 4}}> ()
            vectors = Gather (table, input_ids)
            {last_node}
        }}"
    ));
    folder.write("tokenizer.json", TOKENIZER);
    folder
}

#[test]
fn texts_are_pooled_as_the_folder_says_without_their_padding_and_in_order() {
    let folder = encoder("hidden", "hidden = Identity (vectors)");
    let results = |options: &str| folder.score("id,Text\n1,a a a a b\n2,b\n3,a b a b\n", options).succeeds().stdout;
    assert_eq!(results("--keep id").lines().collect::<Vec<_>>()[2..], ["2,0.0,1.0", "3,0.6,0.8"]);
    folder.write("modules.json", r#"[{"type": "sentence_transformers.models.Pooling"}]"#);
    folder.write("1_Pooling/config.json", r#"{"pooling_mode_lasttoken": true, "pooling_mode_mean_tokens": false}"#);
    assert_eq!(results(""), "embedding_0,embedding_1\n0.0,4.0\n0.0,4.0\n0.0,4.0\n");
    folder.write("sentence_bert_config.json", r#"{"max_seq_length": 3}"#);
    assert_eq!(results(""), "embedding_0,embedding_1\n3.0,0.0\n0.0,4.0\n3.0,0.0\n");
    assert_eq!(results("--max-tokens 2"), "embedding_0,embedding_1\n3.0,0.0\n0.0,4.0\n0.0,4.0\n");

    folder.score("review\na\n", "").fails(1, "name the column of texts with --text");
    folder.write("modules.json", r#"[{"type": "sentence_transformers.models.Dense"}]"#);
    folder.score("review\na\n", "--text review").fails(1, "lacks the Dense of modules.json");
}

#[test]
fn a_classifier_of_texts_gives_its_likeliest_label() {
    let folder = encoder("logits", "first = Constant <value_int = 0> ()  logits = Gather <axis = 1> (vectors, first)");
    folder.write("config.json", r#"{"id2label": {"0": "bad", "1": "good"}}"#);
    let results = folder.score("text\nb a\na\n", "").succeeds().stdout;
    assert!(
        results.starts_with("label_1,probability_1\ngood,0.98201") && results.contains("\nbad,0.95257"),
        "{results}"
    );
}
