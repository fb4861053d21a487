"""Reading the Monitor's pages and sending their forms, as a browser with no script would."""

import re
from html import unescape
from html.parser import HTMLParser

from fsm_engine.support import links

HOSTILE = "\"'><img src=x onerror=alert(1)>&lt;{{7*7}}\\N"


class Page(HTMLParser):
    def __init__(self, response, status=200):
        super().__init__()
        assert response.status_code == status, response.text
        self.html, self.elements, self._words = response.text, [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._words.append(" ")

    def handle_data(self, data):
        self._words.append(data)

    def values(self, name):
        return [attributes.get("value") for _, attributes in self.elements if attributes.get("name") == name]

    @property
    def links(self):
        return [attributes["href"] for tag, attributes in self.elements if tag == "a"]

    def link(self, part):
        return next(link for link in self.links if part in link)

    def states(self, marked):
        return [
            unescape(name)
            for name in re.findall(rf'class="state[^"]* {marked}\b.*?class="title"[^>]*>(.*?)<', self.html, re.S)
        ]

    @property
    def faults(self):
        return [attributes["name"] for _, attributes in self.elements if "aria-invalid" in attributes]

    def send(self, client, status=303, /, **fields):
        """Posts its command form, and gives the page that follows."""
        [action] = [
            each["action"] for tag, each in self.elements if tag == "form" and "seen" in each["action"]
        ] or [each["action"] for tag, each in self.elements if tag == "form" and "/bulk/" in each["action"]][-1:]
        hidden = {name: value for name in ("key", "previewed", "process") for value in self.values(name)}
        assert ("button", {"name": "command", "value": fields.get("command"), "disabled": None}) not in [
            (tag, {name: each[name] for name in each.keys() & {"name", "value", "disabled"}})
            for tag, each in self.elements
        ], "that button is locked"
        response = client.post(action, data=hidden | fields)
        assert response.status_code == status, Page(response, response.status_code).text
        return Page(client.get(response.headers["location"])) if status == 303 else Page(response, status)

    def refreshed(self, client):
        """What its script would be sent."""
        return Page(client.get(next(each["data-refresh"] for tag, each in self.elements if tag == "main")))


def opened(client, path):
    return Page(client.get(path))


def shown(client, id="i"):
    return opened(client, links.instance(id))


def press(client, command, id="i", status=303, /, **fields):
    return shown(client, id).send(client, status, command=command, **fields)
