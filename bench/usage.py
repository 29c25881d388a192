"""What a command takes of the machine."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

MEASURE = """import resource, subprocess, sys
code = subprocess.run(sys.argv[1:], capture_output=True).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print([code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10])"""


class Usage(NamedTuple):
    code: int
    seconds: float
    megabytes: int  # at its peak


def usage_of(*command: str | Path) -> Usage:
    # Through a small process, as a child's peak starts from its parent's.
    return Usage(*json.loads(subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *command])))
