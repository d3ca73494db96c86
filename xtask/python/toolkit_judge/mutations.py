"""Small random changes to a model. Each raises IndexError or ValueError if the model has nothing for it to change."""

from collections.abc import Callable
from random import Random
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper

Mutation = Callable[[ModelProto, Random], None]
MUTATIONS: list[Mutation] = []
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
TYPES = [1, 2, 3, 6, 7, 8, 9, 10, 11, 16, 17, 22]


def mutation(function: Mutation) -> Mutation:
    MUTATIONS.append(function)
    return function


def graphs(graph: GraphProto) -> list[GraphProto]:
    inner = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return [graph, *(found for each in inner for found in graphs(each))]


def a_node(model: ModelProto, rng: Random) -> NodeProto:
    return rng.choice([node for graph in graphs(model.graph) for node in graph.node])


def an_attribute(model: ModelProto, rng: Random) -> onnx.AttributeProto:
    return rng.choice([attribute for graph in graphs(model.graph) for n in graph.node for attribute in n.attribute])


def a_tensor_type(values: Any, rng: Random) -> Any:
    return rng.choice([value.type.tensor_type for value in values if value.type.HasField("tensor_type")])


def a_tensor(model: ModelProto, rng: Random) -> onnx.TensorProto:
    held = [attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t")]
    return rng.choice([*model.graph.initializer, *held])


def remove_one(items: Any, rng: Random) -> None:
    del items[rng.randrange(len(items))]


def replace_one(items: Any, value: Any, rng: Random) -> None:
    items[rng.randrange(len(items))] = value


def names(model: ModelProto) -> list[str]:
    return [value.name for value in model.graph.input] + [name for node in model.graph.node for name in node.output]


@mutation
def change_operator(model: ModelProto, rng: Random) -> None:
    a_node(model, rng).op_type = rng.choice(["", "Nothing", *rng.sample(OPERATORS, 6)])


@mutation
def change_domain(model: ModelProto, rng: Random) -> None:
    a_node(model, rng).domain = domain = rng.choice(["com.example", "ai.onnx.ml"])
    if rng.random() < 0.5:
        model.opset_import.append(helper.make_opsetid(domain, 1))


@mutation
def drop_input(model: ModelProto, rng: Random) -> None:
    remove_one(a_node(model, rng).input, rng)


@mutation
def add_input(model: ModelProto, rng: Random) -> None:
    a_node(model, rng).input.append(rng.choice([value.name for value in model.graph.input]))


@mutation
def rewire_input(model: ModelProto, rng: Random) -> None:
    replace_one(a_node(model, rng).input, rng.choice(["", "nowhere", rng.choice(names(model))]), rng)


@mutation
def swap_inputs(model: ModelProto, rng: Random) -> None:
    inputs = a_node(model, rng).input
    a, b = rng.sample(range(len(inputs)), 2)
    inputs[a], inputs[b] = inputs[b], inputs[a]


@mutation
def add_output(model: ModelProto, rng: Random) -> None:
    a_node(model, rng).output.append(rng.choice(["extra", ""]))


@mutation
def rename_output(model: ModelProto, rng: Random) -> None:
    replace_one(a_node(model, rng).output, rng.choice(["", "other", rng.choice(names(model))]), rng)


@mutation
def drop_node(model: ModelProto, rng: Random) -> None:
    remove_one(rng.choice(graphs(model.graph)).node, rng)


@mutation
def repeat_node(model: ModelProto, rng: Random) -> None:
    model.graph.node.append(rng.choice(model.graph.node))
    if rng.random() < 0.5:
        model.graph.node[-1].output[:] = [f"{name}_again" for name in model.graph.node[-1].output]


@mutation
def move_node(model: ModelProto, rng: Random) -> None:
    nodes = rng.choice(graphs(model.graph)).node
    index = rng.randrange(1, len(nodes))
    nodes.insert(index - 1, nodes.pop(index))


@mutation
def drop_attribute(model: ModelProto, rng: Random) -> None:
    remove_one(a_node(model, rng).attribute, rng)


@mutation
def add_attribute(model: ModelProto, rng: Random) -> None:
    name, value = rng.choice([("axis", 0), ("alpha", 0.5), ("bogus", 1), ("__private", 1), ("", 1)])
    a_node(model, rng).attribute.append(helper.make_attribute(name, value))


@mutation
def retype_attribute(model: ModelProto, rng: Random) -> None:
    attribute = an_attribute(model, rng)
    if rng.random() < 0.5:
        attribute.type = rng.choice(onnx.AttributeProto.AttributeType.values())
    else:
        attribute.CopyFrom(helper.make_attribute(attribute.name, rng.choice([1, 1.0, "one", [1], [1.0]])))


@mutation
def change_attribute(model: ModelProto, rng: Random) -> None:
    attribute = an_attribute(model, rng)
    if attribute.HasField("i"):
        attribute.i += rng.choice([-9, -1, 1, 9])
    elif attribute.HasField("f"):
        attribute.f *= 2
    else:
        replace_one(attribute.ints, rng.randrange(-1, 5), rng)


@mutation
def change_input_type(model: ModelProto, rng: Random) -> None:
    a_tensor_type(model.graph.input, rng).elem_type = rng.choice([0, 99, *TYPES])


@mutation
def change_output_type(model: ModelProto, rng: Random) -> None:
    a_tensor_type(model.graph.output, rng).elem_type = rng.choice(TYPES)


@mutation
def change_size(model: ModelProto, rng: Random) -> None:
    rng.choice(a_tensor_type([*model.graph.input, *model.graph.output], rng).shape.dim).dim_value += 1


@mutation
def name_size(model: ModelProto, rng: Random) -> None:
    rng.choice(a_tensor_type([*model.graph.input, *model.graph.output], rng).shape.dim).dim_param = "n"


@mutation
def change_rank(model: ModelProto, rng: Random) -> None:
    dims = a_tensor_type([*model.graph.input, *model.graph.output], rng).shape.dim
    if rng.random() < 0.5:
        remove_one(dims, rng)
    else:
        dims.add(dim_value=2)


@mutation
def clear_field(model: ModelProto, rng: Random) -> None:
    value = rng.choice([*model.graph.input, *model.graph.output])
    fields: list[tuple[Any, str]] = [(model, "ir_version"), (model, "opset_import"), (model, "producer_name")]
    fields += [(model.graph, "name"), (value, "name"), (value, "type"), (value.type.tensor_type, "shape")]
    owner, field = rng.choice(fields)
    owner.ClearField(field)


@mutation
def change_interface(model: ModelProto, rng: Random) -> None:
    values = rng.choice([model.graph.input, model.graph.output])
    if rng.random() < 0.5:
        remove_one(values, rng)
    else:
        values.append(rng.choice(values))


@mutation
def change_opset(model: ModelProto, rng: Random) -> None:
    rng.choice(model.opset_import).version = rng.randrange(1, 30)


@mutation
def change_ir_version(model: ModelProto, rng: Random) -> None:
    model.ir_version = rng.randrange(1, 17)


@mutation
def spoil_tensor(model: ModelProto, rng: Random) -> None:
    tensor = a_tensor(model, rng)
    match rng.randrange(4):
        case 0:
            tensor.dims.append(2)
        case 1:
            tensor.data_type = rng.choice([0, *TYPES])
        case 2:
            tensor.double_data.append(1.0)
        case _:
            tensor.name = ""


@mutation
def add_metadata(model: ModelProto, rng: Random) -> None:
    for key in rng.choices("ab", k=2):
        model.metadata_props.add(key=key, value="text")
