//! Mutations of a model's messages. Most changes to its bytes alone would not get past the decoder.

use fastrand::Rng;
use tensor_core::prelude::*;
use tensor_onnx::proto::attribute_proto::AttributeType;
use tensor_onnx::proto::tensor_shape_proto::Dimension;
use tensor_onnx::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use tensor_onnx::proto::type_proto::Value as TypeKind;
use tensor_onnx::proto::*;

const EDGES: [i64; 12] = [
    i64::MIN,
    i64::MIN + 1,
    i64::MAX,
    i64::MAX - 1,
    1 << 62,
    1 << 40,
    1 << 32,
    (1 << 31) - 1,
    -(1 << 31),
    65536,
    1000,
    64,
];
const FLOATS: [f32; 10] = [0.0, -1.0, 0.5, 2.0, 1e-30, 1e9, 1e30, -1e30, f32::INFINITY, f32::NAN];

fn pick<'a, T>(random: &mut Rng, items: &'a mut [T]) -> Option<&'a mut T> {
    let index = random.usize(..items.len().max(1));
    items.get_mut(index)
}

fn integer(random: &mut Rng) -> i64 {
    match random.u8(..8) {
        0..2 => EDGES[random.usize(..EDGES.len())],
        2 => random.i64(-40..40),
        _ => random.i64(-2..6),
    }
}

fn float(random: &mut Rng) -> f32 {
    FLOATS[random.usize(..FLOATS.len())]
}

/// Changes, drops or adds an item.
fn list<T: Clone>(random: &mut Rng, items: &mut Vec<T>, new: T) {
    let at = random.usize(..items.len().max(1));
    match random.u8(..12) {
        _ if items.is_empty() => items.push(new),
        0 => drop(items.remove(at)),
        1 => items.insert(at, new),
        2 => items.clear(),
        3 => items.fill(new),
        _ => items[at] = new,
    }
}

/// Another shape, element type or element, with data to match.
fn tensor(random: &mut Rng, stored: &mut TensorProto) -> Option<()> {
    let old = stored.to_tensor().ok()?;
    let (mut shape, mut dtype) = (old.shape().to_vec(), old.dtype());
    let mut values = old.to_scalars().unwrap_or_default();
    match random.u8(..8) {
        0..3 => {
            let size = [0, 1, 1, 2, 3, 5, 17, 65][random.usize(..8)];
            list(random, &mut shape, size);
        }
        3 => {
            dtype = TensorProto { data_type: Some(random.i32(1..29)), dims: vec![0], ..Default::default() }
                .to_tensor()
                .ok()?
                .dtype()
        }
        _ => *pick(random, &mut values)? = if dtype.is_float() { float(random).into() } else { integer(random).into() },
    }
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)).filter(|&count| count <= 4096)?;
    let new = match dtype {
        DType::String => Tensor::from_strings(vec!["a b".into(); count], &shape),
        _ => Tensor::from_scalars(
            values.iter().copied().cycle().chain(std::iter::repeat(1.into())).take(count),
            dtype,
            &shape,
        ),
    };
    *stored = TensorProto::from_tensor(stored.name(), &new.ok()?).ok()?;
    Some(())
}

fn attribute(random: &mut Rng, attribute: &mut AttributeProto) -> Option<()> {
    let (whole, real) = (integer(random), float(random));
    match attribute.r#type() {
        AttributeType::Int => attribute.i = Some(whole),
        AttributeType::Float => attribute.f = Some(real),
        AttributeType::Ints => list(random, &mut attribute.ints, whole),
        AttributeType::Floats => list(random, &mut attribute.floats, real),
        AttributeType::Strings => list(random, &mut attribute.strings, "a".into()),
        AttributeType::Tensor => tensor(random, attribute.t.as_mut()?)?,
        AttributeType::Graph => graph(random, attribute.g.as_mut()?)?,
        _ => return None,
    }
    Some(())
}

