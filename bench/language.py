"""GGUF files through weft/llm against wllama and ORT Web in Chromium, and natively against llama.cpp."""

import contextlib
import dataclasses
import json
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import decoding
import gguf
import numpy as np
from browser import chromium, run_page, served
from decoder import SMOLLM2_135M, Decoder
from gguf_files import Array, convert
from lab import markdown
from seeded_language_models import SPECIAL_TOKENS, VOCABULARY, write_folder

LLAMA_1B = Decoder(layers=16, hidden=2048, intermediate=8192, heads=32, kv_heads=8, vocabulary=128256, positions=8192)
MODELS = {"135M": SMOLLM2_135M, "1B": LLAMA_1B}
COURSES = {
    "webgpu": decoding.Course(prompt=2048, positions=(100, 2000), tokens=128, libraries=("weft", "weft-f16", "wllama")),
    "cpu": decoding.Course(prompt=128, positions=(32, 160), tokens=32, rounds=2, libraries=("weft", "wllama")),
}
THREADS = min(len(os.sched_getaffinity(0)), 8)
TOLERANCE = 1e-3

Results = dict[str, dict[str, Any]]


def encode(name: str, matrix: Array) -> tuple[Array, gguf.GGMLQuantizationType]:
    # wllama fails on an answer that is not UTF-8, so the bytes past ASCII are never among the likeliest.
    if name == "token_embd.weight":
        matrix[len(SPECIAL_TOKENS) + 128 : VOCABULARY] = 0
    return gguf.quantize(matrix, gguf.GGMLQuantizationType.Q4_0), gguf.GGMLQuantizationType.Q4_0


def write_model(path: Path, sizes: Decoder, weft: Path) -> Path:
    """A tied Llama in Q4_0 with seeded weights, and the logits that the native CPU gives for four tokens."""
    if not path.exists():
        config = {
            "model_type": "llama",
            "num_hidden_layers": sizes.layers,
            "hidden_size": sizes.hidden,
            "intermediate_size": sizes.intermediate,
            "num_attention_heads": sizes.heads,
            "num_key_value_heads": sizes.kv_heads,
            "vocab_size": sizes.vocabulary,
            "max_position_embeddings": sizes.positions,
            "rms_norm_eps": 1e-5,
            "rope_theta": 1e5,
            "tie_word_embeddings": True,
        }
        with tempfile.TemporaryDirectory() as folder:
            convert(write_folder(Path(folder), config, np.float16), path, encode)
    subprocess.run(
        [weft, "run", path, "--device=cpu", "--input=1x4xi64=1,2,3,4", f"--output=@{path}.y.bin"], check=True
    )
    return path


def query_of(path: Path, device: str, course: decoding.Course) -> list[tuple[str, str]]:
    fields = {"script": "language", "model": path.name, "device": device, "threads": THREADS}
    fields |= {"prompt": course.prompt, "tokens": course.tokens, "rounds": course.rounds}
    lists = [*(("position", each) for each in course.positions), *(("library", each) for each in course.libraries)]
    return [(name, str(value)) for name, value in [*fields.items(), *lists]]


def memory_of(profile: Path) -> int:
    """What all of that Chromium's processes hold, but for files."""
    sessions, sizes = set(), []
    for process in sorted(Path("/proc").glob("[0-9]*"), key=lambda path: int(path.name)):
        with contextlib.suppress(OSError):
            session = os.getsid(int(process.name))
            if str(profile) in (process / "cmdline").read_text(errors="replace"):
                sessions.add(session)
            if session in sessions:
                sizes += re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", (process / "smaps_rollup").read_text())
    return 1024 * sum(map(int, sizes))


def peak_memory(site: Path, path: Path, device: str, libraries: tuple[str, ...]) -> int:
    course = dataclasses.replace(COURSES[device], rounds=0, libraries=libraries)
    with served(site, path.parent, query_of(path, device, course)) as page, chromium(page.url) as profile:
        peak = 0
        while page.posts.empty():
            peak = max(peak, memory_of(profile))
        page.result(1)
        return max(peak, memory_of(profile))


