//! What a model that has one of ONNX Runtime's other operators is, and how to get one that runs.

const REASONS: &[(&[&str], &str)] = &[
    (
        &["BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"],
        "this file wraps a model in one of ONNX Runtime's generation loops. Use the encoder and the decoder that it was \
         made from, which optimum exports as files of their own",
    ),
    (
        &["EPContext", "Snpe"],
        "this file holds a model that was compiled for one accelerator. Use the ONNX file that it was compiled from",
    ),
    (
        &["PagedAttention", "SparsePagedAttention", "VarlenCausalConvWithState"],
        "this file was built for onnxruntime-genai's batching engine on CUDA. Build it again without paged attention",
    ),
    (
        &["PackedAttention", "PackedMultiHeadAttention", "RemovePadding", "RestorePadding"],
        "this file was converted to ONNX Runtime's packing mode for CUDA. Use the file from before that conversion",
    ),
    (
        &["QOrderedAttention", "QOrderedGelu", "QOrderedLayerNormalization", "QOrderedMatMul", "QuantizeWithOrder"],
        "this file's weights were laid out for CUDA. Use the file from before that optimisation",
    ),
];

pub(crate) fn why_left_out(domain: &str, name: &str) -> Option<&'static str> {
    match domain {
        "com.microsoft.nchwc" => Some(
            "ONNX Runtime saved this file laid out for one processor. Use the original, or save it at the optimisation \
             level ORT_ENABLE_EXTENDED",
        ),
        super::MICROSOFT => REASONS.iter().find(|(names, _)| names.contains(&name)).map(|(_, reason)| *reason),
        _ => None,
    }
}
