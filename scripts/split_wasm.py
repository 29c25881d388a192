"""Optimises a linked module into NAME.wasm, and NAME.PART.wasm for what only some pages need.

Above -O1, Emscripten passes flags that its own package's Binaryen is too old for, so Binaryen is run here.
"""

import itertools
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from order_functions import like_after_like
from pad_calls import pad_calls
from wasm_references import CODE, Item, References

FEATURES = [
    "exception-handling",
    "simd",
    "bulk-memory",
    "sign-ext",
    "nontrapping-float-to-int",
    "mutable-globals",
    "reference-types",
    "multivalue",
]
RARE_ONNX = [
    "Attention",
    "Einsum",
    "Embedding",
    "GroupQuery",
    "Loss",
    "Patch",
    "Random",
    "Sampling",
    "Sequence",
    "Spectral",
]
# These, unlike those, are in no transformer or voice that is common.
EXTRA_ONNX = [
    "Contrib",
    "Expert",
    "Feature",
    "Gated",
    "LinearAttention",
    "LinearModel",
    "Packed",
    "Retired",
    "Tree",
]


def operators(families: list[str]) -> list[str]:
    return [f"onnx::_GLOBAL__N_1::k{name}Operators" for name in families]


def family(ops: str, kernels: str) -> list[str]:
    return [*(f"composites::{op}" for op in ops.split()), *(f"k{name}Kernel" for name in kernels.split())]


# The ways into each part: functions, classes, and data that points at functions, by their names within `weft`. A part
# has all that only they lead to. A request unwinds where it first needs a part, and is then sent again, so each way in
# must come before the request has changed anything. web/src/io/package.ts has the same parts.
PARTS = {
    "cpu": ["cpu::open_on_host", "cpu::backend"],
    "webgl2": ["webgl2_backend"],
    "matrices": ["use_matrices", "matrix_template", "_GLOBAL__N_1::AttentionTile::multiply_matrices"],
    "images": ["pixels_to_tensor", "tensor_to_pixels"],
    "recurrent": family("rnn gru lstm", "Recurrent"),
    "ranking": family("sort top_k suppression roi_align", "TopK Suppression RoiAlign"),
    "scatter": family("scan scatter_along overlap_add overlap_add_image", "Scan Scatter"),
    "onnx": ["onnx::open"],
    "onnx-rare": operators(RARE_ONNX),
    "onnx-extra": [*operators(EXTRA_ONNX), "onnx::read_ort", "onnx::upgrade_node"],
    "tflite": ["tflite::open"],
    "tflite-rare": [f"tflite::_GLOBAL__N_1::k{name}Operators" for name in ["Custom", "Stablehlo"]],
    "mlir": ["mlir::open"],
    "mlir-rare": [f"mlir::_GLOBAL__N_1::k{name}" for name in ["ComplexFunctions", "RandomBits"]],
    "language": ["language::open", "language::open_sampler", "language::store_caches_as_f16"],
    "blocks": family("decode_blocks grouped_matmul", ""),
    "stored": ["open_weft"],
    "text": ["parse_tensor", "tensor_text"],
    "tools": ["Verifier", "save_functions"],
}
# Only the second leads to the first, which therefore leaves out what the second puts in the table.
FOLLOWS = {"onnx-rare": "onnx", "onnx-extra": "onnx", "tflite-rare": "tflite"}
# It opens nothing else.
WHOLE = {"weft-runtime": ["stored"]}
# Like functions stay alike, and the first kilobyte of memory holds nothing.
FOR_GZIP = ["--one-caller-inline-max-function-size=0", "--low-memory-unused"]
# A run of zeros compresses better than a segment's header.
FOR_GZIP += ["--skip-pass=memory-packing"]
ONLY_STACK_IR = ["--generate-stack-ir", "--optimize-stack-ir", "--optimize-level=3", "--shrink-level=1"]
# What makes functions alike. Chance moves an order's size by a kilobyte, so the main module takes the best of them all.
RUN_BYTES = [6, 7, 8, 9]


