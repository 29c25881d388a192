"""The processes that run models for many tests in turn, since starting one costs more than most cases do."""

import atexit
import contextlib
import http.client
import json
import os
import queue
import subprocess
import tempfile
import time
import urllib.parse
from pathlib import Path
from typing import Any

import browser


class NativeCaller:
    """One process of calls.cpp, which gives the protocol."""

    def __init__(self, program: Path) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log)

    def ask(self, *fields: str | Path) -> str | None:
        """None if the process ends before it replies."""
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), b"".join(os.fsencode(field) + b"\0" for field in fields))
        reply = b""
        while not reply.endswith(b"\0"):
            if not (more := os.read(self.process.stdout.fileno(), 1 << 16)):
                return None
            reply += more
        return reply[:-1].decode(errors="replace")

    def close(self) -> str:
        """Says how it ended."""
        self.process.communicate()
        with self.log:
            self.log.seek(0)
            return f"ended with {self.process.returncode}: {self.log.read()[-2000:].decode(errors='replace')}"


class NativeCallers:
    """As many processes as there are threads that call at once. A crash fails one job, and loses one process."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.idle: queue.SimpleQueue[NativeCaller] = queue.SimpleQueue()
        atexit.register(self.close)

    def call(self, device: str, precision: str, model: Path, function: str, calls: list[str]) -> str:
        """The error, which is empty if all went well."""
        try:
            caller = self.idle.get_nowait()
        except queue.Empty:
            caller = NativeCaller(self.program)
        error = caller.ask(device, precision, model, function, str(len(calls)), *calls)
        if error is None:
            return f"the process that ran {model} {caller.close()}"
        self.idle.put(caller)
        return error

    def close(self) -> None:
        while not self.idle.empty():
            self.idle.get().close()


class Chromium:
    """Each page has a new tab, and so its own heap and GPU devices. A page that fails takes the browser with it."""

    # What one page does to the GPU must not cost later pages their adapters.
    FLAGS = ("--disable-gpu-process-crash-limit", "--disable-domain-blocking-for-3d-apis")

    def __init__(self, site: Path) -> None:
        self.site = site
        self.running = contextlib.ExitStack()
        self.port: int | None = None
        atexit.register(self.close)

    def start(self) -> int:
        """The port of its DevTools, which it names in a file once it listens."""
        note = self.running.enter_context(browser.chromium(*self.FLAGS, "about:blank")) / "DevToolsActivePort"
        deadline = time.monotonic() + 120
        while not note.exists() or "\n" not in note.read_text():
            if time.monotonic() > deadline:
                raise TimeoutError("Chromium did not start")
            time.sleep(0.02)
        return int(note.read_text().split()[0])

    def devtools(self, method: str, path: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, f"/json/{path}")
            return connection.getresponse().read()

    def run_page(self, models: Path, query: list[tuple[str, str]], timeout: float) -> Any:
        try:
            self.port = self.port or self.start()
            # A later server may get the same port, with other files under the same names.
            with browser.served(self.site, models, query, may_be_cached=False) as page:
                tab = json.loads(self.devtools("PUT", f"new?{urllib.parse.quote(page.url, safe='')}"))
                result = page.result(timeout)
            self.devtools("GET", f"close/{tab['id']}")
        except BaseException:
            self.close()
            raise
        return result

    def close(self) -> None:
        self.running.close()
        self.port = None
