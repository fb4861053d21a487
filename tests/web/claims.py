"""The process "claim", whose task two people of finance decide, and callers who are named by a header."""

from fastapi import Request

from fsm_engine.web import Caller
from tests.support.processes import DONE

SECRET = "pvz"
CALLERS = {
    **{name: Caller(name, roles="finance") for name in ("ann", "bo", "cy", "requester")},
    "lawyer": Caller("lawyer", roles="legal"),
    "elsewhere": Caller("elsewhere", roles="finance", processes="other"),
    "auditor": Caller("auditor", rights="read", roles="finance"),
    "operator": Caller("operator"),
    "chief": Caller("chief", rights="operate", roles="finance"),
    "hook": Caller("hook", rights="signal", processes="claim"),
    "shop": Caller("shop", rights=["start", "signal"], processes="claim"),
}


def who(request: Request):
    return CALLERS[request.headers["user"]]


def by(name):
    return {"user": name}


def define(engine, name="claim", **events):
    review = {
        "description": "Check the receipts.",
        "task": {
            "title": "=input.title",
            "roles": ["finance"],
            "exclude": ["requester"],
            "approvals": {"approved": 2},
            "due": "=input.due",
        },
        "on": {
            "approved": "approved",
            "rejected": [{"when": "not event.data.reason", "refuse": "Say why."}, "done"],
            "waived": {"when": f"input.title == '{SECRET}'", "to": "done"},
            "priced": {"set": {"price": f"=input.{SECRET}[event.data.sku]"}},
            **{event: {"set": {"given": "=event.data"}} for event in events},
        },
    }
    reason = {"type": "str", "default": "", "description": "The claimant is told this."}
    engine.register(
        {
            "name": name,
            "initial": "review",
            "identifiers": {"receipt": "=input.receipt"},
            "labels": {"size": "='large' if input.amount > 100 else 'small'"},
            "events": {"rejected": {"reason": reason}, **events},
            "on": {"withdrawn": "done"},
            "states": {"review": review, "approved": {"on": {"paid": "done"}}, "done": DONE},
        }
    )


def claim(receipt, **changes):
    return {"receipt": receipt, "title": f"Claim {receipt}", "amount": 50, "due": "2d", SECRET: {}, **changes}


def start(engine, id="c", process="claim", **changes):
    return engine.start(process, claim(id, **changes), id=id)
