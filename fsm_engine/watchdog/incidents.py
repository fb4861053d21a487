"""Paging services: all the messages about a cause belong to one incident, which its end closes."""

import hashlib
import json
import re
from typing import Any
from urllib.parse import quote

from fsm_engine.models import Notification

# By apprise's plugin, the option that names the incident.
_KEY_OPTIONS = {
    "NotifyFireHydrant": "dedup",
    "NotifyGoAlert": "dedup",
    "NotifyILert": "dedup",
    "NotifyIncidentIO": "dedup",
    "NotifyJira": "alias",
    "NotifyOpsgenie": "alias",
    "NotifyOpsiMate": "dedup",
    "NotifyPagerDuty": "dedup",
    "NotifyPagerTree": "thirdparty",
    "NotifySIGNL4": "external_id",
    "NotifySplunk": "entity_id",
    "NotifySquadcast": "dedup",
}
_OWN_ACTION = re.compile(r"[?&](action|:success)=", re.IGNORECASE)


def is_pager(service: Any, url: str) -> bool:
    """A URL that says what to do with a message is left to apprise."""
    return type(service).__name__ in _KEY_OPTIONS and not _OWN_ACTION.search(url)


class Incidents:
    def __init__(self, service: Any) -> None:
        self._service, self._option = service, _KEY_OPTIONS[type(service).__name__]
        # One that the URL gives tells deployments apart.
        self._prefix = getattr(service, self._option) or "fsm"
        self.has_aliases = self._option == "alias"
        service.action = "map"
        if self.has_aliases:
            # Or there is a request for each responder, and all but the first are taken for repeats.
            service.batch_size = service.default_batch_size

    def turn_to(self, notification: Notification) -> None:
        """The service's next message is about the incident of this one's cause."""
        cause = json.dumps([notification.process, notification.state, notification.kind, notification.error])
        setattr(self._service, self._option, f"{self._prefix}-{hashlib.sha256(cause.encode()).hexdigest()[:32]}")

    def close_by_alias(self, note: str) -> bool:
        """Apprise closes only what this very process has opened, and otherwise reports success."""
        import requests
        from apprise.plugins.jira import JIRA_API_LOOKUP
        from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

        service = self._service
        regions = JIRA_API_LOOKUP if service.secure_protocol == "jira" else OPSGENIE_API_LOOKUP
        return requests.post(
            f"{regions[service.region_name]}/{quote(service.alias, safe='')}/close",
            params={"identifierType": "alias"},
            json={"note": note},
            headers={"Authorization": f"GenieKey {service.apikey}"},
            verify=service.verify_certificate,
            timeout=service.request_timeout,
        ).ok
