"""A language model of SmolLM2-135M's architecture, a prompt and then token by token, with its cache on the GPU."""

import dataclasses
import json
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from browser import run_page
from decoder import SMOLLM2_135M, Decoder
from lab import markdown

MODELS = {"f32": SMOLLM2_135M, "4-bit": dataclasses.replace(SMOLLM2_135M, four_bits=True)}
LIBRARIES = {"weft": "Weft", "baseline": "Baseline", "ort": "ORT Web"}
TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Course:
    """Tokens are timed one by one around each of two positions."""

    prompt: int = 512
    positions: tuple[int, int] = (100, 2000)
    tokens: int = 64
    rounds: int = 3
    libraries: tuple[str, ...] = ("weft", "ort")
    reads_all: bool = True  # or else ORT Web leaves the logits of all but the last token on the GPU


# By model and library: the milliseconds of each prompt and token, shaders compiled late, and the worst error.
Results = dict[str, dict[str, dict[str, Any]]]


def write_case(folder: Path, name: str, decoder: Decoder, course: Course) -> None:
    """The text is fixed, so that every library is checked against the same logits."""
    model = folder / f"{name}.onnx"
    if not model.exists():
        onnx.save(decoder.model(), model)
    checked = [course.prompt, *(position + course.tokens // 2 for position in course.positions)]
    ids = np.random.default_rng(0).integers(decoder.vocabulary, size=(1, max(checked)))
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    past = dict(zip(decoder.cache_names("past_key_values"), decoder.empty_past(), strict=True))
    (logits,) = session.run(["logits"], {"input_ids": ids, "attention_mask": np.ones_like(ids), **past})
    logits[0, np.array(checked) - 1].tofile(folder / f"{name}.y.bin")
    case = {"ids": ids[0].tolist(), "pasts": list(past), "emptyShape": decoder.empty_past()[0].shape}
    (folder / f"{name}.json").write_text(json.dumps(dataclasses.asdict(course) | case))


def measure(site: Path, folder: Path, timeout: float, models: dict[str, Decoder], course: Course) -> Results:
    query = [("script", "decoding"), ("rounds", str(course.rounds)), *(("library", each) for each in course.libraries)]
    for title, decoder in models.items():
        write_case(folder, f"decoder-{title}", decoder, course)
        query.append(("model", f"decoder-{title}"))
    return dict(zip(models, run_page(site, folder, query, timeout), strict=True))


def is_right(results: Results) -> bool:
    return all(row["weft"]["error"] <= TOLERANCE for row in results.values())


def table(results: Results, course: Course) -> str:
    near, far = course.positions
    heads = [f"Tokens a second at {near}", f"At {far}", f"Prompt of {course.prompt}, ms", "Late shaders", "Error"]
    lines = [["Weights", "Library", *heads]]
    for title, row in results.items():
        for library, found in row.items():
            rates = [f"{1000 / statistics.fmean(times):.0f}" for times in found["tokens"]]
            rest = [f"{statistics.median(found['prompts']):.1f}", str(found["shaders"]), f"{found['error']:.1e}"]
            lines.append([title, LIBRARIES[library], *rates, *rest])
    return f"## Decoding\n\nEach call includes reading its logits.\n\n{markdown(lines, labels=2)}"