def binaryen(tool: str, *arguments: str | Path) -> str:
    flags = [f"--enable-{feature}" for feature in FEATURES]
    return subprocess.check_output([tool, *flags, *arguments], text=True)


class CallGraph:
    def __init__(self, module: Path) -> None:
        head, *functions = binaryen("wasm-dis", module).split("\n (func $")
        texts = {text.split(None, 1)[0]: text for text in functions}
        self.calls = {name: re.findall(r"call \$([^\s)]+)", text) for name, text in texts.items()}
        self.imported = len(re.findall(r"\n \(import .* \(func ", head))
        self.exported = re.findall(r"\n \(export .* \(func \$([^\s)]+)", head)
        # Anything may call an export, or a function in the table.
        self.open = re.findall(r"\$([^\s)]+)", "".join(re.findall(r"\n \((?:elem|export) .*", head)))

    def survivors_in(self, merged: "CallGraph") -> dict[str, str]:
        """What each function has become in the same module once equal functions have been merged."""
        survivors: dict[str, str] = {}
        pending = list(zip(self.open, merged.open, strict=True))
        while pending:
            name, survivor = pending.pop()
            if name in self.calls and name not in survivors:
                survivors[name] = survivor
                pending += zip(self.calls[name], merged.calls[survivor], strict=True)
        return survivors


def named(references: References, names: list[str]) -> set[Item]:
    """With the members of a class, but not the lambdas within any."""
    mangled = ("".join(f"{len(word)}{word}" for word in name.split("::")) for name in names)
    start = re.compile(f"_ZNK?4weft({'|'.join(mangled)})")
    return {item for item, symbols in references.names.items() if any(map(start.match, symbols))}


def with_parts_named(main: str, others: str, part_of: dict[str, str]) -> str:
    """The placeholder of each way into a part is imported by that part's name."""
    parts = {
        str(slot): part_of.get(name, "none")
        for first, names in re.findall(r"\n \(elem \$\S+ \(i32.const (\d+)\)(.*)", others)
        for slot, name in enumerate(re.findall(r"\$([^\s)]+)", names), int(first))
    }
    return re.sub(r'\(import "placeholder" "(\d+)"', lambda each: f'(import "part" "{parts[each[1]]}"', main)


def with_only(text: str, kept: set[str]) -> str:
    """A module that was split off, with only these functions in the table, and what they call."""

    def entries(segment: re.Match[str]) -> str:
        slots = enumerate(re.findall(r"\$([^\s)]+)", segment[2]), int(segment[1]))
        runs = itertools.groupby(slots, lambda slot: slot[1] in kept)
        own = [list(run) for is_kept, run in runs if is_kept]
        return "".join(f"\n (elem (i32.const {run[0][0]}) {' '.join(f'${name}' for _, name in run)})" for run in own)

    # Binaryen would drop the others too, but reading them is most of its work on a part.
    head, *functions = text.rstrip()[:-1].split("\n (func $")
    bodies = {function.split(None, 1)[0]: function for function in functions}
    reached, pending = set(), list(kept)
    while pending:
        if (name := pending.pop()) in bodies and name not in reached:
            reached.add(name)
            pending += re.findall(r"call \$([^\s)]+)", bodies[name])
    head = re.sub(r"\n \(elem \$\S+ \(i32.const (\d+)\)(.*)", entries, head)
    return "\n (func $".join([head, *(body for name, body in bodies.items() if name in reached)]) + ")"


def with_short_names(text: str, numbers: dict[str, int]) -> str:
    """The split named what one module takes from the other by its mangled name."""
    links = r'(\((?:export|import "primary") "%)([^"]*)'
    return re.sub(links, lambda link: f"{link[1]}{numbers.setdefault(link[2], len(numbers))}", text)


def with_literals(text: str, literals: list[tuple[int, bytes]]) -> str:
    """A part writes its own string literals into the memory."""
    escaped = ((address, "".join(f"\\{byte:02x}" for byte in data)) for address, data in sorted(literals))
    return text.rstrip()[:-1] + "".join(f'(data (i32.const {address}) "{data}")' for address, data in escaped) + ")"