fn node(random: &mut Rng, nodes: &mut [NodeProto], mut names: Vec<String>) -> Option<()> {
    names.extend(nodes.iter().flat_map(|node| node.output.clone()).chain([String::new()]));
    let (name, node) = (pick(random, &mut names)?.clone(), pick(random, nodes)?);
    match random.u8(..10) {
        0..2 => list(random, &mut node.input, name),
        2 => list(random, &mut node.output, name + "'"),
        3 => {
            let operator = random.choice(tensor_onnx::operators())?;
            (node.op_type, node.domain) = (Some(operator.name().into()), Some(operator.domain().into()));
        }
        4 => drop(node.attribute.pop()?),
        _ => {
            let chosen = pick(random, &mut node.attribute)?;
            attribute(random, chosen)?;
        }
    }
    Some(())
}

fn graph(random: &mut Rng, graph: &mut GraphProto) -> Option<()> {
    match random.u8(..12) {
        0..5 => {
            let chosen = pick(random, &mut graph.initializer)?;
            tensor(random, chosen)
        }
        5 => {
            let values = [&mut graph.input, &mut graph.output].into_iter().nth(random.usize(..2))?;
            let Some(TypeKind::TensorType(ty)) = &mut pick(random, values)?.r#type.as_mut()?.value else { return None };
            let value = random.bool().then(|| DimensionValue::DimValue(integer(random)));
            list(random, &mut ty.shape.get_or_insert_default().dim, Dimension { value, denotation: None });
            Some(())
        }
        6 => {
            let name = pick(random, &mut graph.node)?.output.last().cloned();
            graph.output.push(ValueInfoProto { name, ..Default::default() });
            Some(())
        }
        _ => {
            let stored = graph.initializer.iter().map(|tensor| tensor.name());
            let names = stored.chain(graph.input.iter().map(|input| input.name())).map(String::from).collect();
            node(random, &mut graph.node, names)
        }
    }
}

fn model(random: &mut Rng, model: &mut ModelProto) -> Option<()> {
    match random.u8(..12) {
        0..2 => model.model_version = Some(random.i64(..) & 0xffff),
        2 => pick(random, &mut model.opset_import)?.version = Some(random.i64(1..30)),
        3 => {
            let function = pick(random, &mut model.functions)?;
            node(random, &mut function.node, function.input.clone())?;
        }
        _ => graph(random, model.graph.as_mut()?)?,
    }
    Some(())
}

fn write(model: &ModelProto, mut out: &mut [u8]) -> Option<usize> {
    model.encode(&mut out).ok().map(|()| model.encoded_len())
}

/// Mutates the first `size` bytes of `data`, and gives the new size.
pub fn one(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let random = &mut Rng::with_seed(seed.into());
    let mut by_messages = || {
        let mut decoded = ModelProto::decode(&data[..size]).ok().filter(|_| random.u8(..5) > 0)?;
        (0..8).find_map(|_| model(random, &mut decoded))?;
        write(&decoded, &mut data[..most])
    };
    by_messages().unwrap_or_else(|| libfuzzer_sys::fuzzer_mutate(data, size, most))
}

/// Gives the first model an attribute of the second, or feeds its output to the second.
pub fn two(first: &[u8], second: &[u8], out: &mut [u8], seed: u32) -> usize {
    let random = &mut Rng::with_seed(seed.into());
    let mut cross = || {
        let (mut model, other) = (ModelProto::decode(first).ok()?, ModelProto::decode(second).ok()?);
        let (graph, mut added) = (model.graph.as_mut()?, other.graph?);
        if random.bool() {
            let donor = pick(random, &mut added.node)?;
            let attribute = pick(random, &mut donor.attribute)?.clone();
            pick(random, &mut graph.node)?.attribute.insert(0, attribute);
            return write(&model, out);
        }
        let prefix = random.alphabetic();
        let values = added.node.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
        let declared = added.input.iter_mut().chain(&mut added.output).filter_map(|value| value.name.as_mut());
        let stored = added.initializer.iter_mut().filter_map(|tensor| tensor.name.as_mut());
        values.chain(declared).chain(stored).filter(|name| !name.is_empty()).for_each(|name| name.insert(0, prefix));
        *added.node.first_mut()?.input.first_mut()? = graph.output.first()?.name().into();
        graph.node.append(&mut added.node);
        graph.input.append(&mut added.input);
        graph.initializer.append(&mut added.initializer);
        graph.output = added.output;
        write(&model, out)
    };
    cross().unwrap_or(0)
}
