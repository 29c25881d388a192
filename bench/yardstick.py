"""Exports the six yardstick architectures with seeded weights, an input, and onnxruntime's result for it."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A network and its input. PyTorch is imported only when a model has to be exported.
Sample = tuple[Any, Any]


def image_classifier(name: str) -> Sample:
    import timm
    import torch
    import torchvision

    images = torch.randn(4, 3, 224, 224)
    if name.startswith("vit"):
        return timm.create_model(name), images[:1]
    network = torchvision.models.get_model(name).train()
    for _ in range(20):  # without real batch-norm statistics, the activations fade to nothing
        network(torch.randn_like(images))
    return network, images[:1]


def transformer(family: str, tokens: int | None, **sizes: int) -> Sample:
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(family, **sizes)
    network = transformers.AutoModel.from_config(config, attn_implementation="eager")

    class LastHiddenState(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.body = network if tokens else network.encoder

        def forward(self, x: Any) -> Any:
            return self.body(x).last_hidden_state

    x = torch.randint(1000, (1, tokens), dtype=torch.int32) if tokens else torch.randn(1, 80, 3000)
    return LastHiddenState(), x


MODELS: dict[str, Callable[[], Sample]] = {
    "mobilenet_v2": lambda: image_classifier("mobilenet_v2"),
    "resnet50": lambda: image_classifier("resnet50"),
    "vit_base": lambda: image_classifier("vit_base_patch16_224"),
    "minilm": lambda: transformer("bert", 128, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "mobilebert": lambda: transformer("mobilebert", 384),
    "whisper_tiny_encoder": lambda: transformer("whisper", None),
}


def is_exported(folder: Path, name: str) -> bool:
    return (folder / f"{name}.json").exists()


def export(folder: Path, name: str) -> None:
    """Writes NAME.onnx, NAME.x.bin, NAME.y.bin and, last, NAME.json."""
    import onnxruntime
    import torch

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(3)
    with torch.no_grad():
        network, x = MODELS[name]()
        for parameter in network.parameters():
            if parameter.dim() == 1:  # biases of zero, and scales of one, would be optimised away
                parameter += torch.randn_like(parameter) / 50
    path = folder / f"{name}.onnx"
    torch.onnx.export(network.eval(), (x,), path, input_names=["x"], output_names=["y"], opset_version=17, dynamo=False)
    (y,) = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"x": x.numpy()})
    x.numpy().tofile(folder / f"{name}.x.bin")
    y.tofile(folder / f"{name}.y.bin")
    description = {"shape": list(x.shape), "integers": not x.is_floating_point()}
    (folder / f"{name}.json").write_text(json.dumps(description))
