"""Seeded random commands on loans that share a few values, checked after each against what the instances say."""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from fsm_engine import FsmError, NotAllowed, PermanentError
from tests.support.processes import DONE

PEOPLE = {"ann": ["credit"], "bo": ["credit", "boss"], "cy": ["boss"], "dee": []}
TASK = {"roles": "=vars.role", "exclude": "=input.requester", "approvals": {"ok": 2}, "due": "2h"}
NEWS = {"append": {"news": "=event.data.n"}}
SIGN = {"initial": "sign", "states": {"sign": {"task": TASK, "on": {"ok": "signed"}}, "signed": DONE}}
LOAN = {
    "name": "loan",
    "identifiers": {"customer": "=input.customer", "ref": "=steps.ask"},
    "labels": {"role": "=vars.role"},
    "vars": {"role": "credit", "news": []},
    "on": {"news": {"from": ["review", "both"], **NEWS}},
    "initial": "ask",
    "states": {
        "ask": {"run": "ask", "undo": "undo", "next": "review"},
        "review": {
            "task": TASK,
            "on": {"ok": "both", "again": "ask"},
            "after": {"delay": "1h", "set": {"role": "boss"}},
        },
        "both": {"parallel": {"a": SIGN, "b": SIGN}, "next": "done"},
        "done": DONE,
    },
}


class History:
    def __init__(self, engine, clock, seed):
        self.engine, self.clock, self.chance = engine, clock, random.Random(seed)
        self.sent, self.revisions, self.seen = [], 0, Counter()
        self.deploy()

    def deploy(self):
        self.revisions += 1
        names = ["customer", "ref"] if self.revisions % 3 else ["ref"]
        changes = {
            "description": str(self.revisions),
            "identifiers": {each: LOAN["identifiers"][each] for each in names},
        }
        self.engine.register(LOAN | changes, {"ask": self.ask, "undo": lambda: None})
        self.engine.instances(finished=False).change_revision()

    def ask(self, ctx):
        ref = random.Random(f"{ctx.input} {self.clock.now()}").randrange(7)
        if ref == 0:
            raise PermanentError("no")
        return ref

    def input(self):
        return {"customer": self.chance.randrange(6), "requester": self.chance.choice([*PEOPLE]).upper()}

    def act(self):
        engine, chance = self.engine, self.chance
        live = [each.id for each in engine.instances(finished=False, branches=True)]
        id, actor = chance.choice(live or ["none"]), chance.choice([*PEOPLE])
        moves = [
            (4, lambda: engine.start("loan", self.input(), id=f"i{chance.random()}")),
            (5, self.send_to),
            (9, lambda: self.approve(id, actor)),
            (1, lambda: engine.fire(id, "again", actor=actor, roles=PEOPLE[actor])),
            (5, engine.run_until_idle),
            (1, lambda: self.clock.advance("40m")),
            (1, lambda: engine.pause(id)),
            (3, lambda: engine.resume(id)),
            (2, lambda: engine.repair(id, input=self.input())),
            (1, lambda: engine.cancel(id)),
            (1, self.deploy),
        ]
        [(_, move)] = chance.choices(moves, [weight for weight, _ in moves])
        with suppress(FsmError):
            move()

    def send_to(self):
        n = self.chance.randrange(40)
        identifier = {"customer" if n % 2 else "ref": n % 7}
        if self.engine.send_to("loan", identifier, "news", {"n": n}, key=str(n), ttl="99h").outcome != "duplicate":
            self.sent.append(n)

    def approve(self, id, actor):
        """Whoever has it in their inbox is let through, and nobody else."""
        self.engine.run_until_idle()
        before = self.engine.get(id)
        is_listed = id in [each.instance_id for each in self.engine.tasks(actor=actor, roles=PEOPLE[actor])]
        if before.state in ("review", "sign"):
            try:
                self.engine.fire(id, "ok", actor=actor, roles=PEOPLE[actor])
            except FsmError as refusal:
                assert not is_listed, refusal
                self.seen["refused"] += isinstance(refusal, NotAllowed)
            else:
                assert is_listed
                self.seen["approved"] += 1

    def check(self):
        live = list(self.engine.instances(finished=False))
        assert max(Counter(pair for each in live for pair in each.identifiers.items()).values(), default=1) == 1
        for each in live:
            assert each.identifiers.get("customer") in (None, str(each.input["customer"]))
            assert each.labels["role"] == each.vars["role"]
            if each.state != "ask" and each.status != "error" and each.reason != "undoing":
                assert self.engine.find("loan", {"ref": each.steps["ask"]}).id == each.id
            self.seen["collided"] += bool(each.error and each.error.type == "IdentifierTaken")

    def check_at_the_end(self):
        """Each event is in one place: still waiting, or in the log of one instance."""
        waiting = [each.data["n"] for each in self.engine.early_events()]
        given = {
            (record.instance_id, record.detail["event"]["data"]["n"])
            for record in self.engine.audit()
            if record.detail.get("event", {}).get("name") == "news"
        }
        assert sorted([*waiting, *(n for _, n in given)]) == sorted(self.sent) == sorted({*self.sent})
        taken = [n for each in self.engine.instances() for n in each.vars["news"]]
        assert len(taken) == len({*taken}) > 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("FSM_TEST_EXAMPLES", 1))))
def test_the_indexes_agree_with_the_instances_and_no_event_is_lost_or_doubled(engine, clock, seed):
    history = History(engine, clock, seed)
    for _ in range(250):
        history.act()
        history.check()
    history.check_at_the_end()

    assert seed or min(history.seen[each] for each in ("refused", "approved", "collided")) > 0
