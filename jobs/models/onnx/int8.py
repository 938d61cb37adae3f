"""An ONNX graph's weights as 8-bit integers.

ONNX Runtime's `quantize_dynamic` gives a whole batch one scale, so that a text's answer would depend on the
texts beside it. Here each token has a scale of its own, and so has each output channel of a weight.

A few channels of a layer norm's output are far larger than the rest, and would use up a token's 8 bits. As in
SmoothQuant, part of their size is moved into the weights that read them.

A few output channels have one weight so large that the others would round to zero. Those stay in fp32.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

# Without VNNI, x86 adds each two products in 16 bits, which full weights can overflow. Seven bits cannot,
# so the model answers alike on every CPU. ONNX Runtime calls this `reduce_range`.
_LARGEST_WEIGHT = 63
_LARGEST_VALUE = 127
_LEAST_SCALE = 1e-12
_MOST_IN_FP32 = 8
_GELU_DIP = 0.171
"""How far below zero GELU can go."""


def normed_inputs(model: ir.Model) -> list[ir.Value]:
    """The layer norms' outputs that `quantize` can smooth: those read by weights that nothing else uses."""
    found = []
    for norm in (node.outputs[0] for node in model.graph if node.op_type == "LayerNormalization"):
        weights = [node.inputs[1] for node in norm.consumers() if node.op_type == "MatMul"]
        if weights and all(w and w.const_value is not None and len(w.uses()) == 1 for w in weights):
            found.append(norm)
    return found


def quantize(model: ir.Model, samples: Mapping[ir.Value, np.ndarray]) -> None:
    """The linear layers and the word embeddings. Attention, norms and a text's head stay in fp32.

    `samples` has what each of the `normed_inputs` held for some tokens.
    """
    graph = model.graph
    graph.opset_imports["com.microsoft"] = 1
    builder = _Builder(graph, {value: _smoothing(sample) for value, sample in samples.items()})
    for node in list(graph):
        if node.op_type == "MatMul" and (weight := _matrix(node.inputs[1])) is not None:
            replacement = builder.product(node.inputs[0], node.inputs[1], weight)
        elif node.op_type == "Gelu":
            replacement = builder.fast_gelu(node.inputs[0])
        elif node.op_type == "Gather" and node.inputs[1] is graph.inputs[0]:
            if (table := _matrix(node.inputs[0])) is None:
                continue
            replacement = builder.lookup(table, graph.inputs[0])
        else:
            continue
        ir.convenience.replace_nodes_and_values(
            graph, node, [node], builder.take_nodes(), node.outputs, [replacement]
        )
    RemoveUnusedNodesPass()(model)
    NameFixPass()(model)


def _matrix(value: ir.Value | None) -> np.ndarray | None:
    """Its numbers, if it is a stored matrix or the transpose of one."""
    if value is None or value.shape is None or len(value.shape) != 2:
        return None
    if (source := value.producer()) and source.op_type == "Transpose":
        stored = _matrix(source.inputs[0])
        return None if stored is None else stored.T
    return None if value.const_value is None else value.const_value.numpy()


def _smoothing(sample: np.ndarray) -> np.ndarray:
    """What each channel is divided by: the root of how much larger it is than the median one."""
    sizes = np.sqrt(np.square(sample).reshape(-1, sample.shape[-1]).mean(0)) + _LEAST_SCALE
    return np.sqrt(np.maximum(sizes / np.median(sizes), 1))


def _spiky_channels(matrix: np.ndarray) -> np.ndarray:
    """The columns whose median weight is less than one step. The worst few, if there are many."""
    sizes = np.abs(matrix)
    spikes = sizes.max(0) / np.maximum(np.median(sizes, 0), _LEAST_SCALE)
    worst = np.argsort(-spikes)[:_MOST_IN_FP32]
    return worst[spikes[worst] > _LARGEST_WEIGHT]


