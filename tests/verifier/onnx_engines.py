"""ONNX engines for the slow tests: the reference evaluator, the oldest onnxruntime, and the web's.

The last two run in a child process, which is installed under the user's cache folder on first
use. It reads one JSON request a line, and answers likewise. Numbers travel as their bytes.
"""

import json
import os
import subprocess
from functools import cached_property
from pathlib import Path

import onnx
from onnx.reference import ReferenceEvaluator

from scorewright.verifier.engines import Engine
from scorewright.verifier.engines.onnx import table_runner
from tests.verifier.workers.onnxruntime_worker import decode, encode

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scorewright-tests"
WORKERS = Path(__file__).parent / "workers"


class Reference(Engine):
    name, suffix, slow = "reference evaluator", ".onnx", True

    def why_unavailable(self):
        return None

    def version(self):
        return onnx.__version__

    def load(self, path, program):
        return table_runner(ReferenceEvaluator(str(path)).run, path, program)

    def close(self):
        pass


class ChildEngine(Engine):
    suffix, slow = ".onnx", True

    def __init__(self):
        self.home = CACHE / f"{self.package}-{self.release}"

    def why_unavailable(self):
        installed = self.home / "installed"
        try:
            if not installed.exists():
                self.home.mkdir(parents=True, exist_ok=True)
                for command in self.installation():
                    subprocess.run(command, check=True, capture_output=True, text=True)
                installed.touch()
        except (OSError, subprocess.CalledProcessError) as error:
            return f"{self.name} could not be installed: {getattr(error, 'stderr', error)}"
        return None

    def version(self):
        return self.release

    def load(self, path, program):
        self.ask({"load": str(path)})

        def session(names, inputs):
            outputs = self.ask({"run": {name: encode(x) for name, x in inputs.items()}})
            return [decode(**outputs[name]) for name in names]

        return table_runner(session, path, program)

    def ask(self, request):
        print(json.dumps(request), file=self.child.stdin, flush=True)
        answer = json.loads(self.child.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["outputs"]

    @cached_property
    def child(self):
        pipe = subprocess.PIPE
        return subprocess.Popen(self.command(), stdin=pipe, stdout=pipe, encoding="utf-8")

    def close(self):
        if child := self.__dict__.pop("child", None):
            child.communicate()


class OldestOnnxRuntime(ChildEngine):
    name, package, release = "onnxruntime 1.12", "onnxruntime", "1.12.0"

    def installation(self):
        # That release has no wheel for a later Python.
        of_pyenv = sorted(Path.home().glob(".pyenv/versions/3.10.*/bin/python"))
        yield [of_pyenv[-1] if of_pyenv else "python3.10", "-m", "venv", self.home]
        pinned = f"{self.package}=={self.release}"
        yield [self.home / "bin/pip", "install", "--no-compile", pinned, "numpy<2"]

    def command(self):
        return [self.home / "bin/python", WORKERS / "onnxruntime_worker.py"]


class OnnxRuntimeWeb(ChildEngine):
    name, package, release = "onnxruntime-web", "onnxruntime-web", "1.31.1"

    def installation(self):
        pinned = f"{self.package}@{self.release}"
        yield ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", self.home, pinned]

    def command(self):
        return ["node", WORKERS / "web_worker.cjs", self.home / "node_modules" / self.package]


OTHER_ENGINES = (Reference(), OldestOnnxRuntime(), OnnxRuntimeWeb())
