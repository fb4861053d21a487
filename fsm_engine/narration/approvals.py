"""How far the approvals of a task have come."""

from fsm_engine.models import OpenTask


def so_far(task: OpenTask) -> list[str]:
    """One phrase for each event that needs several people, or that someone has given."""
    phrases = []
    for event, needed in task.needed.items():
        if (given := task.approvals.get(event, [])) or needed > 1:
            phrases.append(f"{event}: {len(given)} of {needed}" + (f" ({', '.join(given)})" if given else ""))
    return phrases


def still_needed(event: str, given: int, needed: int) -> str:
    more = "1 more person" if needed - given == 1 else f"{needed - given} more people"
    return f"{event}: counted as {given} of {needed}; {more} must give it"
