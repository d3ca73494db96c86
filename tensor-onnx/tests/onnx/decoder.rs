//! A GPT-2 block that decodes with a key/value cache, against the same sums in plain loops.

use tensor_core::Value;
use tensor_core::prelude::*;

use crate::build::*;
use crate::dynamic::probed;

const VOCABULARY: usize = 11;
const POSITIONS: usize = 40;
const WIDTH: usize = 8;
const HEAD: usize = 4;

/// A fixed matrix with no pattern to hide a mistake.
fn weights(name: &str) -> Vec<Vec<f32>> {
    let (rows, columns, seed) = match name {
        "tokens" => (VOCABULARY, WIDTH, 1.0),
        "places" => (POSITIONS, WIDTH, 2.0),
        "qkv" => (WIDTH, 3 * WIDTH, 3.0),
        "up" => (WIDTH, 2 * WIDTH, 4.0),
        _ => (2 * WIDTH, WIDTH, 5.0),
    };
    let weight = |row: usize, column: usize| ((row * row * 7 + column * 13 + row * column) as f32 + seed).sin() / 2.0;
    (0..rows).map(|row| (0..columns).map(|column| weight(row, column)).collect()).collect()
}

fn block() -> Graph {
    let mut graph = Graph::new("", "logits keys values").input("ids", DType::I64, "batch new");
    for name in ["tokens", "places", "qkv", "up", "down"] {
        let rows = weights(name);
        graph = graph.constant(name, floats(&[rows.len(), rows[0].len()], &rows.concat()));
    }
    graph = graph
        .constant("zero", Tensor::scalar(0i64))
        .constant("one", Tensor::scalar(1i64))
        .constant("two", Tensor::scalar(2i64));
    graph = graph.constant("second", ints(&[1])).constant("gain", floats(&[WIDTH], &[1.0; WIDTH]));
    graph = graph.constant("split", ints(&[0, 0, -1, HEAD as i64])).constant("merged", ints(&[0, 0, WIDTH as i64]));
    graph = graph
        .constant("root", Tensor::scalar((HEAD as f32).sqrt()))
        .constant("hidden", Tensor::scalar(f32::NEG_INFINITY));
    graph = (graph.input("past_keys", DType::F32, "batch 2 past 4").input("past_values", DType::F32, "batch 2 past 4"))
        .op("Shape", "past_keys", "past_shape")
        .op("Gather", "past_shape two", "past")
        .op("Shape", "ids", "shape")
        .op("Gather", "shape one", "new")
        .op("Add", "past new", "total")
        .op("Range", "past total one", "positions")
        .op("Gather", "tokens ids", "words")
        .op("Gather", "places positions", "offsets")
        .op("Add", "words offsets", "x")
        .op("LayerNormalization", "x gain", "normed")
        .op("MatMul", "normed qkv", "projected")
        .node(node("Split", "projected", "q k v").attr("axis", 2).attr("num_outputs", 3));
    for name in ["q", "k", "v"] {
        graph = graph.op("Reshape", &format!("{name} split"), &format!("{name}_split"));
        graph = graph
            .node(node("Transpose", &format!("{name}_split"), &format!("{name}_heads")).attr("perm", [0, 2, 1, 3]));
    }
    graph
        .node(node("Concat", "past_keys k_heads", "keys").attr("axis", 2))
        .node(node("Concat", "past_values v_heads", "values").attr("axis", 2))
        .node(node("Transpose", "keys", "turned").attr("perm", [0, 1, 3, 2]))
        .op("MatMul", "q_heads turned", "products")
        .op("Div", "products root", "scores")
        .op("Range", "zero total one", "columns")
        .op("Unsqueeze", "positions second", "rows")
        .op("LessOrEqual", "columns rows", "is_seen")
        .op("Where", "is_seen scores hidden", "masked")
        .op("Softmax", "masked", "shares")
        .op("MatMul", "shares values", "mixed")
        .node(node("Transpose", "mixed", "by_position").attr("perm", [0, 2, 1, 3]))
        .op("Reshape", "by_position merged", "attended")
        .op("Add", "x attended", "residual")
        .op("MatMul", "residual up", "wide")
        .node(node("Gelu", "wide", "active").attr("approximate", "tanh"))
        .op("MatMul", "active down", "narrow")
        .op("Add", "residual narrow", "last")
        .op("test.Probe", "last", "probed")
        .op("Transpose", "tokens", "readout")
        .op("MatMul", "probed readout", "logits")
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plus(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn times(x: &[f32], matrix: &[Vec<f32>]) -> Vec<f32> {
    (0..matrix[0].len()).map(|column| x.iter().zip(matrix).map(|(x, row)| x * row[column]).sum()).collect()
}

/// The logits after the last of `ids`, with no cache.
fn expected_logits(ids: &[i64]) -> Vec<f32> {
    let (tokens, qkv) = (weights("tokens"), weights("qkv"));
    let xs: Vec<Vec<f32>> =
        ids.iter().zip(weights("places")).map(|(&id, place)| plus(&tokens[id as usize], &place)).collect();
    let project = |x: &Vec<f32>| {
        let centred = plus(x, &[-x.iter().sum::<f32>() / WIDTH as f32; WIDTH]);
        let deviation = (dot(&centred, &centred) / WIDTH as f32 + 1e-5).sqrt();
        times(&centred.iter().map(|x| x / deviation).collect::<Vec<_>>(), &qkv)
    };
    let projected: Vec<Vec<f32>> = xs.iter().map(project).collect();
    let mut attended = Vec::new();
    for head in (0..WIDTH).step_by(HEAD) {
        let part = |position: usize, which: usize| projected[position][which * WIDTH + head..][..HEAD].to_vec();
        let share = |position| (dot(&part(ids.len() - 1, 0), &part(position, 1)) / (HEAD as f32).sqrt()).exp();
        let total: f32 = (0..ids.len()).map(share).sum();
        let shares: Vec<f32> = (0..ids.len()).map(|position| share(position) / total).collect();
        attended.extend(times(&shares, &(0..ids.len()).map(|position| part(position, 2)).collect::<Vec<_>>()));
    }
    let residual = plus(&xs[ids.len() - 1], &attended);
    let gelu = |x: f32| 0.5 * x * (1.0 + (std::f32::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    let active: Vec<f32> = times(&residual, &weights("up")).into_iter().map(gelu).collect();
    let last = plus(&residual, &times(&active, &weights("down")));
    tokens.iter().map(|token| dot(token, &last)).collect()
}

#[test]
fn a_cache_grows_in_place_from_empty_with_one_plan() -> tensor_onnx::Result<()> {
    let (model, lowerings) = probed(block(), 20);
    let ids: Vec<i64> = (0..POSITIONS as i64).map(|position| position * position % VOCABULARY as i64).collect();
    let mut cache = [(); 2].map(|()| Value::from(counting(&[1, 2, 0, HEAD])));
    let (mut start, mut addresses) = (0, Vec::new());
    for end in 3..=POSITIONS {
        let [keys, values] = cache;
        let new = tensor(&[1, end - start], &ids[start..end]).into();
        let mut outputs = model.run([("ids", new), ("past_keys", keys), ("past_values", values)])?;
        let logits = outputs.tensor("logits")?.select(1, -1)?.squeeze(0)?;
        assert_close(&logits, &Tensor::vector(expected_logits(&ids[..end])));
        assert_eq!(outputs.tensor("keys")?.shape(), [1, 2, end, HEAD]);
        addresses.push(outputs.tensor("keys")?.raw::<f32>()?.as_ptr());
        (cache, start) = ([outputs.take("keys")?, outputs.take("values")?], end);
    }
    assert_eq!(lowerings(), 1);
    addresses.dedup();
    assert!(addresses.len() <= 6, "the cache moved {} times", addresses.len());
    Ok(())
}
