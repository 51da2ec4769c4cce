"""Finds the dotted names that one script or notebook takes from outside its project, and how much it needs each."""

import ast
import warnings
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from tfenv.projects.code import guards, pythons
from tfenv.projects.code.guards import FRAMEWORKS
from tfenv.request.code import Need, Use

_MODEL_MAKERS = {"Sequential": "Sequential", "Model": "Model", "load_model": "Model"}
_ONLY_SEQUENTIAL = {"add", "pop", "predict_classes", "predict_proba"}  # a loaded model that has these is a Sequential
_LITERALS = (ast.List, ast.Dict, ast.Set, ast.Tuple, ast.ListComp, ast.DictComp, ast.JoinedStr)
_OTHER_KIND = ""

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass
class Reading:
    """What one file shows. The uses include the standard library's, and are REQUIRED or OPTIONAL."""

    uses: list[Use] = field(default_factory=list)  # in the order of their places. A name may come more than once
    under_optional_import: list[Use] = field(default_factory=list)  # the uses that only their import makes optional
    assigned: set[str] = field(default_factory=set)  # as np.float = float assigns numpy.float
    least_python: tuple[pythons.Version, str] | None = None  # with the place that shows it
    python_2: str = ""  # the first place that only Python 2 can parse
    errors: list[str] = field(default_factory=list)  # the place of each other source or cell that does not parse


@dataclass(frozen=True)
class _Alias:
    name: str
    imported: int
    optional: bool


Scope = ChainMap[str, _Alias | None]  # None for a variable that holds something else


