"""Writes docs/findings.md from doctor's rules. With a file's name, draws the report on standard input instead.

python scripts/render_findings.py
tfenv doctor .venv | python scripts/render_findings.py docs/images/doctor.svg
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import tfenv.diagnosis
from tfenv.diagnosis.logs import rulebook
from tfenv.profiles import catalog

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
SECTIONS = {
    "machine": "The machine",
    "python": "Python environments",
    "libraries": "Native libraries and cards",
    "dotnet": ".NET projects",
    "deployment": "Deployments",
    "run": "The trial run",
    "input": "Input",
}
BOOKS = {
    "libraries": "Logs: libraries",
    "nvidia": "Logs: NVIDIA",
    "other_gpus": "Logs: ROCm, DirectML and Metal",
    "python": "Logs: pip and Python",
    "dotnet": "Logs: .NET",
    "noise": "Logs: harmless messages",
}
INTRODUCTION = """\
# Finding codes

Every code that [`tfenv doctor`](doctor.md) can report. A report fills in the versions, paths and commands for the
machine at hand. `scripts/render_findings.py` writes this page from the rules; edit those.
"""


def cell(text: str) -> str:
    text = re.sub(r"\{(\w+)\}", lambda match: match[1].upper(), text.strip().replace("{pip}", "pip install"))
    lines = (line.partition(":  ") for line in text.splitlines())
    escaped = ((re.sub(r"([<*_])", r"\\\1", words), command) for words, _, command in lines)
    return "<br>".join(f"{words}: `{command}`" if command else words for words, command in escaped).replace("|", "\\|")


def log_rows(book: rulebook.Book) -> Iterator[str]:
    for rule in book.rules:
        message = re.sub(r"\{(\w+)\}", lambda match: match[1].upper(), rule.match[0]).replace("|", "\\|")
        shown = set()
        for case in (rulebook.Case(when=()), *rule.cases):
            if (code := case.code or rule.code) not in shown:
                shown.add(code)
                meaning = cell(f"{case.title or rule.title}. {case.cause or rule.cause}")
                severity = case.severity or rule.severity
                yield f"| `{code}` ({severity}) | `{message}` | {meaning} | {cell(case.fix or rule.fix)} |"


def page() -> str:
    lines = [INTRODUCTION]
    for section, codes in catalog.table("codes", Path(tfenv.__file__).parent).items():
        lines += [f"## {SECTIONS[section]}", "", "| Code | Meaning | Cure |", "|---|---|---|"]
        lines += [*(f"| `{code}` | {meaning} | {cure} |" for code, (meaning, cure) in codes.items()), ""]
    for name, book in rulebook.books().items():
        if book.rules:
            title = BOOKS.get(name, f"Logs: {name}")
            lines += [
                f"## {title}",
                "",
                "| Code | A message | Meaning | Cure |",
                "|---|---|---|---|",
                *log_rows(book),
                "",
            ]
    return "\n".join(lines)


def picture(report: str) -> str:
    from rich.console import Console
    from rich.text import Text

    text = Text(report.rstrip())
    styles = {r"\[x\]|error:": "bold red", r"\[!\]|warning:": "bold yellow", r"\[ok\]": "green", r"  \|.*": "dim"}
    for pattern, style in styles.items():
        text.highlight_regex(rf"(?m)^(?:{pattern})", style)
    console = Console(record=True, width=118)
    console.print(text)
    # The picture must not fetch its font from the web.
    return re.sub(r"@font-face \{[^}]*\}", "", console.export_svg(title="tfenv doctor"))


if __name__ == "__main__":
    if sys.argv[1:]:
        Path(sys.argv[1]).write_text(picture(sys.stdin.read()), encoding="utf-8")
    else:
        PAGE.write_text(page(), encoding="utf-8")