def _rounded(matrix: np.ndarray, axis: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Integers, and the scales that turn them back."""
    scales = np.maximum(np.abs(matrix).max(axis, keepdims=True) / largest, _LEAST_SCALE)
    return np.ascontiguousarray(np.rint(matrix / scales), dtype=np.int8), scales


class _Builder:
    def __init__(self, graph: ir.Graph, smoothing: Mapping[ir.Value, np.ndarray]) -> None:
        self._graph, self._smoothing, self._tape = graph, smoothing, ir.tape.Tape()
        # Query, key and value share their input, and ALBERT's layers share their weights.
        self._inputs: dict[ir.Value | None, tuple[ir.Value, ir.Value]] = {}
        self._weights: dict[ir.Value | None, tuple[ir.Value, ir.Value]] = {}
        self._in_fp32: dict[ir.Value | None, tuple[ir.Value, ir.Value]] = {}
        self._last_axis, self._zero = self._store(np.array([-1])), self._store(np.array(128, np.uint8))
        self._least, self._gelu_dip, self._step = (
            self._store(np.array(x, np.float32)) for x in (_LEAST_SCALE, _GELU_DIP, 1 / _LARGEST_VALUE)
        )

    def take_nodes(self) -> list[ir.Node]:
        nodes, self._tape = list(self._tape.nodes), ir.tape.Tape()
        return nodes

    def lookup(self, table: np.ndarray, ids: ir.Value) -> ir.Value:
        op = self._tape.op
        rows, scales = (op("Gather", [self._store(part), ids]) for part in _rounded(table, 1, _LARGEST_VALUE))
        return op("Mul", [op("Cast", [rows], {"to": ir.DataType.FLOAT}), scales])

    def fast_gelu(self, rows: ir.Value | None) -> ir.Value:
        """By tanh, which is off by 0.0005 at most: far less than the rounding that follows."""
        return self._tape.op("FastGelu", [rows], domain="com.microsoft")

    def product(self, rows: ir.Value | None, weight: ir.Value | None, numbers: np.ndarray) -> ir.Value:
        op = self._tape.op
        smoothing = self._smoothing.get(rows) if rows else None
        if rows not in self._inputs:
            even = rows if smoothing is None else op("Mul", [rows, self._store(1 / smoothing)])
            if even and (source := even.producer()) and source.op_type == "FastGelu":
                sizes, least = even, self._gelu_dip  # The widest rows of all are spared a pass.
            else:
                sizes, least = op("Abs", [even]), self._least
            largest = op("Max", [op("ReduceMax", [sizes, self._last_axis]), least])
            scaled = op("Mul", [even, op("Reciprocal", [largest])])
            quantized = op("QuantizeLinear", [scaled, self._step, self._zero])
            self._inputs[rows] = quantized, largest
        if weight not in self._weights:
            smoothed = numbers if smoothing is None else numbers * smoothing[:, None]
            integers, scales = _rounded(smoothed, 0, _LARGEST_WEIGHT)
            if len(spiky := _spiky_channels(numbers)):
                integers[:, spiky] = 0
                places = (spiky[:, None] == np.arange(numbers.shape[1])).astype(np.float32)
                self._in_fp32[weight] = self._store(numbers[:, spiky].copy()), self._store(places)
            self._weights[weight] = self._store(integers), self._store(scales[0])
        (left, by_row), (right, by_column) = self._inputs[rows], self._weights[weight]
        inputs = [left, right, self._step, by_column, self._zero]
        product = op("Mul", [op("MatMulIntegerToFloat", inputs, domain="com.microsoft"), by_row])
        if weight not in self._in_fp32:
            return product
        columns, to_their_places = self._in_fp32[weight]
        return op("Add", [product, op("MatMul", [op("MatMul", [rows, columns]), to_their_places])])

    def _store(self, array: np.ndarray) -> ir.Value:
        name = f"int8_{len(self._graph.initializers)}"
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        self._graph.register_initializer(value)
        return value
