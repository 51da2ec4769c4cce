"""What a source shows of the Python that it needs: Python 2's syntax and modules, and what came after 3.7."""

import ast
import re
import sys
from functools import lru_cache

Version = tuple[int, int]

# Source: Python 2.7's module index, less the names that Python 3 kept.
ONLY_IN_PYTHON_2 = frozenset(
    re.findall(
        r"\w+",
        """BaseHTTPServer CGIHTTPServer ConfigParser Cookie HTMLParser Queue ScrolledText SimpleHTTPServer
        SimpleXMLRPCServer SocketServer StringIO Tix Tkconstants Tkinter UserDict UserList UserString __builtin__
        _winreg anydbm cPickle cStringIO commands cookielib copy_reg dummy_thread exceptions future_builtins
        htmlentitydefs htmllib httplib md5 mimetools popen2 rfc822 robotparser sets sgmllib sha thread tkColorChooser
        tkFileDialog tkFont tkMessageBox tkSimpleDialog ttk urllib2 urlparse whichdb xmlrpclib""",
    )
)
# Source: PEPs 594 and 632, and the "What's New" pages of 3.8 to 3.14.
_REMOVED = re.findall(
    r"\w+",
    """_dummy_thread aifc asynchat asyncore audioop binhex cgi cgitb chunk crypt distutils dummy_threading formatter
    imghdr imp lib2to3 macpath mailcap msilib nis nntplib ossaudiodev parser pipes smtpd sndhdr spwd sunau symbol
    telnetlib uu xdrlib""",
)
# Source: the "Added in version" notes of the library's reference.
_ADDED: dict[Version, str] = {
    (3, 8): """importlib.metadata functools.cached_property math.prod math.comb math.dist multiprocessing.shared_memory
        typing.Final typing.Literal typing.Protocol typing.TypedDict typing.final typing.get_args typing.get_origin""",
    (3, 9): "zoneinfo graphlib functools.cache typing.Annotated argparse.BooleanOptionalAction",
    (3, 10): "itertools.pairwise typing.Concatenate typing.ParamSpec typing.TypeAlias typing.TypeGuard",
    (3, 11): "tomllib datetime.UTC enum.StrEnum typing.Never typing.NotRequired typing.Required typing.Self",
    (3, 12): "itertools.batched typing.override",
    (3, 14): "annotationlib compression",
}
_FIRST_WITH_NAME = {name: version for version, names in _ADDED.items() for name in names.split()}
STANDARD = frozenset(
    {"__main__", *sys.stdlib_module_names, *_REMOVED, *ONLY_IN_PYTHON_2}
    | {name.partition(".")[0] for name in _FIRST_WITH_NAME}
)
FIRST_WITH_NODE: dict[str, Version] = {"NamedExpr": (3, 8), "Match": (3, 10), "TryStar": (3, 11), "TypeAlias": (3, 12)}

_GENERIC_BUILTINS = {"dict", "frozenset", "list", "set", "tuple", "type"}
_STRING_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|#.*""")
_PYTHON_2_SYNTAX = re.compile(
    r"""(?:^|[:;]) ?(?:(?:print|exec)(?: [\w"'\[{%-]|["'])|except [^:]{1,200}, ?\w+ ?:|raise [\w.]+ ?,)"""
    r"""|[=(,+] ?`[^`]+`|\breturn `|[\w)\]] ?<> ?[\w("']|(?<![\w.])(?:0[0-7]*[1-7][0-7]*|(?:0x[0-9a-fA-F]+|\d+)L)\b"""
    r"""|\bur["']|\blambda ?\(|^def \w+ ?\((?:[\w, ]*, ?)?\("""
)


def first_with_name(name: str) -> Version | None:
    """The Python that added a dotted name of the standard library, if that was after 3.7."""
    parts = name.split(".")
    return _FIRST_WITH_NAME.get(parts[0]) or _FIRST_WITH_NAME.get(".".join(parts[:2]))


def first_with_annotation(annotation: ast.expr) -> Version | None:
    """The first Python that can evaluate an annotation such as list[int] or X | None."""
    version = None
    for node in ast.walk(annotation):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return (3, 10)
        if isinstance(node, ast.Subscript) and getattr(node.value, "id", "") in _GENERIC_BUILTINS:
            version = (3, 9)
    return version


def is_self_documenting(string: ast.JoinedStr, source: str) -> bool:
    """Whether an f-string has a field such as {x=}. Its tree is that of x={x!r}, so the source has to tell."""
    texts = [part.value for part in string.values if isinstance(part, ast.Constant)]
    return any(isinstance(text, str) and text.endswith(_labels_in(source)) for text in texts)


@lru_cache(maxsize=1)
def _labels_in(source: str) -> tuple[str, ...]:
    return tuple(set(re.findall(r"\{([^{}\n]{1,200}= ?)[}!:]", source)))


def is_python_2_error(problem: SyntaxError, source: str) -> bool:
    """Whether the line that Python 3 refuses is one that Python 2 took."""
    if isinstance(problem, TabError):
        return True
    line = "".join(source.split("\n")[(problem.lineno or 1) - 1 :][:1])[:1000]
    code = _STRING_OR_COMMENT.sub(lambda found: "" if found[0].startswith("#") else '""', line)
    return bool(_PYTHON_2_SYNTAX.search(" ".join(code.split())))
