"""Scripts branch on finding codes, so each released one stays declared."""

from pathlib import Path

import tfenv
from tests.unit.contract.release import DATA, read_toml


def test_every_released_code_is_in_the_registry():
    registry = read_toml(Path(tfenv.__file__).with_name("codes.toml"))
    declared = {code for section in registry.values() for code in section}
    released = (DATA / "codes.txt").read_text().split()
    assert [code for code in released if code not in declared] == []
