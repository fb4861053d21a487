"""The work that one evaluation of an expression may do, which bounds both its time and its memory."""

from decimal import Decimal

from fsm_engine.definition.expressions.operations import Unfit
from fsm_engine.values import Value

# A character of text costs one. The rest are in rough proportion to the time that they take.
NODE = ELEMENT = 32
POWER = 4_000
_IN_ALL = 2_000_000 * NODE


class Allowance:
    def __init__(self, share: int = 1) -> None:
        self._left = _IN_ALL // share

    def spend(self, cost: int) -> None:
        self._left -= cost
        if self._left < 0:
            raise Unfit("the expression does too much work; move it into a step")

    def spend_on(self, *values: Value) -> None:
        """Pay for reading each value in full. A part that appears twice is paid for twice."""
        pending, decimals, dearest_integer = list(values), 0, 0
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind is str:
                self.spend(len(value))
            elif kind is int:
                if bits := value.bit_length() // 64 * 64:
                    cost = _of_number(bits // 3)
                    self.spend(cost)
                    dearest_integer = max(dearest_integer, cost)
            elif kind is Decimal:
                self.spend(_of_number(len(str(value)) + abs(value.adjusted())))
                decimals += 1
            elif kind is list or kind is dict:
                self.spend(ELEMENT * len(value))
                pending += value
                if kind is dict:
                    pending += value.values()
        # An integer is converted anew for each Decimal that it is compared with.
        self.spend(decimals * dearest_integer)


def _of_number(digits: int) -> int:
    """Dividing, printing and converting take time in the square of the length."""
    return digits + digits * digits // 1_000
