"""Exports narrow forms of well-known architectures, with seeded weights, by both of PyTorch's exporters.

Usage: python tests/models/torch_exports.py FOLDER [NAME...], in the environment of bench/environment.yml.
Each export is NAME.EXPORTER.onnx, beside NAME.npz with the inputs of two calls of different sizes.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

EXPORTERS = ["dynamo", "script"]


@dataclass
class Sample:
    """PyTorch is imported only when a model has to be exported."""

    network: Any
    calls: list[tuple[Any, ...]]  # the first is traced, and an axis whose size differs in the second is open
    forward: Callable[..., Any] = lambda network, *inputs: network(*inputs)


def images(*sizes: tuple[int, int, int]) -> list[tuple[Any, ...]]:
    import torch

    return [(torch.randn(batch, 3, height, width),) for batch, height, width in sizes]


def sentences(padding: int) -> list[tuple[Any, ...]]:
    import torch

    calls: list[tuple[Any, ...]] = []
    for batch, length in [(2, 9), (3, 21)]:
        mask = torch.arange(length) < length - 3 * torch.arange(batch)[:, None]
        calls.append((torch.randint(3, 99, (batch, length)).where(mask, padding), mask.long()))
    return calls


def from_timm(name: str, open_size: bool = True, **options: Any) -> Sample:
    import timm

    sizes = [(2, 64, 96), (1, 96, 64)] if open_size else [(2, 64, 64), (3, 64, 64)]
    return Sample(timm.create_model(name, num_classes=10, **options), images(*sizes))


def efficientnet() -> Sample:
    import timm

    # This form pads as TensorFlow does, by amounts that it works out from the size.
    network = timm.models.efficientnet._gen_efficientnet(
        "tf_efficientnet_b0", 0.2, 0.4, num_classes=10, pad_type="same"
    )
    return Sample(network, images((2, 75, 50), (1, 75, 50)))


def from_transformers(family: str, head: str = "", **options: Any) -> Any:
    import transformers

    config = transformers.AutoConfig.for_model(family, **options)
    return getattr(transformers, f"AutoModel{head}").from_config(config)


NARROW = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}


def language_model(family: str, head: str = "", **options: Any) -> Sample:
    network = from_transformers(family, head, vocab_size=99, pad_token_id=1, use_cache=False, **NARROW, **options)
    return Sample(network, sentences(1), lambda network, ids, mask: network(ids, attention_mask=mask)[0])


def detr() -> Sample:
    import transformers

    stages = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], out_features=["stage2"])
    sizes = {
        f"{part}_{name}": size
        for part in ["encoder", "decoder"]
        for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 48}.items()
    }
    network = from_transformers(
        "detr", "ForObjectDetection", backbone_config=stages, d_model=32, num_queries=7, **sizes
    )
    return Sample(network, images((2, 64, 96), (1, 72, 56)), lambda network, x: network(x)[:2])


def segformer() -> Sample:
    sizes = {"hidden_sizes": [8, 16, 20, 32], "depths": [1, 1, 1, 1], "decoder_hidden_size": 16}
    network = from_transformers("segformer", "ForSemanticSegmentation", num_labels=5, **sizes)
    return Sample(network, images((2, 64, 96), (1, 128, 64)), lambda network, x: network(x)[0])


def wav2vec2() -> Sample:
    import torch

    network = from_transformers(
        "wav2vec2", "ForCTC", conv_dim=[16] * 7, num_conv_pos_embeddings=16, num_conv_pos_embedding_groups=4, **NARROW
    )
    return Sample(network, [(torch.randn(2, 4000),), (torch.randn(1, 6543),)], lambda network, x: network(x)[0])


def t5() -> Sample:
    sizes = {"vocab_size": 99, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
    network = from_transformers("t5", "ForSeq2SeqLM", use_cache=False, attn_implementation="eager", **sizes)
    return Sample(
        network,
        sentences(0),
        lambda network, ids, mask: network(ids, attention_mask=mask, decoder_input_ids=ids.flip(1))[0],
    )


def deeplab() -> Sample:
    import timm
    from torch import nn
    from torchvision.models.segmentation.deeplabv3 import ASPP

    stages = timm.create_model("mobilenetv3_small_050", features_only=True, output_stride=16, out_indices=[3])
    head = nn.Sequential(ASPP(stages.feature_info.channels()[0], [1, 2, 3], 16), nn.Conv2d(16, 5, 1))

    def forward(network: Any, x: Any) -> Any:
        return nn.functional.interpolate(network[1](network[0](x)[0]), x.shape[2:], mode="bilinear")

    return Sample(nn.ModuleList([stages, head]), images((2, 64, 96), (1, 75, 50)), forward)


def unet() -> Sample:
    import torch
    from torch import nn

    def block(inputs: int, outputs: int) -> Any:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(2, outputs), nn.SiLU())

    def forward(network: Any, x: Any) -> Any:
        skips = [network[0](x)]
        skips.append(network[1](nn.functional.max_pool2d(skips[0], 2)))
        x = network[2](nn.functional.max_pool2d(skips[1], 2))
        for up, mix, skip in zip(network[3::2], network[4::2], reversed(skips), strict=True):
            x = up(x)
            x = nn.functional.pad(x, [0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]])
            x = mix(torch.cat([skip, x], 1))
        return x

    rises = [nn.ConvTranspose2d(16, 8, 2, 2), block(16, 8), nn.Upsample(scale_factor=2, mode="bilinear"), block(12, 4)]
    network = nn.ModuleList([block(3, 4), block(4, 8), block(8, 16), *rises])
    return Sample(network, images((2, 35, 42), (1, 24, 29)), forward)


def recurrent() -> Sample:
    import torch
    from torch import nn

    layers = [
        nn.Embedding(99, 12),
        nn.LSTM(12, 16, 2, batch_first=True, bidirectional=True),
        nn.GRU(32, 8, batch_first=True),
    ]

    def forward(network: Any, ids: Any) -> Any:
        y, last = network[2](network[1](network[0](ids))[0])
        return y.log_softmax(-1), last

    return Sample(nn.ModuleList(layers), [(torch.randint(99, (batch, 12)),) for batch in [2, 3]], forward)


def spatial_transformer() -> Sample:
    from torch import nn

    def forward(network: Any, x: Any) -> Any:
        grid = nn.functional.affine_grid(network(x).view(-1, 2, 3), x.shape)
        return nn.functional.pixel_shuffle(nn.functional.grid_sample(x, grid).repeat(1, 4, 1, 1), 2)

    layers = [
        nn.Conv2d(3, 8, 5),
        nn.InstanceNorm2d(8),
        nn.PReLU(8),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 6),
    ]
    return Sample(nn.Sequential(*layers), images((2, 20, 28), (3, 20, 28)), forward)


MODELS: dict[str, Callable[[], Sample]] = {
    "convnext_v2": lambda: from_timm("convnextv2_atto", dims=(8, 16, 24, 32), depths=(1, 1, 2, 1)),
    "efficientnet": efficientnet,
    "swin": lambda: from_timm(
        "swin_tiny_patch4_window7_224", False, img_size=64, window_size=4, embed_dim=12, depths=(2, 2), num_heads=(2, 4)
    ),
    "unet": unet,
    "deeplab": deeplab,
    "segformer": segformer,
    "detr": detr,
    "wav2vec2": wav2vec2,
    "roberta": lambda: language_model("roberta"),
    "llama": lambda: language_model("llama", "ForCausalLM", num_key_value_heads=2),
    "t5": t5,
    "lstm_gru": recurrent,
    "spatial_transformer": spatial_transformer,
}


def export(folder: Path, name: str, exporter: str) -> None:
    import torch

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    sample = MODELS[name]()

    class Exported(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = sample.network

        def forward(self, *inputs: Any) -> Any:
            return sample.forward(self.network, *inputs)

    network = Exported().train()
    first, second = sample.calls
    with torch.no_grad():
        for parameter in network.parameters():  # many start at zero or one, which would hide their layers
            parameter += torch.randn_like(parameter) / 10
        for _ in range(30):  # without real batch-norm statistics, the activations fade to nothing
            network(*first)
    names = [f"x{i}" for i in range(len(first))]
    axes = [[d for d in range(a.dim()) if a.shape[d] != b.shape[d]] for a, b in zip(first, second, strict=True)]
    options: dict[str, Any]
    if exporter == "dynamo":
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes)
        options = {"dynamo": True, "dynamic_shapes": (shapes,), "external_data": False, "verbose": False}
    else:
        named = {x: {d: f"size{d}" for d in each} for x, each in zip(names, axes, strict=True)}
        options = {"dynamo": False, "dynamic_axes": named}
    torch.onnx.export(network.eval(), first, folder / f"{name}.{exporter}.onnx", input_names=names, **options)
    np.savez(folder / f"{name}.npz", *(x.numpy() for x in first + second))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for chosen in sys.argv[2:] or MODELS:
        for each in EXPORTERS:
            export(Path(sys.argv[1]), chosen, each)
