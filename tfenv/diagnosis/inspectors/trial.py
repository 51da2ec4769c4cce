"""Loads an install and computes with it in a child process, which may crash or hang."""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tfenv.verifier
from tfenv.diagnosis.inspectors.python_env import Environment, reported
from tfenv.runtime.manifest import Recipe
from tfenv.util import process
from tfenv.util.records import dump

_SCRIPT = Path(tfenv.verifier.__file__).parent / "payload" / "compute.py"


@dataclass(frozen=True)
class Trial:
    facts: dict[str, Any]  # as prove.py reports them
    outcome: process.Outcome
    use_gpu: bool

    @property
    def stage(self) -> str:
        return str(self.facts.get("stage", "starting"))


def time_limit() -> int:
    text = os.environ.get("TFENV_TF_VERIFY_TIMEOUT", "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 7 else 180


def try_python(env: Environment, use_gpu: bool) -> Trial:
    # The home folder is replaced, so the user's own packages must be named.
    environ = {**env.environ, "PYTHONUSERBASE": env.user_base or ""}
    return _run([str(env.python), "-B", str(_SCRIPT)], environ, Path(), Recipe(), use_gpu)


def try_library(library: Path, use_gpu: bool) -> Trial:
    return _run(process.python_script(_SCRIPT), os.environ, library.parent, Recipe(library=library.name), use_gpu)


def _run(command: list[str], environ: Mapping[str, str], root: Path, recipe: Recipe, use_gpu: bool) -> Trial:
    job = {"root": os.path.abspath(root), "recipe": dump(recipe), "libraries": [], "symbols": [], "use_gpu": use_gpu}
    # Keras and the driver write below the home folder, and a crash may leave a core file in the current one.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = {**environ, "HOME": home, "KERAS_HOME": home, "CUDA_CACHE_PATH": home, "PYTHONDONTWRITEBYTECODE": "1"}
        env |= {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "TF_CPP_MIN_LOG_LEVEL": "0"}
        if not use_gpu:
            env |= dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "DML_VISIBLE_DEVICES"), "-1")
        outcome = process.run(command, timeout=time_limit(), env=env, cwd=home, stdin=json.dumps(job))
    return Trial(reported(outcome), outcome, use_gpu)
