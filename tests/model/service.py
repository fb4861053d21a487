"""The steps: an outside service that behaves as it is told, and notes each call in the ledger."""

from greenlet import getcurrent

from fsm_engine import RetryAfter
from tests.support.processes import Declined

GOES_ON, SAVES = "acts and goes on", "saves its progress"
_ACTING = ("returns", "acts and fails", "returns nonsense", GOES_ON)
ENDINGS = [*_ACTING, "declines", "fails", "asks to wait", "is down"]


class Unreachable(ConnectionError):
    """Only a state with `no_effect_on` knows that nothing was sent."""


def leaves_no_doubt(ending, state):
    return ending in ("declines", "asks to wait") or (ending == "is down" and "no_effect_on" in state)


class Service:
    def __init__(self, ledger):
        self._ledger = ledger
        self.steps = {"act": self.act, "undo": self.undo, "find": self.find}

    def act(self, ctx, n, at):
        return self._serve(ctx, {"n": n, "at": at})

    def undo(self, ctx, n, at):
        return self._serve(ctx, {"n": n, "at": at})

    def find(self, ctx):
        if (attempt := self._attempt(ctx)) is None:
            return None
        if _wait_to_be_told() == "is down":
            raise Unreachable("down")
        return self._result(attempt) if self._ledger.effects_under(ctx.idempotency_key) else None

    def _serve(self, ctx, args):
        if (attempt := self._attempt(ctx)) is None:
            return None
        attempt.args, attempt.progress = args, ctx.progress
        self._ledger.note_call(attempt)
        ending = self._save_until_told(ctx, attempt)
        if ending in _ACTING:
            self._ledger.effects.append(attempt)
        while ending == GOES_ON:
            # Having acted, it cannot truthfully say that it did not.
            ending = told if (told := self._save_until_told(ctx, attempt)) in _ACTING else "acts and fails"
        attempt.ending = ending
        match ending:
            case "returns":
                return self._result(attempt)
            case "returns nonsense":
                return float("nan")
            case "declines":
                raise Declined("no")
            case "asks to wait":
                raise RetryAfter(5)
            case "is down":
                raise Unreachable("down")
        raise ConnectionError("no answer")

    def _save_until_told(self, ctx, attempt):
        while (told := _wait_to_be_told()) == SAVES:
            save = self._ledger.note_save(attempt)
            save.is_stored = ctx.save_progress(save.value)
        return told

    def _result(self, attempt):
        attempt.has_returned = True
        return attempt.number

    def _attempt(self, ctx):
        if (attempt := getattr(getcurrent(), "attempt", None)) is None:
            self._ledger.stray_calls.append(ctx.idempotency_key)
        return attempt


def _wait_to_be_told():
    return getcurrent().parent.switch()
