//! The textual syntax: whatever parses must print, parse again and print the same.

#![no_main]

use tensor_onnx::proto::ModelProto;
use tensor_onnx::toolkit::{parse, print};

fn printed(model: &ModelProto) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    print(model, &mut text).ok().map(|()| text)
}

fn target(input: &[u8]) {
    let Ok(model) = parse(input) else { return };
    let text = printed(&model).expect("what was parsed can be printed");
    let shown = String::from_utf8_lossy(&text);
    let again = parse(&text).unwrap_or_else(|error| panic!("{error} in what was printed:\n{shown}"));
    let second = printed(&again).expect("what was parsed can be printed");
    assert!(second == text, "{shown}\nwas read back as\n{}", String::from_utf8_lossy(&second));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| tensor_fuzz::exercise(input, target));
