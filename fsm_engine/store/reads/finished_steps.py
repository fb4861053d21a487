"""The finished steps of a whole tree that have not been undone, counted by state."""

import sqlalchemy as sa

from fsm_engine.machine.branches.tree import full_name
from fsm_engine.models import FinishedStep
from fsm_engine.store.db.database import Transaction

# A join's checkpoint has no attempt, and is named for its kind of work.
_FINISHED = sa.text(
    """
    WITH RECURSIVE tree (uid, process, path) AS (
        SELECT uid, process, path FROM fsm_instances WHERE uid = :uid
        UNION ALL
        SELECT i.uid, i.process, i.path FROM tree JOIN fsm_instances AS i ON i.parent_uid = tree.uid
        WHERE i.root_uid IS NOT NULL
    )
    SELECT tree.process, tree.path, c.state, c.step, d.instance_uid = :uid, count(*)
    FROM tree
    JOIN fsm_checkpoints AS c ON c.instance_uid = tree.uid AND c.kind = 'run'
    LEFT JOIN fsm_debts AS d ON d.origin_uid = c.instance_uid AND d.visit = c.visit
    WHERE coalesce(d.status, '') <> 'paid' AND (c.attempt > 0 OR c.step NOT IN ('parallel', 'for_each', 'call'))
    GROUP BY 1, 2, 3, 4, 5
    ORDER BY min(tree.uid), min(c.version)
    """
)


def of_tree(transaction: Transaction, uid: int) -> list[tuple[FinishedStep, bool | None]]:
    """Each with whether the instance `uid` owes its undo. None if no instance does."""
    return [
        (FinishedStep(process=process, state=full_name(path, state), step=step, count=count), is_own)
        for process, path, state, step, is_own, count in transaction.fetch(_FINISHED, uid=uid)
    ]
