"""The ticks with which a person chooses the input fields and labels that an erasure keeps."""

from collections.abc import Iterable, Mapping

from fsm_engine.models import Instance

_MOST_OFFERED = 100


def offered(instances: Iterable[Instance], kept: Iterable[str]) -> list[str]:
    """Those that would be kept are always among them, since a name with no tick is erased."""
    names = {name for each in instances for name in (*each.input, *each.labels)}
    return sorted({*kept, *sorted(names)[:_MOST_OFFERED]})


def ticked(form: Mapping[str, str], prefix: str = "keep/") -> list[str]:
    return sorted(field.removeprefix(prefix) for field in form if field.startswith(prefix))


def chosen(form: Mapping[str, str]) -> list[str] | None:
    """None if the ticks are as the page set them, so that each instance follows its own definition."""
    return None if ticked(form) == ticked(form, "preset/") else ticked(form)
