"""Orders a module's functions so that each is like those just before it, which are all that gzip can refer to."""

from collections import Counter, defaultdict, deque
from pathlib import Path

import numpy as np
from pad_calls import HEADER_BYTES
from wasm_references import CODE, Reader

WINDOW_BYTES = 24_000
# A run that more functions have is always within reach.
MOST_OWNERS = 300


def bodies_of(module: Path) -> list[bytes]:
    file = Reader(module.read_bytes())
    file.take(HEADER_BYTES)
    code = next(section for kind, section in file.sections() if kind == CODE)
    return [code.data[code.skip_sized() : code.at] for _ in range(code.number())]


def like_after_like(module: Path, run_bytes: int) -> list[int]:
    """Positions among the functions that it defines. The next is the one with most of its rare runs in the window."""
    bodies = bodies_of(module)
    owners: dict[bytes, list[int]] = defaultdict(list)
    for function, body in enumerate(bodies):
        for run in dict.fromkeys(body[at : at + run_bytes] for at in range(len(body) - run_bytes + 1)):
            owners[run].append(function)
    shared = [np.array(functions) for functions in owners.values() if 1 < len(functions) < MOST_OWNERS]
    weights = [round(1000 / len(functions) ** 0.3) for functions in shared]
    runs: list[list[int]] = [[] for _ in bodies]
    for each, functions in enumerate(shared):
        for function in functions:
            runs[function].append(each)
    totals = np.array([3000 + sum(weights[each] for each in own) for own in runs])
    in_window: Counter[int] = Counter()
    matched = np.zeros(len(bodies))

    def count(function: int, change: int) -> None:
        for each in runs[function]:
            in_window[each] += change
            if in_window[each] == max(change, 0):
                matched[shared[each]] += change * weights[each]

    order: list[int] = []
    window: deque[int] = deque()
    window_bytes = 0
    while len(order) < len(bodies):
        chosen = int(np.argmax(matched / totals))
        matched[chosen] = -np.inf
        order.append(chosen)
        window.append(chosen)
        window_bytes += len(bodies[chosen])
        count(chosen, 1)
        while window_bytes > WINDOW_BYTES and len(window) > 1:
            window_bytes -= len(bodies[window[0]])
            count(window.popleft(), -1)
    return order
