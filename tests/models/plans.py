"""Asks `weft inspect` about a model's plan."""

import json
import tempfile

import hosts
import numpy as np


def devices(model, call, device):
    """Where the steps of this call run, if it is planned for `device`."""
    with tempfile.TemporaryDirectory() as folder:
        for i, array in enumerate(call):
            np.save(f"{folder}/{i}.npy", array)
        flags = [f"--input=@{folder}/{i}.npy" for i in range(len(call))]
        done = hosts.weft("inspect", model, "--plan", "--json", f"--device={device}", *flags)
    assert done.returncode == 0, done.stderr
    return {step["device"] for step in json.loads(done.stdout)["plan"]["steps"]}
