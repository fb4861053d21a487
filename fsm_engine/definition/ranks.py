"""What a tenant and a priority may be."""

from fsm_engine.definition.short_texts import number_as_text, short_text_of, shown

PRIORITIES = range(1, 10)
USUAL_PRIORITY = 5


def valid_tenant(value: object, *, quoting: bool = True) -> str:
    """Raises ValueError."""
    return short_text_of(value, "a tenant", quoting=quoting)


def valid_priority(value: object, *, quoting: bool = True) -> int:
    """Raises ValueError."""
    text = number_as_text(value)
    if text not in map(str, PRIORITIES):
        raise ValueError(f"a priority must be a whole number from 1 to 9, not {shown(value, quoting)}")
    return int(text)
