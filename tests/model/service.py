"""The steps: an outside service that behaves as it is told, and notes each call in the ledger."""

from contextlib import contextmanager

from fsm_engine import RetryAfter
from tests.support.processes import Declined

ENDINGS = ["returns", "declines", "fails", "acts and fails", "asks to wait", "returns nonsense", "is down"]
WITHOUT_DOUBT = ("declines", "asks to wait")


class Service:
    def __init__(self, ledger):
        self._ledger = ledger
        self._attempt = self._ending = None
        self.steps = {"act": self.act, "undo": self.undo, "find": self.find}

    @contextmanager
    def serving(self, attempt, ending):
        self._attempt, self._ending = attempt, ending
        yield
        self._attempt = self._ending = None
        attempt.ending = ending

    def act(self, ctx, n, at):
        return self._serve(ctx, {"n": n, "at": at})

    def undo(self, ctx, n, at):
        return self._serve(ctx, {"n": n, "at": at})

    def find(self, ctx):
        if self._is_stray(ctx):
            return None
        if self._ending == "is down":
            raise ConnectionError("down")
        return self._result() if ctx.idempotency_key in self._ledger.effects else None

    def _serve(self, ctx, args):
        if self._is_stray(ctx):
            return None
        self._attempt.args = args
        if self._ending in ("returns", "acts and fails", "returns nonsense"):
            self._ledger.effects.add(ctx.idempotency_key)
        match self._ending:
            case "returns":
                return self._result()
            case "returns nonsense":
                return float("nan")
            case "declines":
                raise Declined("no")
            case "asks to wait":
                raise RetryAfter(5)
        raise ConnectionError("no answer")

    def _result(self):
        self._attempt.has_returned = True
        return self._attempt.number

    def _is_stray(self, ctx):
        if self._attempt is None:
            self._ledger.stray_calls.append(ctx.idempotency_key)
        return self._attempt is None
