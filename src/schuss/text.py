"""Users' text, made safe to show."""


def inert(text: object) -> str:
    """Spell out control characters, so that a name or cell cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\xa0" else ascii(c)[1:-1] for c in str(text))
