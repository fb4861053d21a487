"""Checks of pools: each one that is joined is declared, and each one that is declared limits something."""

from fsm_engine.definition.checks.subject import Subject


def check(root: Subject) -> None:
    declared, joined = root.definition.pools, set[str]()
    for subject in root.tree():
        for name, state in subject.states.items():
            for keys, pool in (("pool",), state.pool), (("undo", "pool"), state.undo and state.undo.pool):
                if isinstance(pool, str):
                    joined.add(pool)
                    if pool not in declared:
                        message = f"unknown pool {pool!r}: declare it under `pools`"
                        joined.add(subject.unknown(("states", name, *keys), message, pool, declared) or pool)
    for name, limits in declared.items():
        if root.damage.near("pools", name):
            continue
        if not (limits.concurrency or limits.rate or limits.per_tenant or limits.breaker):
            message = "a pool needs `concurrency`, `rate` or both, unless it has `per_tenant` or a `breaker`"
            root.error(("pools", name), message)
        elif limits.per_tenant and not (limits.per_tenant.concurrency or limits.per_tenant.rate):
            root.error(("pools", name, "per_tenant"), "`per_tenant` needs `concurrency`, `rate` or both")
        elif name not in joined and not any(name in subject.damage.words for subject in root.tree()):
            root.warn(("pools", name), f"no step joins this pool; add `pool: {name}` beside a `run`")
