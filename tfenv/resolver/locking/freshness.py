"""Whether a lock still says what a request asks for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from tfenv.errors import TfenvError
from tfenv.findings import command_line, option
from tfenv.host.model import Target
from tfenv.request.model import ParsedRequest, parse_stored
from tfenv.request.requirements import parse_lines, texts
from tfenv.resolver.builds import with_own_lines
from tfenv.resolver.locking.earlier import changed_sources, unhashed
from tfenv.resolver.locking.search import deciding_facts
from tfenv.runtime.request import Inferred
from tfenv.storage.lockfile import Lock
from tfenv.util.package_lines import Origin, PackageLine
from tfenv.util.wording import listing

_KINDS = {Origin.WHEEL: "a wheel", Origin.FOLDER: "a folder", Origin.EDITABLE: "the metadata of an editable project"}


def request_changes(old: ParsedRequest, new: ParsedRequest) -> list[str]:
    """In words, how a request's choice of builds and packages differs. Order, spelling and hashes do not count."""
    changes = []
    if choices_in(old) != choices_in(new):
        changes.append(f"it was {_in_words(old)}, and is now {_in_words(new)}")
    changes += _line_changes(map(_normalised, old.packages), map(_normalised, new.packages), "")
    changes += _line_changes(map(_normalised, old.constraints), map(_normalised, new.constraints), "the constraint ")
    changes += _line_changes(map(_normalised, old.overrides), map(_normalised, new.overrides), "the override ")
    changes += _line_changes(texts(old.ties), texts(new.ties), "")
    unwanted = set(map(canonicalize_name, new.files.without))
    changes += [
        f"{line.package} is left out" for line in parse_lines(old.inferred.packages) if line.package in unwanted
    ]
    return changes


def changes_since(lock: Lock, request: ParsedRequest) -> list[str]:
    """In words, how a request differs from the one that a lock was written for."""
    try:
        return request_changes(_as_declared(parse_stored(lock.request), request), request)
    except TfenvError as problem:  # a lock may hold anything
        return [problem.finding.title]


def _as_declared(stored: ParsedRequest, request: ParsedRequest) -> ParsedRequest:
    """A stored request without the line in which a lock with no `inferred` has the release that the code pointed to."""
    if not (request.code and request.code.uses) or stored.inferred != Inferred():
        return stored
    inferred = {"tensorflow==1.15.*", "tensorflow<2.16"} - set(texts(request.packages))
    return replace(stored, packages=tuple(line for line in stored.packages if line.text not in inferred))


def why_outdated(lock: Lock, request: ParsedRequest, targets: Sequence[Target]) -> list[str]:
    """Every reason why the lock would have to be written again."""
    reasons = changes_since(lock, request)
    if (lock.env, lock.slim) != (request.env, request.slim):
        reasons.append("env or slim has changed")
    if not reasons:
        reasons += _own_changes(lock, request)
    platforms = [target.platform for target in targets]
    if set(platforms) != set(lock.platforms):
        reasons.append(f"it covers {listing(lock.platforms)}, and is to cover {listing(platforms)}")
    elif lock.targets and set(lock.targets) != set(map(deciding_facts, targets)):
        reasons.append("the target machine has changed")
    return reasons


def _own_changes(lock: Lock, request: ParsedRequest) -> list[str]:
    reasons = []
    for locked in lock.runtimes:
        packages = with_own_lines(locked.build.packages, request, locked.platform, locked.build.wheel_python)
        for line in changed_sources(locked, packages):
            reasons.append(f"{_KINDS.get(line.origin, 'a source')} of yours has changed")
        reasons += [
            f"{line.package or 'a file'} lacks the hash that is listed for it" for line in unhashed(locked, packages)
        ]
    return list(dict.fromkeys(reasons))


def choices_in(request: ParsedRequest) -> tuple[object, ...]:
    """What chooses the builds, in one spelling. The user's lines are compared apart."""
    return (
        replace(request, packages=()).specifier,
        (request.gpu, request.profiles, request.kind, request.binding, request.wanted_python, request.wanted_source),
        (request.allow_unlisted, request.pre, request.exclude_newer, request.model_packages),
    )


def _in_words(request: ParsedRequest) -> str:
    options = [option(flag, value and command_line(value)) for flag, value in request.for_storage().build.flags()]
    return f"for {' '.join(options) or 'the best build'}"


def _line_changes(old: Iterable[str], new: Iterable[str], what: str) -> list[str]:
    before = set(old)
    after = set(new)
    added = [f"{what}{line} was added" for line in sorted(after - before)]
    return [*added, *(f"{what}{line} was removed" for line in sorted(before - after))]


def _normalised(line: PackageLine) -> str:
    shared = line.for_sharing()
    return str(replace(shared, name=canonicalize_name(shared.name), hashes=()))
