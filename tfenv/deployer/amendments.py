"""What may give way when a project's packages cannot be installed: a pin, a package, or the inferred release."""

from collections.abc import Sequence
from dataclasses import replace

from tfenv.errors import TfenvError
from tfenv.findings import Finding, option, warning
from tfenv.profiles import companions, imports
from tfenv.request.code import ProjectCode
from tfenv.request.model import ParsedRequest
from tfenv.request.requirements import Requirement, as_lower_bound, parse_lines, texts
from tfenv.resolver.locking.companions import is_conflict
from tfenv.resolver.locking.conflicts import yielding
from tfenv.runtime.request import Inferred
from tfenv.util.wording import listing


def giving_way(request: ParsedRequest, problem: TfenvError) -> tuple[Inferred, list[Finding]] | None:
    """The inference without what made the packages fail, and a warning. None if only the user may change that."""
    finding = problem.finding
    if not (is_conflict(problem) or finding.code == "source-build-failed"):
        return None
    inferred = request.inferred
    lines = yielding(request, problem)
    cause = f"The reason: {finding.title}. {finding.cause[:600]}"
    # What the code does not import goes first, then what was inferred, and then what the project declares and uses.
    unused = [line for line in lines if line.package in inferred.unused]
    lines = unused or [line for line in lines if line.package in request.dispensable] or lines
    if lifted := [line for line in lines if line.package not in inferred.lifted and _can_be_lifted(line)]:
        title = f"{listing(texts(lifted))} cannot be installed, so a later version is taken"
        note = warning("project-adjusted", title, cause, f"To choose a version, give it with {option('--with')}.")
        return replace(inferred, lifted=(*inferred.lifted, *(line.package for line in lifted))), [note]
    own = [line for line in request.lines if line.editable and line.text in request.files.packages]
    if request.code and request.code.is_old and (failed := [line for line in own if line.location == finding.subject]):
        fix = "Run its code from its own folder."
        note = warning("package-left-out", "the project's own package does not build, and is not installed", cause, fix)
        return replace(inferred, left_out=(*inferred.left_out, failed[0].key)), [note]
    if finding.subject and (replaced := _without_build(request, finding.subject)):
        return replaced
    names = [line.package for line in lines if line.package in request.dispensable]
    if names:
        names = names if unused else names[:1]
        return replace(inferred, left_out=(*inferred.left_out, *names)), [_left_out(names, inferred, cause)]
    if inferred.tensorflow and is_conflict(problem) and "clash" in problem.details:
        title = "the packages allow no release that has all the names that the code uses"
        return replace(inferred, tensorflow=""), [warning("release-inferred", title, cause)]
    return None


def _can_be_lifted(line: Requirement) -> bool:
    return companions.has_upper_end(line.specifier) and as_lower_bound(line) != line


def _left_out(names: Sequence[str], inferred: Inferred, cause: str) -> Finding:
    title = f"{listing(names)} cannot be installed, and the deployment goes without"
    if names[0] in inferred.unused:
        return warning("package-left-out", title, f"The project's code does not import that.\n{cause}")
    return warning("package-left-out", title, cause, f"To insist on it, add {option('--with', names[0])}.")


def _without_build(request: ParsedRequest, name: str) -> tuple[Inferred, list[Finding]] | None:
    """The inference with a stand-in for a project's package whose source does not build.

    The stand-in is another package of the table with the same modules, or else the build that the project has in conda.
    """
    inferred, code = request.inferred, request.code
    listed = {line.package for line in parse_lines((*request.files.packages, *inferred.packages))}
    if code is None or name not in listed or name in inferred.left_out:
        return None
    inferred = replace(inferred, left_out=(*inferred.left_out, name))
    title = f"{name} has no wheel, and does not build here"
    modules = set(imports.modules_of(name))
    for other in imports.providers(min(modules, default="")):
        if other not in inferred.left_out and modules <= set(imports.modules_of(other)):
            note = warning("project-adjusted", title, f"{other} provides the same modules, and takes its place.")
            return replace(inferred, packages=(*inferred.packages, other)), [note]
    if name in code.from_conda:
        note = warning("project-adjusted", title, f"conda's build of {code.from_conda[name]} takes its place.")
        return replace(inferred, conda=(*inferred.conda, code.from_conda[name])), [note]
    return None


def without_conda(request: ParsedRequest, name: str) -> ParsedRequest:
    """The request as if the project had not listed the package for conda."""
    code = request.code or ProjectCode()
    others = {package: conda for package, conda in code.from_conda.items() if package != name}
    return replace(request, code=replace(code, from_conda=others))