def parse(source: str) -> ast.Module:
    """The source's tree. Raises SyntaxError for whatever keeps Python from parsing it, and never warns."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as problem:
        raise SyntaxError(str(problem)) from problem


def read_source(file: str, cells: Iterable[tuple[int, str]], is_own: Callable[[str], bool]) -> Reading:
    """Reads a notebook's numbered cells, or a script as cell 0.

    `is_own` says whether an imported dotted name is the project's. A relative one comes with its leading dots.
    """
    reader = _Reader(file, is_own)
    for cell, source in cells:
        reader.read_cell(cell, source)
    return reader.finish()


class _Reader:
    """Walks statements in the order that they run: a function's body comes after the scope that defines it."""

    def __init__(self, file: str, is_own: Callable[[str], bool]) -> None:
        self.file = file
        self.is_own = is_own
        self.reading = Reading()
        self.cell = 0
        self.source = ""
        self.scope: Scope = ChainMap()
        self.around_class: Scope | None = None  # what the methods of the current class see
        self.need = Need.REQUIRED
        self.in_function = False
        self.evaluates_annotations = True
        self.functions: deque[tuple[Function, Scope, Need, int, str]] = deque()
        self.first_places: dict[tuple[_Alias, Need], tuple[int, int]] = {}  # each a cell and a line
        self.kinds: dict[str, set[str]] = {}  # by variable, the Keras classes that it is bound to, or _OTHER_KIND
        self.calls: dict[tuple[str, str, Need], tuple[int, int]] = {}  # the cell and line, by variable and method

    def read_cell(self, cell: int, source: str) -> None:
        self.cell, self.source = cell, source
        try:
            tree = parse(source)
        except SyntaxError as problem:
            place = self.place(problem.lineno or 1)
            if pythons.is_python_2_error(problem, source):
                self.reading.python_2 = self.reading.python_2 or place
            else:
                self.reading.errors.append(place)
        else:
            self.visit_body(tree)

    def finish(self) -> Reading:
        self.in_function = True
        while self.functions:
            function, outer, self.need, self.cell, self.source = self.functions.popleft()
            self.scope = outer.new_child({each.arg: None for each in _parameters(function)})
            self.visit_body(function)
        self.take_method_calls()
        for (alias, need), (cell, line) in sorted(self.first_places.items(), key=lambda item: item[1]):
            use = Use(name=alias.name, file=self.file, cell=cell, line=line, need=need, imported=alias.imported)
            self.reading.uses.append(replace(use, need=Need.OPTIONAL) if alias.optional else use)
            if alias.optional and need is Need.REQUIRED:
                self.reading.under_optional_import.append(use)
        return self.reading

    def take_method_calls(self) -> None:
        """Counts a call on a variable that holds a Keras model as a use of its class's member."""
        for (variable, method, need), place in self.calls.items():
            kinds = self.kinds.get(variable) or {_OTHER_KIND}
            if _OTHER_KIND not in kinds and f"{variable}.{method}" not in self.kinds:
                kind = max(kinds, key=lambda name: (name.endswith("Sequential"), name))  # it has all of Model's too
                if method in _ONLY_SEQUENTIAL:
                    kind = kind.replace(".Model", ".Sequential")
                self.first_places.setdefault((_Alias(f"{kind}.{method}", 1, optional=False), need), place)

    def visit_body(self, node: ast.Module | Function) -> None:
        try:
            self.visit(*_listed(node.body))
        except RecursionError:
            self.reading.errors.append(self.place(getattr(node, "lineno", 1)))

    def visit(self, *nodes: object) -> None:
        for node in nodes:
            if visitor := _VISITORS.get(type(node).__name__):
                visitor(self, node)
            elif isinstance(node, ast.AST):
                self.visit_children(node)

    def visit_children(self, node: ast.AST) -> None:
        if version := pythons.FIRST_WITH_NODE.get(type(node).__name__):
            self.needs_python(version, node)
        for name in node._fields:
            self.visit(*_listed(getattr(node, name, None)))

    @contextmanager
    def within(self, **state: object) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(before)

    def place(self, line: int) -> str:
        return Use(name="", file=self.file, cell=self.cell, line=line).place

    def needs_python(self, version: pythons.Version | None, node: ast.AST) -> None:
        if version and (not self.reading.least_python or version > self.reading.least_python[0]):
            self.reading.least_python = version, self.place(getattr(node, "lineno", 1))

    def use(self, alias: _Alias, line: int) -> None:
        place = self.cell, line
        self.first_places[alias, self.need] = min(place, self.first_places.get((alias, self.need), place))

    def resolve(self, node: ast.expr) -> _Alias | None:
        """What a chain of attributes stands for. It ends at a constant, such as FLAGS, whose members are data."""
        variable, *members = _chain(node) or [""]
        alias = self.scope.get(variable)
        if not alias or not members:
            return alias
        name = alias.name
        for member in members:
            if "." in name and name.rpartition(".")[2].isupper():
                break
            name += f".{member}"
        return _Alias(name, alias.imported, alias.optional)

    def take_import(self, name: str, variable: str, stands_for: str, line: int) -> None:
        if self.is_own(name):
            self.scope[variable] = None
            return
        optional = self.need is Need.OPTIONAL
        self.use(_Alias(name, name.count(".") + 1, optional), line)
        known = self.scope.get(variable)
        if not known or known.name != stands_for or known.optional:
            self.scope[variable] = _Alias(stands_for, stands_for.count(".") + 1, optional)

    def on_Import(self, node: ast.Import) -> None:
        for each in node.names:
            top = each.name.partition(".")[0]
            self.take_import(each.name, each.asname or top, each.name if each.asname else top, node.lineno)

    def on_ImportFrom(self, node: ast.ImportFrom) -> None:
        for each, name in zip(node.names, guards.imported_by([node]), strict=True):
            self.take_import(name, each.asname or each.name, name, each.lineno)
            if name == "__future__.annotations":
                self.evaluates_annotations = False

    def on_Constant(self, node: ast.Constant) -> None:
        """A constant has no children."""

    def on_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self.scope[node.id] = None

    def on_Attribute(self, node: ast.Attribute) -> None:
        alias = self.resolve(node)
        if alias and isinstance(node.ctx, ast.Load):
            self.use(alias, node.lineno)
            return
        if alias and alias != self.resolve(node.value):
            self.reading.assigned.add(alias.name)
        self.visit(node.value)

    def on_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if isinstance(node, ast.AnnAssign):
            self.take_annotation(node.annotation, is_evaluated=not self.in_function)
        if not node.value:
            return
        alias, kind = self.resolve(node.value), self.kind_of(node.value)
        self.visit(node.value, *targets)
        for target in targets:
            kinds = self.kinds.setdefault(".".join(_chain(target)), set())
            if kind is not None:
                kinds.add(kind)
            if alias and isinstance(target, ast.Name):
                self.scope[target.id] = replace(alias, optional=alias.optional or self.need is Need.OPTIONAL)

    on_AnnAssign = on_Assign

    def kind_of(self, value: ast.expr) -> str | None:
        """The Keras class that an expression makes, _OTHER_KIND if it makes something else, or None if unknown."""
        if not isinstance(value, ast.Call):
            return _OTHER_KIND if isinstance(value, _LITERALS) else None
        if isinstance(value.func, ast.Attribute) and isinstance(value.func.value, ast.Call):  # Net().to(device)
            return _OTHER_KIND if self.kind_of(value.func.value) == _OTHER_KIND else None
        maker = self.resolve(value.func)
        if not maker:
            return _OTHER_KIND if guards.last_name(value.func)[:1].isupper() else None
        parts = maker.name.split(".")
        if parts[0] in FRAMEWORKS and parts[-1] in _MODEL_MAKERS and "keras" in maker.name:
            home = "tensorflow.keras" if parts[0] == "tensorflow" else f"{parts[0]}.models"  # Keras 2.0 has no other
            return f"{home}.{_MODEL_MAKERS[parts[-1]]}"
        return _OTHER_KIND

    def on_Call(self, node: ast.Call) -> None:
        *variable, method = _chain(node.func) or [""]
        if variable and not self.scope.get(variable[0]):
            self.calls.setdefault((".".join(variable), method, self.need), (self.cell, node.lineno))
        self.visit(node.func, *node.args, *[each.value for each in node.keywords])

    def on_JoinedStr(self, node: ast.JoinedStr) -> None:
        if not self.reading.least_python and pythons.is_self_documenting(node, self.source):
            self.needs_python((3, 8), node)
        self.visit(*node.values)

    def take_annotation(self, annotation: ast.expr | None, *, is_evaluated: bool = True) -> None:
        if annotation and is_evaluated and self.evaluates_annotations:
            self.visit(annotation)
            if self.need is Need.REQUIRED:
                self.needs_python(pythons.first_with_annotation(annotation), annotation)

    def on_FunctionDef(self, node: Function) -> None:
        self.visit(*node.args.defaults, *node.args.kw_defaults)
        if node.args.posonlyargs:
            self.needs_python((3, 8), node)
        if not isinstance(node, ast.Lambda):
            self.visit(*node.decorator_list)
            for annotation in (*(each.annotation for each in _parameters(node)), node.returns):
                self.take_annotation(annotation)
            self.scope[node.name] = None
        outer = self.scope if self.around_class is None else self.around_class
        self.functions.append((node, outer, self.need, self.cell, self.source))

    on_AsyncFunctionDef = on_Lambda = on_FunctionDef

    def on_ClassDef(self, node: ast.ClassDef) -> None:
        self.visit(*node.decorator_list, *node.bases, *node.keywords)
        outer = self.scope if self.around_class is None else self.around_class
        with self.within(scope=self.scope.new_child(), around_class=outer):
            self.visit(*node.body)
        self.scope[node.name] = None

    def on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        with self.within(scope=self.scope.new_child()):
            for each in node.generators:
                self.visit(each.iter, each.target, *each.ifs)
            self.visit(*((node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)))

    on_SetComp = on_GeneratorExp = on_DictComp = on_ListComp

    def on_For(self, node: ast.For) -> None:
        self.visit(node.iter, node.target, *node.body, *node.orelse)

    def on_With(self, node: ast.With) -> None:
        self.visit(*node.items)
        with self.within(need=Need.OPTIONAL if guards.suppresses(node) else self.need):
            self.visit(*node.body)

    def on_If(self, node: ast.If | ast.IfExp) -> None:
        branches = [_listed(node.body), _listed(node.orelse)]
        if guards.is_about_the_setup(node.test):
            self.take_alternatives([(branch, Need.OPTIONAL) for branch in ([node.test], *branches)])
        else:
            self.visit(node.test, *branches[0], *branches[1])

    on_IfExp = on_If

    def on_Try(self, node: ast.Try) -> None:
        need = Need.OPTIONAL if guards.copes(node, self.is_own, in_function=self.in_function) else self.need
        handlers = [([each], Need.OPTIONAL if guards.is_guard(each) else self.need) for each in node.handlers]
        self.take_alternatives([([*node.body, *node.orelse], need), *handlers])
        self.visit(*node.finalbody)

    def on_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self.visit(node.type)
        self.scope[node.name or ""] = None
        self.visit(*node.body)

    def take_alternatives(self, branches: Iterable[tuple[Sequence[ast.AST], Need]]) -> None:
        """Visits branches of which one runs. A variable keeps the first alias that any of them gives it."""
        bound: dict[str, _Alias | None] = {}
        for body, need in branches:
            own: dict[str, _Alias | None] = {}
            with self.within(scope=self.scope.new_child(own), need=need):
                self.visit(*body)
            bound |= {variable: bound.get(variable) or alias for variable, alias in own.items()}
        self.scope.update(bound)


_VISITORS: dict[str, Callable[[_Reader, Any], None]] = {
    name.removeprefix("on_"): method for name, method in vars(_Reader).items() if name.startswith("on_")
}


def _chain(node: ast.expr) -> list[str]:
    """The parts of a.b.c; none for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else []


def _listed(part: Any) -> list[Any]:
    return part if isinstance(part, list) else [part]


def _parameters(function: Function) -> list[ast.arg]:
    given = function.args
    return list(filter(None, (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)))
