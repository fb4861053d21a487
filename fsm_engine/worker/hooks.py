"""The places at which a test can step into a worker's loop."""

from fsm_engine.worker.rounds.round import Round


class Hooks:
    """They run on the thread with the baton. Whatever one raises ends the loop as a crash would."""

    def before_round(self, round: Round) -> None:
        """Nothing of it is committed yet."""

    def after_round(self, round: Round) -> None:
        """It is committed, and the attempts that it began have not been called."""