def in_chromium(site: Path, path: Path, device: str, timeout: float) -> dict[str, Any]:
    course = COURSES[device]
    found = run_page(site, path.parent, query_of(path, device, course), timeout)
    blank = peak_memory(site, path, device, ())
    rows = {
        library: {
            "rates": [statistics.median(each) for each in zip(*found["rounds"][library][1:], strict=True)],
            "memory": peak_memory(site, path, device, (library,)) - blank,
            "longest": found["longest"][library],
        }
        for library in course.libraries
    }
    return {"bytes": path.stat().st_size, "error": found["error"], "rows": rows}


def on_onnx_runtime(site: Path, folder: Path, title: str, timeout: float) -> dict[str, Any]:
    """The same architecture as an ONNX file, which has no sampling."""
    course = dataclasses.replace(COURSES["webgpu"], tokens=32, libraries=("ort",), reads_all=False)
    found = decoding.measure(
        site, folder, timeout, {title: dataclasses.replace(MODELS[title], four_bits=True, packs_table=True)}, course
    )
    times = found[title]["ort"]
    prompt = 1000 * course.prompt / statistics.median(times["prompts"])
    return {"rates": [prompt, *(1000 / statistics.fmean(each) for each in times["tokens"])]}


def natively(path: Path, build: Path, llama_bench: Path | None) -> dict[str, list[float]]:
    """The best tokens a second of three rounds: for a prompt, and for an answer from the first position on."""
    threads, prompt, tokens = str(THREADS), str(COURSES["cpu"].prompt), str(COURSES["cpu"].tokens)
    rows = {
        "weft": list(
            map(float, subprocess.check_output([build / "weft_generate", path, threads, prompt, tokens]).split())
        )
    }
    if llama_bench:
        command = [
            str(llama_bench),
            "-m",
            str(path),
            "-t",
            threads,
            "-p",
            prompt,
            "-n",
            tokens,
            "-r",
            "3",
            "-o",
            "json",
        ]
        rows["llama.cpp"] = [max(each["samples_ts"]) for each in json.loads(subprocess.check_output(command))]
    return rows


def measure(site: Path, folder: Path, device: str, timeout: float, llama_bench: Path | None) -> Results:
    results: Results = {}
    for title, sizes in MODELS.items():
        path = write_model(folder / f"llama-{title}.gguf", sizes, site.parent / "native/weft")
        results[title] = in_chromium(site, path, device, timeout)
        if device == "cpu":
            results[title]["native"] = natively(path, site.parent / "native", llama_bench)
        else:
            results[title]["rows"]["ORT Web"] = on_onnx_runtime(site, folder, title, timeout)
    return results


def is_right(results: Results) -> bool:
    return all(each["error"] <= TOLERANCE for each in results.values())


def table(results: Results, device: str) -> str:
    course = COURSES[device]
    heads = [f"Prompt of {course.prompt}", *(f"At {each}" for each in course.positions), "Memory while loading, MB"]
    lines = [["Model", "Library", *heads, "Longest task until the first answer, ms"]]
    for title, found in results.items():
        name = f"{title}, {found['bytes'] / 1e6:.0f} MB"
        for library, row in found["rows"].items():
            memory = f"{row['memory'] / 1e6:.0f}" if "memory" in row else ""
            longest = f"{row['longest']:.0f}" if "longest" in row else ""
            lines.append([name, library, *(f"{rate:.1f}" for rate in row["rates"]), memory, longest])
        for library, rates in found.get("native", {}).items():
            lines.append([name, f"{library}, natively", *(f"{rate:.1f}" for rate in rates), "", "", ""])
    return f"## Language models on {device}\n\nTokens a second.\n\n{markdown(lines, labels=2)}"
