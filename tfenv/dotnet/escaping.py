"""MSBuild's escapes."""

_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%$@;'*?()"})


def escape(text: str) -> str:
    """The text as MSBuild must be given it to take it literally."""
    return text.translate(_ESCAPES)
