"""What to do about an alert that is about an effect. No command ends one: a person does, and then acknowledges."""

from fsm_engine.models import AlertKind

ADVICE = {
    AlertKind.UNKNOWN_OUTCOME: "Ask the other side what happened, put it right by hand, and then acknowledge.",
    AlertKind.NOT_UNDONE: "The step did happen. Put it right by hand, and then acknowledge.",
    AlertKind.LATE_SUCCESS: "The alert has the step's result. Put right whatever is amiss, and then acknowledge.",
    AlertKind.UNMATCHED_EVENT: "Find out whom it was for, send it again if it counts, and then acknowledge.",
    AlertKind.FEED_GAP: "Those records are gone. Put right what the feed keeps up to date, and then acknowledge.",
}
