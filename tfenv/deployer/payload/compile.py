"""Compiles the source files named on standard input, to bytecode that stays valid when a copy changes file times."""

import contextlib
import json
import py_compile
import sys
import warnings

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for source, target, name in json.load(sys.stdin):
        # Packages ship templates and Python 2 files, which are never imported.
        with contextlib.suppress(py_compile.PyCompileError):
            py_compile.compile(
                source, target, name, True, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH
            )
