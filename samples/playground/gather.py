"""Gathers the playground's large samples and trained demos in one folder, with an index.json that the page reads."""

import argparse
import dataclasses
import http.client
import json
import shutil
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import architectures
import flatbuffers
import onnx
from ai_edge_litert import schema_py_generated as schema

PUBLISHERS = "https://storage.googleapis.com"


@dataclasses.dataclass
class Sample:
    published: str  # its path at the publishers' host
    shapes: list[list[int]]
    untrained: Callable[[], onnx.ModelProto]


SAMPLES = {
    "mobilebert": Sample(
        "iree-model-artifacts/mobilebert-baseline-tf2-float.tflite", [[1, 384]] * 3, architectures.mobilebert
    ),
    "posenet": Sample(
        "download.tensorflow.org/models/tflite/gpu/multi_person_mobilenet_v1_075_float.tflite",
        [[1, 353, 257, 3]],
        architectures.posenet,
    ),
    "mobilessd": Sample(
        "download.tensorflow.org/models/tflite/gpu/mobile_ssd_v2_float_coco.tflite",
        [[1, 320, 320, 3]],
        architectures.mobilessd,
    ),
}
DEMOS: list[dict[str, str]] = json.loads(Path(__file__).with_name("demos.json").read_text())


def as_sample(content: bytes, sample: Sample) -> bytes:
    """Checks a TFLite file's inputs, and drops its signatures so that its one function is `main`."""
    try:
        model = schema.ModelT.InitFromPackedBuf(content) if content[4:8] == b"TFL3" else None
    except Exception as error:  # the generated reader raises whatever a damaged file leads it to
        raise ValueError("it is damaged") from error
    if model is None or not model.subgraphs:
        raise ValueError("it is not a TFLite file")
    graph = model.subgraphs[0]
    shapes = [[int(size) for size in graph.tensors[i].shape] for i in graph.inputs]
    if shapes != sample.shapes:
        raise ValueError(f"its inputs are {shapes}, and the sample's are {sample.shapes}")
    if not model.signatureDefs:
        return content
    model.signatureDefs = None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def find(folders: list[Path], *names: str) -> Path | None:
    return next((folder / name for folder in folders for name in names if (folder / name).is_file()), None)


def write_whole(path: Path, content: bytes) -> None:
    """A later run trusts any file that it finds, so an interrupted one must leave none."""
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)


def gather_sample(name: str, out: Path, folders: list[Path], publishers: str | None) -> dict[str, Any]:
    sample, trained, untrained = SAMPLES[name], out / f"{name}.tflite", out / f"{name}.onnx"
    if given := find(folders, trained.name, Path(sample.published).name):
        try:
            write_whole(trained, as_sample(given.read_bytes(), sample))
        except ValueError as error:
            raise SystemExit(f"{given} cannot be the {name} sample: {error}.") from None
    elif publishers and not trained.exists():
        url = f"{publishers}/{sample.published}"
        print(f"{name}: fetching {url}", flush=True)
        try:
            with urllib.request.urlopen(url, timeout=10) as response:
                write_whole(trained, as_sample(response.read(), sample))
        except (OSError, ValueError, http.client.HTTPException) as error:
            print(f"{name}: that failed: {error}")
    if trained.exists():
        untrained.unlink(missing_ok=True)
    else:
        write_whole(untrained, sample.untrained().SerializeToString())
    path = trained if trained.exists() else untrained
    print(f"{name}: {path}, {'trained' if path == trained else 'untrained, with seeded weights'}")
    return {"name": name, "file": path.name, "trained": path == trained, "bytes": path.stat().st_size}


def gather_demo(demo: dict[str, str], out: Path, folders: list[Path]) -> dict[str, Any] | None:
    names = [demo[key] for key in ("file", "photo", "labels") if key in demo]
    for name in names:
        if (path := find(folders, name)) and path.resolve() != (out / name).resolve():
            shutil.copyfile(path, out / name)
    if missing := [name for name in names if not (out / name).exists()]:
        if folders:
            print(f"{demo['name']}: left out, for want of {', '.join(missing)}")
        return None
    return demo | {"trained": True, "bytes": (out / demo["file"]).stat().st_size}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--from", dest="folders", type=Path, nargs="*", default=[], help="folders to look in first")
    parser.add_argument("--publishers", default=PUBLISHERS, help="a mirror of the publishers' host")
    parser.add_argument("--offline", action="store_true", help="download nothing")
    args = parser.parse_args()
    for folder in args.folders:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    args.out.mkdir(parents=True, exist_ok=True)
    publishers = None if args.offline else args.publishers.rstrip("/")
    samples = [gather_sample(name, args.out, args.folders, publishers) for name in SAMPLES]
    demos = [found for demo in DEMOS if (found := gather_demo(demo, args.out, args.folders))]
    write_whole(args.out / "index.json", json.dumps({"samples": samples, "demos": demos}, indent=2).encode())


if __name__ == "__main__":
    main()
