"""Exchanging a token for a cookie."""

import re

from fastapi import APIRouter, Request, Response

from fsm_engine.web import tokens
from fsm_engine.web.access import authenticator_of
from fsm_engine.web.given import Form
from fsm_engine.web.rendering import own_path, page, prefix, see_other
from fsm_engine.web.rights import Open, has_only_the_inbox, is_open

router = APIRouter()

# A browser reads `//host` and `/\host` as another site.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


def sign_in_page(request: Request) -> Response:
    """Shown in place of the page that was asked for, and leads back to it."""
    query = request.scope["query_string"].decode("latin-1")
    return page(request, "sign_in.html", 401, next=own_path(request) + (query and f"?{query}"), is_wrong=False)


@router.get("/sign-in")
@is_open(Open.TO_STRANGERS)
def ask(request: Request) -> Response:
    if not authenticator_of(request).tokens:
        return see_other(request, "/")
    return page(request, "sign_in.html", next="/", is_wrong=False)


@router.post("/sign-in")
@is_open(Open.TO_STRANGERS)
async def sign_in(request: Request, form: Form) -> Response:
    authenticator, next = authenticator_of(request), form.get("next", "/")
    token = await authenticator.token_with(request, form.get("token", ""))
    if token is None:
        return page(request, "sign_in.html", 401, next=next, is_wrong=True)
    if has_only_the_inbox(token.caller) and not next.startswith("/inbox/"):
        next = "/inbox"
    response = see_other(request, next if _OWN_PAGE.fullmatch(next) else "/")
    # Lax, so that a link in a notification opens its page at once.
    response.set_cookie(
        tokens.COOKIE,
        token.cookie(),
        tokens.COOKIE_SECONDS,
        path=prefix(request) or "/",
        secure=authenticator.is_secure(request),
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/sign-out")
@is_open(Open.TO_STRANGERS)
def sign_out(request: Request) -> Response:
    response = see_other(request, "/sign-in")
    response.delete_cookie(tokens.COOKIE, path=prefix(request) or "/")
    return response
