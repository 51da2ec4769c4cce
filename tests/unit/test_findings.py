"""A finding's actions: as JSON, and as the words of its fix."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import need, run
from tfenv import Command, Finding, Manual, SetVariable, Severity
from tfenv.findings import error
from tfenv.util.records import dump, load

FINDING = error(
    "no-gpu",
    "a title",
    fix=[
        Command.of("tfenv", "deploy", "my app", label="Deploy", windows=False),
        Command.of("tfenv", "check", then=True, windows=False),
        SetVariable("CUDA_VISIBLE_DEVICES", None, label="Or", windows=False),
        "",
        "Install driver 570 or later.",
    ],
)


def test_actions_as_json():
    assert dump(FINDING)["actions"] == [
        {"kind": "command", "argv": ["tfenv", "deploy", "my app"]},
        {"kind": "command", "argv": ["tfenv", "check"], "then": True},
        {"kind": "variable", "name": "CUDA_VISIBLE_DEVICES", "value": None},
        {"kind": "manual", "text": "Install driver 570 or later."},
    ]
    assert load(Finding, dump(FINDING)) == FINDING


def test_the_fix_is_worded_from_the_actions():
    assert FINDING.fix.splitlines() == [
        "Deploy:  tfenv deploy 'my app' && tfenv check",
        "Or:  unset CUDA_VISIBLE_DEVICES",
        "Install driver 570 or later.",
    ]
    assert FINDING.with_fix(FINDING.actions[2:], aligned=True).fix.startswith("Or:  unset")


def test_a_finding_made_with_only_words_has_a_manual_action():
    assert Finding("a", Severity.INFO, "title", "cause", "Do this.").actions == (Manual("Do this."),)


def test_actions_for_powershell():
    assert str(Command.of(r"C:\my env\python.exe", "$x", windows=True)) == "& \"C:\\my env\\python.exe\" '$x'"
    assert str(SetVariable("PATH", r"C:\it's", prepend=True, windows=True)) == r"$env:PATH = 'C:\it''s;' + $env:PATH"
    assert str(SetVariable("A", None, windows=True)) == "Remove-Item Env:A"


@given(st.text("a '\"$`\\;&*ä\n", min_size=1, max_size=8))
def test_a_shell_reads_the_words_back(word):
    need("sh")
    setting = SetVariable("A", word, prepend=True)
    command = Command.of("printf", "%s|", word)
    assert run("sh", "-c", f"{setting}\n{command}\nprintenv A", env={"A": "old"}).stdout == f"{word}|{word}:old\n"
