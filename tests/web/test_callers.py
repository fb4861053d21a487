"""The list of a token, and the `Caller` that `authenticate` may return."""

import dataclasses
import subprocess
import sys

import pytest

from fsm_engine import InvalidInput
from fsm_engine.web import Caller, tokens

EVERY_RIGHT = {"read", "start", "signal", "follow", "work", "operate"}


def read(monkeypatch, text):
    monkeypatch.setenv("FSM_TOKENS", text)
    [token] = tokens.from_environment()
    return token


@pytest.mark.parametrize(
    ("listed", "rights", "roles", "processes", "steps"),
    [
        ("", EVERY_RIGHT, set(), None, None),
        (":start", {"start"}, set(), None, None),
        (":operate", EVERY_RIGHT - {"work"}, set(), None, None),
        (":role=credit+role=Risk", set(), {"credit", "Risk"}, None, None),
        (
            " : START + Signal + Process = Big order+process=b",
            {"start", "signal"},
            set(),
            {"Big order", "b"},
            None,
        ),
        (":work+step=pack+step=order/ship", {"work"}, set(), None, {"pack", "order/ship"}),
        (":role=credit+process=loan", set(), {"credit"}, {"loan"}, None),
    ],
)
def test_a_token_has_what_its_list_says(monkeypatch, listed, rights, roles, processes, steps):
    token = read(monkeypatch, f"ann:s3c+ret=={listed}")
    assert (token.secret, *dataclasses.astuple(token.caller)) == (
        "s3c+ret==",
        "ann",
        rights,
        roles,
        processes,
        steps,
    )


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ("a:s3cret:", "its list is empty"),
        ("a:s3cret:process=order", "give a right or a role"),
        ("a:s3cret:step=pack", "give a right or a role"),
        ("a:s3cret:operate+step=pack", "only the right `work`"),
        ("a:s3cret:read+", "part 2 of its list is none of"),
        ("a:s3cret:read+proces=order", "part 2 of its list is none of"),
        ("a:s3cret:read process=order", "part 1 of its list is none of"),
        ("a:b:s3cret", "part 1 of its list is none of"),
        ("a:s3cret:read+process=", "part 2 of its list needs a valid name"),
        ("a:b:read+process=s3cret/x", "part 2 of its list needs a valid name"),
        ("a:s3cret:read+role=credit process=loan", "part 2 of its list needs a valid name"),
        ("a:b:role=credit c:s3cret", "write name:secret"),
        ("s3cret:start", "write name:secret"),
        ("s3cret:Role=credit", "write name:secret"),
        ("s3cret:start+sginal", "write name:secret"),
        ("a:s3cret+read", "write name:secret"),
        ("a:s3cret;read", "write name:secret"),
        ("a:s3cret/role=credit", "write name:secret"),
        ("a:read:s3cret", "write name:secret"),
    ],
)
def test_a_mistaken_list_is_refused_and_not_quoted(monkeypatch, entry, why):
    with pytest.raises(InvalidInput, match=f"FSM_TOKENS, entry 2: .*{why}") as refusal:
        read(monkeypatch, f"first:another,{entry}")
    assert "s3cret" not in str(refusal.value)


def test_only_a_bare_name_has_every_right():
    assert (Caller("ann").rights, Caller("ann").roles) == (EVERY_RIGHT, set())
    for given in {"roles": ["credit"]}, {"roles": []}, {"rights": []}:
        assert Caller("ann", **given).rights == set()
    assert Caller("ann", rights="read", processes=[]).processes == set()


def test_a_string_is_one_item_and_nothing_changes_later():
    roles = ["credit"]
    caller = Caller("ann", rights=iter(["work"]), roles=roles, processes={"loan"}, steps=("pay",))
    roles.append("boss")
    assert caller == Caller("ann", rights="work", roles="credit", processes="loan", steps="pay")
    with pytest.raises(dataclasses.FrozenInstanceError):
        caller.rights = EVERY_RIGHT


@pytest.mark.parametrize(
    "given",
    [
        {"name": None},
        {"name": ""},
        {"rights": "raed"},
        {"rights": "read+start"},
        {"rights": {"operate": False}},
        {"rights": True},
        {"roles": [None]},
        {"roles": ""},
        {"roles": b"credit"},
        {"processes": "loan"},
        {"rights": "read", "processes": ""},
        {"rights": "read", "steps": "pay"},
    ],
    ids=str,
)
def test_a_caller_that_could_be_misread_is_refused(given):
    with pytest.raises(InvalidInput):
        Caller(**{"name": "ann"} | given)


def test_it_is_imported_without_the_extra():
    program = "import sys; from fsm_engine import Caller; print({'fastapi', 'itsdangerous'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
