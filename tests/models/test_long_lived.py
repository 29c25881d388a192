"""A process that serves many tests does not pass one's trouble on to the next."""

import hosts
from command import DIGITS
from long_lived import NativeCallers


def test_a_crash_fails_one_job_and_names_it(tmp_path):
    callers = NativeCallers(hosts.BUILD / "native/weft_calls")
    assert callers.call("cpu", "f32", tmp_path / "absent.onnx", "", []).startswith("io: ")
    assert callers.call("cpu", "f32", DIGITS, "", []) == ""
    assert callers.idle.qsize() == 1

    caller = callers.idle.get()
    caller.process.kill()
    callers.idle.put(caller)
    assert f"{DIGITS} ended with -9" in callers.call("cpu", "f32", DIGITS, "", [])
    assert callers.call("cpu", "f32", DIGITS, "", []) == ""
