"""Values: JSON plus Decimal, date, datetime and timedelta.

`admit` is the one gate that every value passes on its way in. What it returns survives `decode(encode(value))`
exactly, so a step sees the same values with or without a restart. A `Hint` makes a model of it again.
"""

from fsm_engine.values.admission import admit, admit_with_size
from fsm_engine.values.encoding import Undecodable, decode, encode, size_in, size_of
from fsm_engine.values.kinds import LONGEST_INTEGER_BITS, Value, copy_value, has_too_many_digits, kind_of

__all__ = [
    "LONGEST_INTEGER_BITS",
    "Undecodable",
    "Value",
    "admit",
    "admit_with_size",
    "copy_value",
    "decode",
    "encode",
    "has_too_many_digits",
    "kind_of",
    "size_in",
    "size_of",
]
