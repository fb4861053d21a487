"""The public holidays of a country or a part of one, from the `holidays` package.

The package's objects fill themselves as they are read, so none is shared. The caches hold only what cannot change,
and any thread may use them.
"""

from datetime import date
from functools import cache, lru_cache
from typing import NamedTuple

from fsm_engine.definition.calendars import as_code
from fsm_engine.errors import FsmError
from fsm_engine.support.text import brief, did_you_mean, listing


class HolidaysUnavailable(FsmError):
    """This host lacks the package, or its release of the package lacks the code. No instance is at fault."""


class Region(NamedTuple):
    country: str
    subdivision: str | None
    years: range
    """Outside these, the package would answer that there are no holidays."""


@cache
def region_of(code: str) -> Region:
    """Raises HolidaysUnavailable."""
    try:
        import holidays
    except ImportError:
        advice = "pip install 'fsm-engine[holidays]'"
        raise HolidaysUnavailable(f"the holidays of {brief(code)} need the `holidays` package: {advice}") from None
    country, _, part = code.partition("-")
    if country not in holidays.list_supported_countries():
        advice = "use its two-letter ISO code, such as DE, or DE-BY for a part of it"
        raise HolidaysUnavailable(f"the `holidays` package knows no country {brief(country)}; {advice}")
    whole = holidays.country_holidays(country)
    parts = {as_code(each): each for each in whole.subdivisions}
    # Another name for the same place would make another revision.
    meant = {as_code(alias): as_code(each) for alias, each in whole.subdivisions_aliases.items()} | {
        each: each for each in ("", *parts)
    }
    if part not in meant:
        hint = did_you_mean(part, parts) or f"; those that it knows are: {listing(parts)}"
        raise HolidaysUnavailable(f"the `holidays` package knows no subdivision {brief(part)} of {country}{hint}")
    if (usual := f"{whole.country}-{meant[part]}".removesuffix("-")) != code:
        raise HolidaysUnavailable(f"write {brief(code)} by its code, {usual!r}")
    return Region(country, parts.get(part), range(whole.start_year, whole.end_year + 1))


@lru_cache(maxsize=4_096)
def holidays_in(region: Region, year: int) -> frozenset[date]:
    import holidays

    return frozenset(holidays.country_holidays(region.country, subdiv=region.subdivision, years=year))