def in_order(text: str, order: list[int]) -> str:
    head, *functions = text.rstrip()[:-1].split("\n (func $")
    return "\n (func $".join([head, *(functions[i] for i in order)]) + ")"


def main(relocatable: Path, name: str) -> None:
    linked = relocatable.with_suffix(".plain.wasm")
    subprocess.run(["llvm-objcopy", "--strip-all", "--keep-section=name", relocatable, linked], check=True)
    graph = CallGraph(linked)
    references = References(relocatable, graph.imported)
    name_of = dict(zip(references.functions, graph.calls, strict=True))
    # The linker writes this one itself, with no relocations.
    item_of = {function: item for item, function in name_of.items()}
    references.edges[item_of["__wasm_call_ctors"]] = {item_of[each] for each in graph.calls["__wasm_call_ctors"]}
    roots = {part: named(references, names) for part, names in PARTS.items() if part not in WHOLE.get(name, [])}
    exported = {item_of[function] for function in graph.exported}
    in_main = references.reached_from(exported, set().union(*roots.values()))
    # The main module reads the data that leads into a part, before the part has come.
    tables = references.reached_from(set().union(*roots.values()), set(references.functions))
    moved = references.literals.keys() - in_main - tables
    plain = linked.read_bytes()
    assert plain.count(references.data) == 1
    linked.write_bytes(plain.replace(references.data, references.data_without(moved)))
    with tempfile.TemporaryDirectory() as folder:
        merged, names, rest, others, text = (Path(folder, each) for each in ("all", "names", "rest", "others", "a.wat"))
        trial = Path(folder, "trial")

        def optimise(module: str, target: str, tries: Sequence[int] = RUN_BYTES[:1]) -> None:
            text.write_text(module)
            binaryen("wasm-opt", "-Os", *FOR_GZIP, "--strip-debug", "--strip-producers", text, "-o", target)
            disassembled = binaryen("wasm-dis", target)

            def ordered(run_bytes: int) -> bytes:
                text.write_text(in_order(disassembled, like_after_like(Path(target), run_bytes)))
                binaryen("wasm-opt", *ONLY_STACK_IR, text, "-o", trial)
                return trial.read_bytes()

            Path(target).write_bytes(min(map(ordered, tries), key=lambda module: len(zlib.compress(module, 9))))
            pad_calls(Path(target))

        # Templates make many equal functions, and each that a part calls would be an export.
        binaryen("wasm-opt", "-g", "--duplicate-function-elimination", "--optimize-level=2", linked, "-o", merged)
        survivors = graph.survivors_in(CallGraph(merged))

        def functions_in(items: set[Item]) -> set[str]:
            return {survivors[name_of[item]] for item in items if name_of.get(item) in survivors}

        def ways_into(root: Item) -> set[Item]:
            return {root} if root[0] == CODE else references.edges[root]

        part_of = {each: part for part in roots for root in roots[part] for each in functions_in(ways_into(root))}
        staying = functions_in(in_main)
        names.write_text("\n".join(sorted(set(survivors.values()) - staying)))
        split = ["-g", "--split-funcs", f"@{names}", "--export-prefix", "%"]
        binaryen("wasm-split", *split, merged, "-o1", rest, "-o2", others)
        numbers: dict[str, int] = {}
        secondary = binaryen("wasm-dis", others)
        primary = with_parts_named(binaryen("wasm-dis", rest), secondary, part_of)
        optimise(with_short_names(primary, numbers), f"{name}.wasm", RUN_BYTES)
        # Each part has its own copy of what it shares with others.
        whole = with_short_names(secondary, numbers)

        def own_items(part: str) -> set[Item]:
            # What the main module's data points at in another part is that part's.
            foreign = {item for other in roots.values() for item in other - roots[part] if item[0] != CODE}
            reached = references.reached_from(roots[part], in_main | foreign)
            return reached - own_items(FOLLOWS[part]) if part in FOLLOWS else reached

        for part in filter(roots.get, roots):
            own = own_items(part)
            literals = [references.literals[item] for item in own & moved]
            optimise(with_literals(with_only(whole, functions_in(own)), literals), f"{name}.{part}.wasm")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
