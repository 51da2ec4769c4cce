"""Lists the dotted names under `tensorflow` or `keras`, for scripts/index_names. Runs in the release's own Python.

Usage: index_names_child.py OUTPUT ROOT...

The output is JSON, with each name's kind and a number that the names of one object share. The kinds are:
  module, class   its members are listed too
  partial, file   a module with some of its members listed, or with none
  own, method     another thing that TensorFlow or Keras defines
  link, foreign   an imported module, of theirs or of another package
  value           anything else
"""

import importlib
import inspect
import json
import os
import re
import sys
from pathlib import Path

# Trees of which only the packages are opened. A module in them is listed from its file, and is never imported.
PRIVATE = re.compile(
    r"keras\.(src|protobuf|benchmarks|integration_test|tests|tools)\b"
    r"|tensorflow\.(?!python\.keras\b)(\w+\.)*(python|core|compiler|examples|tools|tsl|security|toco|kernel_tests)\b"
)
# Trees that are not opened: copies of the public API, C++ headers, and what sets up another Keras backend.
UNOPENED = re.compile(
    r".*\.(_(?!_)\w+|api|include|xla_aot_runtime_src|compat\.v\d\.compat\.v\d|\w+_test|\w*benchmarks?|cntk_backend|theano_backend)"
    r"|tensorflow\.v\d|keras\.src\.backend\.(jax|torch|openvino|numpy)"
)
GENERATED = re.compile(r"/(_?api|_tf_keras)/|/tensorboard/summary/")  # the files of the public API
PLAIN_VALUES = (type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset)


class Walk:
    def __init__(self):
        self.names = {}
        self.objects = []  # kept alive, so that no two share an id

    def note(self, name, kind, value=None):
        self.objects.append(value)
        self.names[name] = [kind, 0 if isinstance(value, PLAIN_VALUES) else id(value)]

    def module(self, name, modules, folders, above=()):
        """Lists what `name` has by attribute or by import, which may reach two different modules."""
        folders = [*folders, *(folder for module in modules for folder in attribute(module, "__path__", ()))]
        values = {key: value for module in reversed(modules) for key, value in attributes(module).items()}
        files = submodules(folders)
        loaded = {
            key[len(name) + 1 :] for key in list(sys.modules) if key.startswith(name) and key.rpartition(".")[0] == name
        }
        above = (*above, *(attribute(module, "__file__") for module in modules))
        for key in sorted({*values, *files, *loaded}):
            child = f"{name}.{key}"
            if key in files or key in loaded:
                self.submodule(child, values.get(key), files.get(key, []), above)
            elif is_api_module(child, values[key]) and attribute(values[key], "__file__") not in above:
                self.note(child, "module", values[key])
                self.module(child, [values[key]], [], above)
            else:
                self.value(child, values[key])

    def submodule(self, name, value, folders, above):
        is_package = folders or attribute(sys.modules.get(name), "__path__")
        if UNOPENED.fullmatch(name) or (PRIVATE.match(name) and not is_package):
            self.note(name, "file", value)
            return
        modules = [value] if inspect.ismodule(value) else []
        if not name.startswith("tensorflow.contrib.") or (not modules and has_code(folders)):
            modules += [module for module in [imported(name)] if module is not None and module is not value]
        if not modules and not folders:
            self.note(name, "file", value)
            return
        complete = modules or not has_code(folders)
        self.note(name, "module" if complete else "partial", modules[0] if value is None and modules else value)
        self.module(name, modules, folders, above)

    def value(self, name, value):
        origin = attribute(value, "__name__" if inspect.ismodule(value) else "__module__")
        own = isinstance(origin, str) and origin.startswith(("tensorflow", "keras"))
        if inspect.ismodule(value):
            self.note(name, "link" if own else "foreign", value)
        elif inspect.isclass(value) and name.endswith((".Model", ".Sequential")) and hasattr(value, "fit"):
            self.note(name, "class", value)
            for key in dir(value):
                self.note(f"{name}.{key}", "method" if inspect.isroutine(attribute(value, key)) else "value")
        else:
            self.note(name, "own" if own else "value", value)


def attribute(owner, key, default=None):
    try:
        return getattr(owner, key)
    except Exception:  # a lazy loader raises what its import does
        return default


def attributes(module):
    """A module's attributes. A lazy loader or a deprecation wrapper lists only some of them in each place."""
    try:
        keys = {*dir(module), *vars(module), *attribute(module, "__all__", ())}
    except ImportError:  # a lazy loader with nothing to load, as tensorflow.compat.v1.layers is beside Keras 3
        return {}
    keys.update(attribute(module, "_tfmw_public_apis") or (), dir(sys.modules.get(attribute(module, "__name__"))))
    absent = object()
    found = {key: attribute(module, key, absent) for key in sorted(keys) if not key.startswith("__")}
    return {key: value for key, value in found.items() if value is not absent}


def is_api_module(name, value):
    """Whether an attribute is a module of the API, and not one that its parent happens to import."""
    if not inspect.ismodule(value) or UNOPENED.fullmatch(name) or PRIVATE.match(name):
        return False
    if type(value).__name__ == "KerasLazyLoader":  # it has no file where it has nothing to load
        return True
    if name.rpartition(".")[0] == "tensorflow":  # tensorflow.losses is a hand-written module in 2.2 to 2.5
        return True
    if re.fullmatch(r"tensorflow\.contrib(\.\w+){0,2}", name):
        return attribute(value, "__name__", "").startswith(("tensorflow.contrib", "tensorflow_core.contrib"))
    return name.startswith("tensorflow.") and bool(GENERATED.search(attribute(value, "__file__") or ""))


def submodules(folders):
    """What can be imported from the folders: a package with its own folders, and a module with none."""
    found = {}
    for folder in dict.fromkeys(map(Path, folders)):
        for path in folder.iterdir() if folder.is_dir() else ():
            key = path.name.partition(".")[0]
            if key.isidentifier() and key not in ("__init__", "__pycache__", "__main__"):
                if path.is_dir() and any(path.rglob("*.py")):
                    found.setdefault(key, []).append(path)
                elif path.suffix in (".py", ".so"):
                    found.setdefault(key, [])
    return found


def has_code(folders):
    files = [folder / "__init__.py" for folder in folders]
    return any(file.exists() and file.stat().st_size for file in files)


def imported(name):
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit):
        return None


def main(output, *roots):
    walk = Walk()
    modules = {root: importlib.import_module(root) for root in roots}
    for root, module in modules.items():
        walk.note(root, "module", module)
        walk.module(root, [module], [])
    Path(output).write_text(json.dumps({"keras": modules["keras"].__version__, "names": walk.names}))
    os._exit(0)  # old releases can crash while they shut down


if __name__ == "__main__":
    main(*sys.argv[1:])
