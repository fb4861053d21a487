"""A worker's free slots, which a start in the same program may take. Its first attempt then needs no claim."""

import threading
import time
from collections.abc import Callable, Mapping

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.triggers import Slot


class Booking:
    """One start's hold on a slot."""

    def __init__(self) -> None:
        self.at = time.monotonic()
        self.vacancies: Vacancies | None = None
        self.decision: Decision | None = None
        """One that has begun an attempt in the slot, and may be stored."""
        self.is_stored = False

    def take(self, offers: "list[Vacancies]") -> "Vacancies | None":
        for each in offers:
            if each.book(self):
                break
        return self.vacancies

    def end(self) -> None:
        if self.vacancies and self.decision:
            self.vacancies.hand_over(self)
        elif self.vacancies:
            self.vacancies.cancel(self)


class Vacancies:
    """The worker makes the offer, and any thread may book."""

    def __init__(
        self, slot: Callable[[Micros], Slot], hand_over: Callable[[Booking], None], lease: Micros
    ) -> None:
        self.slot = slot
        self.hand_over = hand_over
        """The slot stays booked until the worker has cleared the booking."""
        self.bookmarks: Mapping[str, Micros] = {}
        """By lane: work that became ready since then goes first. The worker can take none from before."""
        self.is_withdrawn = False
        """A signal handler may set this, where it could not take the lock."""
        self._lease = lease
        self._bookings: set[Booking] = set()
        self._offered = 0
        self._lock = threading.Lock()

    def book(self, booking: Booking) -> bool:
        with self._lock:
            if len(self._bookings) < self._offered and not self.is_withdrawn:
                booking.vacancies, booking.at = self, time.monotonic()
                self._bookings.add(booking)
        return booking.vacancies is self

    def offer(self, slots: int) -> int:
        """So many, with those that are booked. Returns how many are."""
        with self._lock:
            self._offered = slots
            if self._bookings:
                # Ctrl-C can make a start forget its booking.
                lapsed = time.monotonic() - self._lease / SECOND
                self._bookings = {each for each in self._bookings if each.at > lapsed}
            return len(self._bookings)

    def cancel(self, booking: Booking) -> None:
        with self._lock:
            self._bookings.discard(booking)

    def clear(self, booking: Booking) -> None:
        """Its slot is in use now."""
        with self._lock:
            self._bookings.discard(booking)
            self._offered -= 1
