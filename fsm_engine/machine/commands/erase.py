"""Erasing a finished instance. What stays is listed here, so a value that nobody thought of is erased."""

import hashlib
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from fsm_engine.clock import Micros
from fsm_engine.errors import InvalidTransition
from fsm_engine.machine.decision import Decision, Record
from fsm_engine.machine.instance import Progress, Snapshot
from fsm_engine.machine.lifecycle import FINAL, SHOWN_AS
from fsm_engine.machine.triggers import Erase
from fsm_engine.models import ERASED, Trigger
from fsm_engine.values import Value

# fmt: off
_DETAILS_THAT_STAY = frozenset({
    "step", "attempt", "of", "began", "checkpoint", "undoes", "lookup", "waits_for", "retry_at", "probe",
    "released", "found_by_lookup", "attempts_in_doubt", "not_found", "by_hand", "forced", "new_visit", "stays",
    "row", "timer", "due_at", "skipped", "adopted", "undo", "pending", "was_pending", "carried_out_by",
    "lapses_at", "lapsed", "unread", "misdirected", "kept_event", "failed", "awaits_more", "approvals_voided",
    "parent", "child", "branch", "branches", "fan", "held_through", "lifted_through",
    "from_revision", "to_revision", "renamed", "mapped", "invariants", "from_path", "account", "kept", "erased",
})
# fmt: on
_PARTS_THAT_STAY = {
    "event": ("name", "actor"),
    "error": ("type",),
    "lookup_error": ("type",),
    "approval": ("actors", "needed"),
    "left_in_doubt": ("state", "visit"),
}
_AS_READ = ("version", "link", "tenant", "tenant_key", "identifiers", "progress", "awaited_until")


def require_erasable(root: Snapshot) -> None:
    if root.root_uid and root.link:
        raise InvalidTransition(f"it belongs to {root.link.parent_id!r}, and a tree is erased whole, from its top")
    if root.phase not in FINAL:
        status = SHOWN_AS[root.phase][0]
        raise InvalidTransition(f"it has not finished, and its status is {status}; let it end, or cancel it")


def refusal(id: str, why: str) -> InvalidTransition:
    """For a command on one instance. In bulk, `why` stands beside the id."""
    return InvalidTransition(f"cannot erase {id!r}: {why}")


def erase(
    finished: Snapshot, trigger: Erase, now: Micros, fields: Collection[str], labels: Collection[str]
) -> Decision:
    """It reads no definition, so a damaged instance can be erased too."""
    now, progress = max(now, finished.updated_at), finished.progress
    after = replace(
        finished,
        version=finished.version + 1,
        updated_at=now,
        input={name: value for name, value in finished.input.items() if name in fields},
        labels={name: text for name, text in finished.labels.items() if name in labels},
        link=finished.link and replace(finished.link, frames=()),
        progress=Progress(
            "done",
            first_revision=progress.first_revision,
            visit=progress.visit,
            settled_visit=progress.settled_visit,
            cancel=progress.cancel if progress.is_cancelling else None,
            reported=progress.reported,
            erased_at=progress.erased_at or now,
        ),
        **dict.fromkeys(("first_input", "item", "output", "tenant", "sealed", "inherited", "erase_at", "damage")),
        **{name: {} for name in ("identifiers", "vars", "steps", "sizes")},
    )
    state, status, kept = after.state, SHOWN_AS[after.phase][0], sorted({*after.input, *after.labels})
    record = Record(
        after.version,
        now,
        Trigger.ERASE,
        state,
        state,
        status,
        status,
        trigger.actor,
        trigger.note,
        {"kept": kept},
    )
    # All its values and labels are deleted first, so those that stay are written as new. Nor does this hold on
    # to the others, which together may not fit in memory.
    before = replace(after, input={}, labels={}, **{name: getattr(finished, name) for name in _AS_READ})
    return Decision(before, after, [record], erases=True)


def names_kept(erasure: Decision) -> set[str]:
    """The input fields and labels that stay anywhere in its tree."""
    return {name for each in erasure.with_others() for name in (*each.after.input, *each.after.labels)}


def has_more_to_erase(finished: Snapshot, keep: Collection[str]) -> bool:
    names = (*finished.input, *finished.labels)
    return finished.progress.erased_at is None or any(name not in keep for name in names)


def what_stays_of(detail: Mapping[str, Value], had_note: bool) -> dict[str, Value]:
    """Of an audit record. One that has lost anything says so."""
    left = {
        key: value if key in _DETAILS_THAT_STAY else {name: value[name] for name in parts if name in value}
        for key, value in detail.items()
        if (parts := _PARTS_THAT_STAY.get(key, ())) or key in _DETAILS_THAT_STAY
    }
    return left | {"erased": True} if had_note or left != detail else left


def key_that_stays(key: str, nonces: Collection[str]) -> str:
    """An idempotency key that the engine made up begins with the nonce of an instance of the tree."""
    return key if key.partition("-")[0] in nonces else ERASED


def digest_of_event_key(instance: Snapshot, key: str) -> str:
    return hashlib.sha256(f"{instance.nonce} {key}".encode()).hexdigest()


def with_their_digests(instance: Snapshot, keys: list[str]) -> list[str]:
    """The event keys to look for. An encrypted database has digests to begin with, and leaves them alone."""
    return (
        keys
        if instance.progress.erased_at is None
        else [*keys, *(digest_of_event_key(instance, key) for key in keys)]
    )
