"""Tells the statements that let a program go on without a name: `try`, `suppress`, and tests of the setup."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator

from tfenv.projects.code import pythons

FRAMEWORKS = frozenset({"tensorflow", "keras", "tf_keras"})

_MISSING_NAME = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_ANY_ERROR = {"Exception", "BaseException"}
_EXITS = {"exit", "_exit", "quit"}
_LONGEST_GUARD = 15  # lines other than imports. A longer `try` that catches everything wraps a program
_ABOUT_THE_SETUP = re.compile(
    r"(?i)(?<!con)(?<!in)version|platform|colab"
    r"|^(hasattr|find_spec|TYPE_CHECKING|nt|posix|(is_|_)?(py|python|tf|keras)_?[123]\d*)$"
)


def is_guard(handler: ast.ExceptHandler) -> bool:
    """Whether a handler catches the error of a missing module or attribute."""
    return bool(_caught(handler) & (_MISSING_NAME | _ANY_ERROR))


def copes(node: ast.Try, is_own: Callable[[str], bool], *, in_function: bool) -> bool:
    """Whether the program goes on without what the body of a `try` names."""

    def third_party(body: Iterable[ast.stmt]) -> set[str]:
        return {name.partition(".")[0] for name in imported_by(body) if not is_own(name)} - pythons.STANDARD

    guards = list(filter(is_guard, node.handlers))
    tried = third_party(node.body)
    if not guards or (tried and any(third_party(guard.body) for guard in guards)):  # one of the two must be there
        return False
    if all(map(_gives_up, guards)):  # a function that refuses without a package is one feature among others
        return in_function and bool(tried) and not tried & FRAMEWORKS
    work = [each for each in node.body if not isinstance(each, ast.Import | ast.ImportFrom)]
    lines = sum((each.end_lineno or each.lineno) - each.lineno + 1 for each in work)
    return lines <= _LONGEST_GUARD or any(_caught(guard) & _MISSING_NAME for guard in guards)


def suppresses(node: ast.With) -> bool:
    """Whether a `with` statement suppresses the error of a missing module or attribute."""
    calls = [each.context_expr for each in node.items if isinstance(each.context_expr, ast.Call)]
    errors = {last_name(error) for call in calls if last_name(call.func) == "suppress" for error in call.args}
    return bool(errors & (_MISSING_NAME | _ANY_ERROR))


def is_about_the_setup(test: ast.expr) -> bool:
    """Whether a condition asks about a version, the system or the presence of a name."""
    words = (node.value if isinstance(node, ast.Constant) else last_name(node) for node in ast.walk(test))
    return any(isinstance(word, str) and _ABOUT_THE_SETUP.search(word) for word in words)


def imported_by(body: Iterable[ast.stmt]) -> Iterator[str]:
    """The dotted names that these statements import. A relative one keeps its leading dots."""
    for node in body:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                yield "." * node.level + ".".join(filter(None, (node.module, each.name.strip("*"))))


def last_name(node: ast.AST) -> str:
    """The c of a.b.c, or a variable's name; empty for any other node."""
    return getattr(node, "id", "") or getattr(node, "attr", "")


def _caught(handler: ast.ExceptHandler) -> set[str]:
    return set(map(last_name, ast.walk(handler.type))) if handler.type else _ANY_ERROR


def _gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return last_name(last.value.func) in _EXITS
    return isinstance(last, ast.Raise)
