"""A Llama-like decoder with seeded weights, in the form that onnxruntime-genai's model builder exports."""

import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

Array = npt.NDArray[Any]
BLOCK = 32


@dataclasses.dataclass(frozen=True)
class Decoder:
    """It takes input_ids, attention_mask and each layer's past keys and values, and gives logits and the presents."""

    layers: int = 2
    hidden: int = 64
    intermediate: int = 96
    heads: int = 4
    kv_heads: int = 2
    vocabulary: int = 101
    positions: int = 128
    seed: int = 0
    four_bits: bool = False  # every product is a MatMulNBits; the embeddings stay f32
    packs_table: bool = False  # unless this makes them 4 bits too

    @property
    def head_size(self) -> int:
        return self.hidden // self.heads

    def cache_names(self, prefix: str) -> list[str]:
        """The prefix is "past_key_values" or "present"."""
        return [f"{prefix}.{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]

    def empty_past(self, batch: int = 1) -> list[Array]:
        return [np.zeros((batch, self.kv_heads, 0, self.head_size), np.float32) for _ in range(2 * self.layers)]

    def model(self) -> onnx.ModelProto:
        return _Builder(self).model()


SMOLLM2_135M = Decoder(layers=30, hidden=576, intermediate=1536, heads=9, kv_heads=3, vocabulary=49152, positions=8192)


def quantised(matrix: Array) -> tuple[Array, Array]:
    """The bytes and scales that MatMulNBits takes for a [depth, columns] matrix, around a zero point of 8."""
    depth, columns = matrix.shape
    blocks = np.pad(matrix.T, [(0, 0), (0, -depth % BLOCK)]).reshape(columns, -1, BLOCK)
    scales = np.abs(blocks).max(2, keepdims=True) / 7
    codes = (np.round(blocks / scales) + 8).astype(np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4, scales.reshape(-1)


class _Builder:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.rng = np.random.default_rng(decoder.seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def weight(self, name: str, value: Array) -> str:
        self.weights.append(onnx.numpy_helper.from_array(value, name))
        return name

    def node(self, operator: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        domain, _, op_type = operator.rpartition(".")
        self.nodes.append(onnx.helper.make_node(op_type, inputs, outputs, outputs[0], domain=domain, **attributes))
        return outputs[0]

    def linear(self, name: str, x: str, depth: int, columns: int) -> str:
        matrix = self.normal(depth, columns) * depth**-0.5
        if not self.decoder.four_bits:
            return self.node("MatMul", [x, self.weight(f"{name}.weight", matrix)], name)
        codes, scales = quantised(matrix)
        inputs = [x, self.weight(f"{name}.weight_Q4", codes), self.weight(f"{name}.weight_scales", scales)]
        return self.node("com.microsoft.MatMulNBits", inputs, name, K=depth, N=columns, bits=4, block_size=BLOCK)

    def norm(self, name: str, stream: str, update: str | None) -> tuple[str, str]:
        """The norm of the residual stream with its update, and that stream."""
        gain = self.weight(f"{name}.weight", 1 + self.normal(self.decoder.hidden) / 10)
        if update is None:
            self.node("SimplifiedLayerNormalization", [stream, gain], name, axis=-1, epsilon=1e-5, stash_type=1)
            return name, stream
        outputs = [name, "", "", f"{name}.sum"]
        self.node("com.microsoft.SkipSimplifiedLayerNormalization", [stream, update, gain], *outputs, epsilon=1e-5)
        return name, outputs[-1]

    def shared_by_layers(self) -> list[str]:
        """GroupQueryAttention's inputs from seqlens_k on."""
        one = self.weight("one", np.array([1], np.int64))
        self.node("ReduceSum", ["attention_mask", one], "mask.count")
        self.node("Sub", ["mask.count", one], "mask.last")
        self.node("Shape", ["attention_mask"], "mask.shape")
        self.node("Gather", ["mask.shape", self.weight("length_axis", np.array(1, np.int64))], "mask.length", axis=0)
        size = self.decoder.head_size
        angles = np.outer(np.arange(self.decoder.positions), 1e5 ** (-np.arange(0, size, 2) / size))
        return [
            self.node("Cast", ["mask.last"], "seqlens_k", to=onnx.TensorProto.INT32),
            self.node("Cast", ["mask.length"], "total_sequence_length", to=onnx.TensorProto.INT32),
            self.weight("cos_cache", np.cos(angles).astype(np.float32)),
            self.weight("sin_cache", np.sin(angles).astype(np.float32)),
        ]

    def attention(self, layer: int, x: str, shared: list[str]) -> str:
        d = self.decoder
        name = f"layers.{layer}.attn"
        widths = {"q": d.heads, "k": d.kv_heads, "v": d.kv_heads}
        parts = [self.linear(f"{name}.{part}_proj", x, d.hidden, n * d.head_size) for part, n in widths.items()]
        past, present = (d.cache_names(prefix)[2 * layer : 2 * layer + 2] for prefix in ("past_key_values", "present"))
        self.node(
            "com.microsoft.GroupQueryAttention",
            [*parts, *past, *shared],
            name,
            *present,
            num_heads=d.heads,
            kv_num_heads=d.kv_heads,
            scale=d.head_size**-0.5,
            local_window_size=-1,
            softcap=0.0,
            do_rotary=1,
            rotary_interleaved=0,
        )
        return self.linear(f"{name}.o_proj", name, d.heads * d.head_size, d.hidden)

    def feed_forward(self, layer: int, x: str) -> str:
        d = self.decoder
        name = f"layers.{layer}.mlp"
        gate, up = (self.linear(f"{name}.{part}_proj", x, d.hidden, d.intermediate) for part in ("gate", "up"))
        swish = self.node("Mul", [gate, self.node("Sigmoid", [gate], f"{name}.sigmoid")], f"{name}.swish")
        return self.linear(f"{name}.down_proj", self.node("Mul", [swish, up], name), d.intermediate, d.hidden)

    def embeddings(self) -> str:
        table = self.normal(self.decoder.vocabulary, self.decoder.hidden)
        if not self.decoder.packs_table:
            return self.node("Gather", [self.weight("embed_tokens.weight", table), "input_ids"], "embed_tokens")
        codes, scales = (part.reshape(len(table), -1) for part in quantised(table.T))
        inputs = [self.weight("embed_tokens.weight", codes), "input_ids", self.weight("embed_tokens.scales", scales)]
        return self.node("com.microsoft.GatherBlockQuantized", inputs, "embed_tokens", bits=4, block_size=BLOCK)

    def model(self) -> onnx.ModelProto:
        d = self.decoder
        shared = self.shared_by_layers()
        stream = self.embeddings()
        update = None
        for layer in range(d.layers):
            x, stream = self.norm(f"layers.{layer}.input_layernorm", stream, update)
            x, stream = self.norm(f"layers.{layer}.post_attention_layernorm", stream, self.attention(layer, x, shared))
            update = self.feed_forward(layer, x)
        self.linear("logits", self.norm("final_norm", stream, update)[0], d.hidden, d.vocabulary)

        declare = onnx.helper.make_tensor_value_info
        f32, i64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64

        def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
            return [
                declare(name, f32, ["batch_size", d.kv_heads, length, d.head_size]) for name in d.cache_names(prefix)
            ]

        inputs = [
            declare("input_ids", i64, ["batch_size", "sequence_length"]),
            declare("attention_mask", i64, ["batch_size", "total_sequence_length"]),
            *caches("past_key_values", "past_sequence_length"),
        ]
        outputs = [
            declare("logits", f32, ["batch_size", "sequence_length", d.vocabulary]),
            *caches("present", "total_sequence_length"),
        ]
        graph = onnx.helper.make_graph(self.nodes, "decoder", inputs, outputs, self.weights)
        opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
