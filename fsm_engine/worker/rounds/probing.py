"""Claiming the one attempt that may try a pool whose breaker is open. `machine/steps/probes.py` says whose."""

from fsm_engine.machine.steps import breaker, probes
from fsm_engine.machine.steps.breaker import Down
from fsm_engine.machine.steps.fairness import Cursor
from fsm_engine.machine.steps.lanes import named
from fsm_engine.machine.steps.pools import PoolState
from fsm_engine.worker.rounds.lane_server import LaneServer
from fsm_engine.worker.rounds.survey import survey


def probe(server: LaneServer, pool: PoolState) -> None:
    round, room = server.round, server.round.room
    if not (pool.room() and room > 0):
        return
    # Anew, under the pool's lock, since an `at_most_once` step must not go while another kind waits.
    heads = survey(server.transaction, server.undecided(), round.agenda.bookmarks).heads
    own = [name for name in heads if named(name).pool == pool.name and named(name).process not in round.shut_out]
    assert isinstance(pool.stage, Down)
    for name in probes.in_turn(pool.stage, [name for name in own if heads[name].at <= round.now]):
        cursor = server.turns.cursors[named(name)] = Cursor(pool.stage.probed.get(name, ""), round.now)
        server.serve(named(name), 1, pool)
        if round.room < room:
            pool.stage = breaker.after_probe(pool.stage, name, cursor.after)
            return
