"""Finds the dotted names that one script or notebook takes from outside its project, and how much it needs each."""

import ast
import re
import warnings
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from tfenv.projects.code import pythons
from tfenv.request.code import Need, Use

FRAMEWORKS = frozenset({"tensorflow", "keras", "tf_keras"})

_MISSING_NAME = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_ANY_ERROR = {"Exception", "BaseException"}
_EXITS = {"exit", "_exit", "quit"}
_LONGEST_GUARD = 15  # lines other than imports. A longer `try` that catches everything wraps a program
_ABOUT_THE_SETUP = re.compile(
    r"(?i)version|platform|colab|^(hasattr|find_spec|TYPE_CHECKING|nt|posix|(is_|_)?(py|python|tf|keras)_?[123]\d*)$"
)
_MODEL_MAKERS = {"Sequential": "Sequential", "Model": "Model", "load_model": "Model"}
_ONLY_SEQUENTIAL = {"add", "pop", "predict_classes", "predict_proba"}  # a loaded model that has these is a Sequential
_LITERALS = (ast.List, ast.Dict, ast.Set, ast.Tuple, ast.ListComp, ast.DictComp, ast.JoinedStr)
_OTHER_KIND = ""

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass
class Reading:
    """What one file shows. The uses include the standard library's, and are REQUIRED or OPTIONAL."""

    uses: dict[tuple[str, Need], Use] = field(default_factory=dict)
    # The uses that are optional only because their import is.
    under_optional_import: dict[str, Use] = field(default_factory=dict)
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
        for (variable, method, need), (cell, line) in self.calls.items():
            self.need, self.cell = need, cell
            kinds = self.kinds.get(variable) or {_OTHER_KIND}
            if _OTHER_KIND not in kinds and f"{variable}.{method}" not in self.kinds:
                kind = max(kinds, key=lambda name: (name.endswith("Sequential"), name))  # it has all of Model's too
                if method in _ONLY_SEQUENTIAL:
                    kind = kind.replace(".Model", ".Sequential")
                self.use(_Alias(f"{kind}.{method}", 1, optional=False), line)
        return self.reading

    def visit_body(self, node: ast.Module | Function) -> None:
        try:
            self.visit(*node.body) if isinstance(node.body, list) else self.visit(node.body)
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
            child = getattr(node, name, None)
            self.visit(*child) if isinstance(child, list) else self.visit(child)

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
        need = Need.OPTIONAL if alias.optional else self.need
        known = self.reading.uses.get((alias.name, need))
        is_new_under_optional = need > self.need and alias.name not in self.reading.under_optional_import
        if known and (known.cell, known.line) <= (self.cell, line) and not is_new_under_optional:
            if alias.imported > known.imported:
                self.reading.uses[alias.name, need] = replace(known, imported=alias.imported)
            return
        imported = max(alias.imported, known.imported if known else 0)
        use = Use(name=alias.name, file=self.file, cell=self.cell, line=line, need=need, imported=imported)
        self.reading.uses[alias.name, need] = min(use, known or use, key=lambda each: (each.cell, each.line))
        if is_new_under_optional:
            self.reading.under_optional_import[alias.name] = use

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
        for each, name in zip(node.names, _imported_by([node]), strict=True):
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
        maker = self.resolve(value.func)
        if not maker:
            return _OTHER_KIND if _last_name(value.func)[:1].isupper() else None
        parts = maker.name.split(".")
        if parts[0] in FRAMEWORKS and parts[-1] in _MODEL_MAKERS and "keras" in maker.name:
            return f"{parts[0].replace('tensorflow', 'tensorflow.keras')}.{_MODEL_MAKERS[parts[-1]]}"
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
            self.visit(node.key, node.value) if isinstance(node, ast.DictComp) else self.visit(node.elt)

    on_SetComp = on_GeneratorExp = on_DictComp = on_ListComp

    def on_For(self, node: ast.For) -> None:
        self.visit(node.iter, node.target, *node.body, *node.orelse)

    def on_With(self, node: ast.With) -> None:
        self.visit(*node.items)
        calls = [each.context_expr for each in node.items if isinstance(each.context_expr, ast.Call)]
        suppressed = {_last_name(error) for call in calls if _last_name(call.func) == "suppress" for error in call.args}
        with self.within(need=Need.OPTIONAL if suppressed & (_MISSING_NAME | _ANY_ERROR) else self.need):
            self.visit(*node.body)

    def on_If(self, node: ast.If | ast.IfExp) -> None:
        branches = [part if isinstance(part, list) else [part] for part in (node.body, node.orelse)]
        if _is_about_the_setup(node.test):
            self.take_alternatives([(branch, Need.OPTIONAL) for branch in ([node.test], *branches)])
        else:
            self.visit(node.test, *branches[0], *branches[1])

    on_IfExp = on_If

    def on_Try(self, node: ast.Try) -> None:
        guards = [handler for handler in node.handlers if _caught(handler) & (_MISSING_NAME | _ANY_ERROR)]
        need = Need.OPTIONAL if guards and self.copes(node, guards) else self.need
        handlers = [([each], Need.OPTIONAL if each in guards else self.need) for each in node.handlers]
        self.take_alternatives([([*node.body, *node.orelse], need), *handlers])
        self.visit(*node.finalbody)

    def on_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self.visit(node.type)
        self.scope[node.name or ""] = None
        self.visit(*node.body)

    def copes(self, node: ast.Try, guards: Sequence[ast.ExceptHandler]) -> bool:
        """Whether the program goes on without what the body of this `try` names."""
        tried = self.third_party_modules(node.body)
        if tried and any(self.third_party_modules(guard.body) for guard in guards):
            return False  # one of the two must be there
        if all(_gives_up(guard) for guard in guards):  # a function that does so is one feature among others
            return self.in_function and bool(tried) and not tried & FRAMEWORKS
        work = [each for each in node.body if not isinstance(each, ast.Import | ast.ImportFrom)]
        lines = sum((each.end_lineno or each.lineno) - each.lineno + 1 for each in work)
        return lines <= _LONGEST_GUARD or any(_caught(guard) & _MISSING_NAME for guard in guards)

    def third_party_modules(self, body: Iterable[ast.stmt]) -> set[str]:
        return {name.partition(".")[0] for name in _imported_by(body) if not self.is_own(name)} - pythons.STANDARD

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


def _last_name(node: ast.AST) -> str:
    return getattr(node, "id", "") or getattr(node, "attr", "")


def _parameters(function: Function) -> list[ast.arg]:
    given = function.args
    return list(filter(None, (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)))


def _imported_by(body: Iterable[ast.stmt]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                yield "." * node.level + ".".join(filter(None, (node.module, each.name.strip("*"))))


def _caught(handler: ast.ExceptHandler) -> set[str]:
    return set(map(_last_name, ast.walk(handler.type))) if handler.type else _ANY_ERROR


def _gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return _last_name(last.value.func) in _EXITS
    return isinstance(last, ast.Raise)


def _is_about_the_setup(test: ast.expr) -> bool:
    """Whether a condition asks about a version, the system or the presence of a name."""
    words = (node.value if isinstance(node, ast.Constant) else _last_name(node) for node in ast.walk(test))
    return any(isinstance(word, str) and _ABOUT_THE_SETUP.search(word) for word in words)
