"""From a log to findings, root causes first."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from tfenv.diagnosis.logs import rulebook
from tfenv.diagnosis.logs.conclusions import CONCLUSIONS, Context
from tfenv.diagnosis.logs.patterns import Hit, Scan, scan
from tfenv.diagnosis.logs.reading import EndlessLine, blocks
from tfenv.errors import bad_input
from tfenv.findings import Finding, info, warning
from tfenv.host.model import Target, Vendor

_ENDLESS = "It has a line of over 256 MB, which no program's messages have."


Explanation = dict[Finding, tuple[str, ...]]  # in the order of the log, each with the codes that it may follow from


def explain(stream: IO[bytes], name: str, context: Context) -> Explanation:
    """Raises TfenvError where the input is no text."""
    rules, clues = rulebook.rules(), rulebook.clues()
    patterns = [pattern for rule in rules for pattern in rule.match] + [p for clue in clues for p in clue.match]
    found, notes = Scan(), []
    try:
        scan(blocks(stream, name), patterns, found)
    except EndlessLine as problem:
        fix = "Check that it is the file you meant."
        if not any(_hits(found, rule.match) for rule in rules):
            raise bad_input("log-line-endless", f"{name} is not a text log", _ENDLESS, fix) from problem
        notes.append(warning("log-line-endless", f"only the start of {name} was read", _ENDLESS, fix))
    for clue in clues:
        if hits := _hits(found, clue.match):
            context = replace(context, tags=context.tags | {clue.tag}, values=hits[0].values | context.values)
    matched = sorted(
        ((hits, rule) for rule in rules if (hits := _hits(found, rule.match))), key=lambda m: m[0][0].place
    )
    findings = dict(pair for hits, rule in matched for pair in _apply(rule, hits, context))
    return (findings or {_nothing(name, found.blank): ()}) | dict.fromkeys(notes, ())


def explain_text(text: str, context: Context) -> Explanation:
    printable = "".join(c if c >= " " or c in "\n\x1b" else " " for c in text[-1_000_000:])
    return explain(io.BytesIO(b"\n" + printable.encode("utf-8", "replace")), "the output", context)


def context_of(target: Target) -> Context:
    """What the cases of a rule may ask about a machine that is known."""
    cards = target.cards(Vendor.NVIDIA)
    tags = {
        "apple-silicon": target.platform == "osx-arm64",
        "wsl": bool(target.wsl),
        "container": bool(target.container),
        "nvidia": bool(cards),
        "no-nvidia": target.gpus is not None and not cards,
    }
    values = {"version": cards[0].compute_capability} if cards and cards[0].compute_capability else {}
    return Context(frozenset(tag for tag, holds in tags.items() if holds), values)


def _hits(found: Scan, patterns: tuple[str, ...]) -> list[Hit]:
    return sorted((hit for pattern in patterns for hit in found.hits.get(pattern, ())), key=lambda hit: hit.place)


def _apply(rule: rulebook.Rule, hits: list[Hit], context: Context) -> Iterator[tuple[Finding, tuple[str, ...]]]:
    for conclusion in CONCLUSIONS[rule.conclude or "plain"](hits, context):
        tags = context.tags | conclusion.tags
        holding = [c for c in rule.cases if all((tag.lstrip("!") in tags) != tag.startswith("!") for tag in c.when)]
        if any(case.silent for case in holding):
            continue
        chosen = rule
        for case in reversed(holding):
            changes = {key: value for key, value in vars(case).items() if value is not None and key in vars(rule)}
            chosen = replace(chosen, **changes)
        values = {"pip": context.pip} | conclusion.values
        title, cause, fix = (text.strip().format_map(values) for text in (chosen.title, chosen.cause, chosen.fix))
        evidence = tuple(dict.fromkeys(hit.line for hit in conclusion.hits))
        yield Finding(chosen.code, chosen.severity, title, cause, fix, evidence), chosen.follows


def _nothing(name: str, blank: bool) -> Finding:
    cause = "It is empty." if blank else "It holds no message that tfenv knows. That does not mean that all is well."
    fix = (
        "TensorFlow writes to standard error, so save both streams:  PROGRAM > log.txt 2>&1\n"
        "Or examine the install itself, on the machine where it fails:  tfenv doctor PATH"
    )
    return info("log-not-recognised", f"nothing in {name} was recognised", cause, fix)
