"""The stored outcomes of the Monitor's commands."""

from fsm_engine.engine import Engine
from fsm_engine.narrowed import opened
from fsm_engine.store.writes import receipts


def add(engine: Engine, key: str, digest: str, body: str, instance_id: str | None) -> bool:
    engine, _ = opened(engine)
    return engine._database.retry_until_done(lambda each: receipts.add(each, key, digest, body, instance_id))


def find(engine: Engine, key: str) -> receipts.Stored | None:
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return receipts.find(transaction, key)


def is_for(engine: Engine, key: str, digest: str) -> bool:
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return receipts.is_for(transaction, key, digest)


def update(engine: Engine, key: str, body: str) -> None:
    engine, _ = opened(engine)
    engine._database.retry_until_done(lambda each: receipts.update(each, key, body))


def refusals(engine: Engine, key: str, most: int) -> dict[str, str]:
    """Of a receipt that the caller may see."""
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return receipts.refusals(transaction, key, most)
