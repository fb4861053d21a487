"""Commits that fail, or whose reply is lost."""

from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa


class Fault(NamedTuple):
    skips: int
    """How many commits go through first."""
    lands: bool
    """It commits, and only the reply is lost."""


class Commits:
    """Stands between the engines of one database and their writing transactions."""

    def __init__(self):
        self.open = 0
        self.landed = 0
        self.has_struck = False
        self._fault = None

    def watch(self, engine):
        begin = engine._database._begin

        def watched(*, writes, **options):
            transaction = begin(writes=writes, **options)
            return self._write(transaction) if writes else transaction

        engine._database._begin = watched

    @contextmanager
    def suffering(self, fault):
        self._fault, self.landed, self.has_struck = fault, 0, False
        try:
            yield
        finally:
            self._fault = None

    @contextmanager
    def _write(self, beginning):
        is_doomed = self._fault is not None and self._fault.skips == self.landed
        self.open += 1
        try:
            with beginning as transaction:
                if is_doomed and not self._fault.lands:
                    # Or a single statement would have committed by the time that the fault strikes.
                    transaction.begin()
                yield transaction
                if is_doomed and not self._fault.lands:
                    self._strike()
        finally:
            self.open -= 1
        self.landed += 1
        if is_doomed:
            self._strike()

    def _strike(self):
        self.has_struck, self._fault = True, None
        raise sa.exc.OperationalError("COMMIT", None, OSError("connection lost"))
