"""What a route takes from its request."""

from collections import Counter
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote

from fastapi import Depends, HTTPException, Path, Request
from pydantic import AfterValidator

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput, TooLarge
from fsm_engine.support import links
from fsm_engine.support.json_text import parse_json
from fsm_engine.web.callers import Caller

_LONGEST_FORM_OF_A_STRANGER = 16 * 1024
_MOST_FIELDS = 5_000


async def caller_of(request: Request) -> Caller:
    caller: Caller = request.state.fsm_caller
    return caller


async def engine_of(request: Request) -> Engine:
    """To it, only the caller's processes exist."""
    return admin.context.narrowed_to(request.app.state.engine, (await caller_of(request)).processes)


async def json_body(request: Request) -> dict[str, Any]:
    text = await _text(request, await _longest_body(request))
    if not text.strip():
        return {}
    # A page on another site cannot send this type without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send the body as JSON, with `Content-Type: application/json`")
    body = parse_json(text, "the body")
    if not isinstance(body, dict):
        raise InvalidInput('the body must be a JSON object, such as {"note": "why"}')
    return body


async def _form(request: Request) -> dict[str, str]:
    is_admitted = hasattr(request.state, "fsm_caller")
    text = await _text(request, await _longest_body(request) if is_admitted else _LONGEST_FORM_OF_A_STRANGER)
    if text.count("&") >= _MOST_FIELDS:
        raise TooLarge(f"the form has more than {_MOST_FIELDS:,} fields")
    return {name: value.replace("\r\n", "\n") for name, value in parse_qsl(text)}


async def _longest_body(request: Request) -> int:
    """Escapes and indentation make a value's text longer than the value."""
    return 3 * admin.context.limits(await engine_of(request)).value_bytes + 64 * 1024


async def _text(request: Request, longest: int) -> str:
    body, declared = bytearray(), request.headers.get("content-length", "")
    refusal = TooLarge(f"the body is larger than {longest:,} bytes")
    if declared.isdecimal() and int(declared) > longest:
        raise refusal
    async for chunk in request.stream():
        body += chunk
        if len(body) > longest:
            raise refusal
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"the body is not UTF-8 text, from byte {error.start}") from None


async def refuse_repeats(request: Request) -> None:
    """Else the last would win, and `status=error&status=paused` would quietly leave out the errors."""
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if count > 1 and name not in ("label", "map", "role"):
            raise InvalidInput(f"query.{name:.100}: give it once")


def number_in(text: str | None, what: str) -> int:
    """One that the page itself put in its form."""
    if not (text and text.isdecimal() and len(text) < 19):
        raise InvalidInput(f"the form has no valid {what}")
    return int(text)


def numbers_in(text: str | None, what: str, fewest: int, most: int) -> list[int]:
    """With dots between them."""
    parts = (text or "").split(".", most - 1)
    return [number_in(each, what) for each in [*parts, *[""] * (fewest - len(parts))]]


def _name_in_path(segment: str) -> str:
    return unquote(segment).removesuffix(links.DOTS_MARK)


TheEngine = Annotated[Engine, Depends(engine_of)]
TheCaller = Annotated[Caller, Depends(caller_of)]
Form = Annotated[dict[str, str], Depends(_form)]
"""Without its blank fields."""
Segment = Annotated[str, Path(description="Percent-encoded, slashes too."), AfterValidator(_name_in_path)]
