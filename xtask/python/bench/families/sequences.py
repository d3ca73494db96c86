"""Recurrent networks and transformers."""

import numpy as np

from ..graph import Graph, ints

HEAD = 32


def linear(g: Graph, x: str, inputs: int, outputs: int) -> str:
    return g("Add", g("MatMul", x, g.weights(outputs, inputs).T.copy()), g.values(outputs))


def normed(g: Graph, x: str, width: int) -> str:
    return g("LayerNormalization", x, g.values(width), g.values(width))


def feed_forward(g: Graph, x: str, width: int) -> str:
    hidden = g("Gelu", linear(g, normed(g, x, width), width, 4 * width))
    return g("Add", x, linear(g, hidden, 4 * width, width))


def heads(g: Graph, x: str, width: int) -> str:
    """A projection of `[batch, tokens, width]`, as `[batch, heads, tokens, HEAD]`."""
    return g("Transpose", g("Reshape", linear(g, x, width, width), ints(0, 0, -1, HEAD)), perm=[0, 2, 1, 3])


def products(g: Graph, rows: str, columns: str) -> str:
    return g("MatMul", rows, g("Transpose", columns, perm=[0, 1, 3, 2]))


def attended(g: Graph, scores: str, values: str, width: int) -> str:
    weights = g("Softmax", g("Mul", scores, np.float32(HEAD**-0.5)))
    merged = g("Reshape", g("Transpose", g("MatMul", weights, values), perm=[0, 2, 1, 3]), ints(0, 0, width))
    return linear(g, merged, width, width)


def recurrent_tagger(g: Graph, hidden: int = 160) -> str:
    """Two layers of LSTM in both directions."""
    x, width = g("Gather", g.values(20_000, 96), g.indices(100, 1, below=20_000)), 96
    for _ in range(2):
        weights = [g.weights(8 * hidden, inputs).reshape(2, -1, inputs) for inputs in (width, hidden)]
        states = g("LSTM", x, *weights, g.values(2, 8 * hidden), hidden_size=hidden, direction="bidirectional")
        x, width = g("Reshape", g("Transpose", states, perm=[0, 2, 1, 3]), ints(0, 0, -1)), 2 * hidden
    return g("Softmax", linear(g, x, width, 17))


def relative_attention(g: Graph, tokens: int = 192, width: int = 384) -> str:
    """An encoder whose scores add what each query and each key makes of the distance between them."""
    x = g("Gather", g.values(20_000, width), g.indices(1, tokens, below=20_000))
    distances = np.subtract.outer(np.arange(tokens), np.arange(tokens)) + tokens
    picks = g("Expand", distances, ints(1, width // HEAD, tokens, tokens))
    for _ in range(4):
        queries, keys, values = (heads(g, x, width) for _ in range(3))
        positions = g.name_of(g.values(1, width // HEAD, 2 * tokens, HEAD))
        by_query, by_key = (g("GatherElements", products(g, own, positions), picks, axis=3) for own in (queries, keys))
        scores = g("Sum", products(g, queries, keys), by_query, g("Transpose", by_key, perm=[0, 1, 3, 2]))
        x = normed(g, feed_forward(g, g("Add", x, attended(g, scores, values, width)), width), width)
    return x


def rolled(g: Graph, x: str, by: int) -> str:
    """Turns the height and width of `[1, height, width, channels]` round."""
    for axis in (1, 2):
        ends = [g("Slice", x, ints(start), ints(end), ints(axis)) for start, end in [(by, 2**62), (0, by)]]
        x = g("Concat", *ends, axis=axis)
    return x


def in_windows(g: Graph, x: str, side: int, width: int, window: int = 7) -> str:
    """Attention within each square window of `[1, side, side, width]`."""
    count, tokens = side // window, window * window
    x = g("Transpose", g("Reshape", x, ints(count, window, count, window, width)), perm=[0, 2, 1, 3, 4])
    x = g("Reshape", x, ints(-1, tokens, width))
    queries, keys, values = (heads(g, x, width) for _ in range(3))
    scores = g("Add", products(g, queries, keys), g.values(width // HEAD, tokens, tokens))
    x = g("Reshape", attended(g, scores, values, width), ints(count, count, window, window, width))
    return g("Reshape", g("Transpose", x, perm=[0, 2, 1, 3, 4]), ints(1, side, side, width))


def shifted_windows(g: Graph) -> str:
    """A vision transformer whose every other layer shifts its windows, and whose stages merge patches."""
    patches = g("Conv", g.input(1, 3, 224, 224), g.weights(64, 3, 4, 4), strides=[4, 4])
    x, side, width = g("Transpose", patches, perm=[0, 2, 3, 1]), 56, 64
    for _ in range(3):
        x = feed_forward(g, g("Add", x, in_windows(g, normed(g, x, width), side, width)), width)
        shifted = in_windows(g, rolled(g, normed(g, x, width), 3), side, width)
        x = feed_forward(g, g("Add", x, rolled(g, shifted, -3)), width)
        corners = [g("Slice", x, ints(*at), ints(side, side), ints(1, 2), ints(2, 2)) for at in np.ndindex(2, 2)]
        x = linear(g, normed(g, g("Concat", *corners, axis=3), 4 * width), 4 * width, 2 * width)
        side, width = side // 2, 2 * width
    return linear(g, g("ReduceMean", x, ints(1, 2), keepdims=0), width, 1000)
