"""Child processes."""

import sys
import time

from tfenv.util import process


def python(code):
    return [sys.executable, "-c", code]


def test_output_is_utf8_unless_the_caller_knows_better():
    command = python("import sys; sys.stdout.buffer.write('ä'.encode('utf-16-le'))")
    assert process.run(command, timeout=60).stdout == "\ufffd\0"
    assert process.run(command, timeout=60, encoding="utf-16-le").stdout == "ä"


def test_a_time_limit_keeps_what_was_reported():
    outcome = process.run(
        python("""print('noise\\ntfenv:{"a": 1}', flush=True); import time; time.sleep(60)"""), timeout=3
    )
    assert (outcome.status, outcome.reported()) == (None, {"a": 1})


def test_a_program_that_is_not_there_is_an_outcome():
    for outcome in (process.run(["no-such-program"], timeout=60), process.run_streaming(["no-such-program"])):
        assert outcome.status == 127
        assert outcome.stderr.startswith("no-such-program: ")


def test_a_probe_that_cannot_be_killed_is_left_behind(monkeypatch):
    monkeypatch.setattr(process.subprocess, "run", lambda *arguments, **options: time.sleep(3600))
    assert process.run_abandoning(["stuck"], timeout=0.1).ending == "did not answer in time"


def test_lines_are_passed_on_and_kept():
    lines = []
    command = python("import sys; print(input()); sys.stderr.write('a\\nb\\n')")
    outcome = process.run_streaming(command, stdin="in", on_line=lines.append)
    assert (lines, outcome.stdout.strip(), outcome.stderr) == (["a", "b"], "in", "a\nb\n")
