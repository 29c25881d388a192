"""Has Chromium replay the kernel table for kernel_test.cpp: replay.py DEVICE SITE FOLDER"""

import sys
from pathlib import Path

from browser import run_page

site, folder = map(Path, sys.argv[2:])
for name, outcome in run_page(site, folder, [("script", "replay"), ("device", sys.argv[1])], timeout=900).items():
    if isinstance(outcome, str):
        (folder / f"{name}.error").write_text(outcome)
        continue
    for call, results in enumerate(outcome):
        for position, digits in enumerate(results):
            (folder / f"{name}.{call}.{position}").write_bytes(bytes.fromhex(digits))
