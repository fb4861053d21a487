"""Masking the credentials that exceptions quote, before their text is stored or sent.

Mask first and shorten afterwards: a cut can part a secret from the name that gives it away.

The time is linear in the text, because every pattern either fails within a bounded distance or consumes what it
has read. Keep that so in a new one.
"""

import logging
import re
from contextlib import suppress

MASK = "***"

# How the name of a secret ends.
_NAME = r"""(?=[abcejlmpst_])(?:
    (?:pass(?:word|wd|phrase|code)|secret|credential)s?(?:[-_]?(?:\d|confirm(?:ation)?|hash|string|value))?
  | (?:api|access|account|admin|app|auth|client|consumer|encryption|licen[cs]e|master|private|secret|service
      |session|shared|signing|subscription)[-_. ]?keys?(?:_base)?
  | token | pwd | jwt | signature | authorization | cookies? | sess(?:ion)?[-_]?id | auth
  | (?<![a-z])(?:pass|pw)(?!:) | (?-i:(?<=[A-Z])(?<!IDEMPOTENCY)_KEY)
)"""
_SCHEME = "(?:bearer|basic|digest|token)"
_QUOTE = r"""\\{0,7}["']"""  # It gains backslashes each time that its text is quoted again.
# What follows a name in a sentence, as in "invalid token: expired".
_PROSE = r"""(?:
    (?:a|an|the|this|it|is|was|has|no|not|must|should|cannot|can't|could|expected|required|missing|invalid|expired
      |revoked|denied|declined|failed|unknown|bad|wrong|too|token|auth\w{0,12}|header|scheme)(?![^\s.,;:)'"`])
  | (?-i:[A-Z][a-z]{1,15}\ [a-z]{1,15}\b)
)"""
# It runs to a space, since a password may hold any punctuation, or to where the next pair plainly begins.
_WORD = r"""(?:(?![&;,][\w.\[\]-]{1,40}=|\\{0,7}["'][,;]\\{0,7}["'])\S)++"""
_VALUE = rf"""(?:
    b?(?P<quote>{_QUOTE})(?P<quoted>.*?)(?=(?<!\\)(?P=quote)|$)
  | [(\[{{](?P<bracketed>.*?)(?=[)\]}}](?![^\s,;)\]}}'"])|$)
  | (?!(?:none|null|true|false)(?![^\s,;&)}}]))(?P<bare>[\w.]{{1,40}}\([^)\n]*+(?:{_WORD})?|{_WORD})
)"""
_PATH = r"""(?P<bare>[^\s"'<>]++)"""

# Each pattern's last group is the secret.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE | re.VERBOSE)
    for pattern in (
        r"-----BEGIN[A-Z ]{1,20}PRIVATE\ KEY(?:\ BLOCK)?-----(?P<key>(?s:.*?))(?=-----END|\Z)",
        # Headers whose value has several words.
        rf"""(?:authorization|cookie)(?::\ ?+|=)(?:{_SCHEME}\ )?+(?!{_PROSE}|b?{_QUOTE}|\*)
            (?P<bare>(?:(?:[a-z]{{1,20}}|AWS4-HMAC-SHA256)\ )?{_WORD}(?:(?:(?<=[,;])\ |[,;])[\w.-]{{1,40}}=\S*+)*)
        """,
        rf"bearer(?:\ |%20)(?!{_PROSE}|realm=|error=){_VALUE}",
        r"basic\ (?-i:(?=[A-Za-z0-9+/]{1,40}[A-Z0-9=]))(?P<key>[a-z0-9+/]{12,}+={0,2})",
        rf"""{_NAME}(?:
            {_QUOTE}]?\ {{0,4}}(?::|=>|=(?!=))\s{{0,40}}       # "name": value
          | ]?(?:=(?!=)|%3D)(?!{_SCHEME}\ \*)                                  # name=value
          | \ {{1,20}}=\ {{1,4}}(?!await\ |[\w.]{{1,80}}[(\[])  # name = value, unless it is code in a traceback
          | :(?!:)[ \t]{{0,20}}(?!{_PROSE}|{_SCHEME}\ \*)  # name: value
          | \n.{{0,200}}?input_value=                          # pydantic
        ){_VALUE}""",
        rf"\(b?{_QUOTE}[\w-]{{0,40}}?{_NAME}{_QUOTE},\ (?=b?{_QUOTE}){_VALUE}",  # ("name", "value")
        rf"--[\w-]{{0,40}}?{_NAME}(?:\ |{_QUOTE},\ )(?!-|{_PROSE}){_VALUE}",  # --name value
        rf"-(?:(?<![\w-]-)u|-user)(?:\ |{_QUOTE},\ )(?:{_QUOTE})?[\w.@-]{{1,80}}:{_PATH}",  # curl
        rf"<[\w:-]{{0,40}}?{_NAME}(?:\ [^<>]{{0,200}})?>(?P<text>[^<\n]++)(?=</)",  # <name>value</name>
        rf"password\ (?={_QUOTE}){_VALUE}",  # SQL
        r"nonnumeric\ port:\ '(?P<text>[^\s]{1,200})@",  # urllib, given a URL with a password
        # Names that mean a secret only in a query.
        r"""[?&](?:(?!idempotency)[\w-]{0,40}key|sig|appid|code(?=.[^\s&]{16}))=(?P<bare>[^\s&"'<>]++)""",
        # Webhooks, whose path is the secret. Some libraries print the path apart from the host.
        rf"""(?:
            //(?:hooks\.[\w.-]{{1,60}}|hc-ping\.com)/ | /services/(?=T\w{{1,20}}/B) | /bot(?=\d{{1,20}}(?::|%3A))
          | /with/key/ | /(?:web)?hooks?(?:b2)?/(?=[\w/@-]{{0,80}}?(?=[a-z-]{{0,40}}\d)[\w-]{{16}})
        ){_PATH}""",
        rf"(?:slack|discord|tgram|msteams|workflows?|gchat|pagerduty|opsgenie|pover|mmosts?|ntfys?)://{_PATH}",
        # Keys that their issuers mark, and JSON Web Tokens.
        r"""(?-i:(?=[segrwxAS])(?<![A-Za-z0-9])(?P<key>
            (?:[sr]k_(?:live|test)_|whsec_|sk-(?=[\w-]{20})|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|AIza|SG\.|eyJ)
            [\w-]{10,}+(?:\.[\w-]++)*+
        ))""",
    )
]
_AFTER_SCHEME = re.compile(r"""://((?:(?!://)[^\s"])++)""")
_PLAIN_HOST = re.compile(r"(?:\[[^]@]*+]|[^:/?@]*+)(?::\d++)?[/?]")
_BEFORE_A_DOMAIN = re.compile(r"@(?=[\w-]++[.:][\w.:-]++[/?])")
_CLOSING = ".,;:)]}>'\"`\\"


def masked(text: str) -> str:
    """The text with `***` in place of each credential that can be told by its name, its place or its form."""
    text = _AFTER_SCHEME.sub(_without_user_info, text)
    for pattern in _PATTERNS:
        text = pattern.sub(_without_secret, text)
    return text


def _without_user_info(match: re.Match[str]) -> str:
    rest = match[1]
    if "@" not in rest or _PLAIN_HOST.match(rest):
        return match[0]
    # A password may have an unescaped `@` or `/`, and a path may have an `@`.
    host = _BEFORE_A_DOMAIN.search(rest)
    return f"://{MASK}{rest[host.start() if host else rest.rindex('@') :]}"


def _without_secret(match: re.Match[str]) -> str:
    group = match.lastgroup
    assert group is not None
    secret = match[group].rstrip(_CLOSING) if group == "bare" else match[group]
    start = match.start(group) - match.start()
    return f"{match[0][:start]}{MASK}{match[0][start + len(secret) :]}" if secret else match[0]


def _mask_record(record: logging.LogRecord) -> bool:
    """A record with nothing to mask keeps its arguments and its exception, for handlers that group by them."""
    # What cannot be formatted is for the handler to report: it must not fail the code that logs it.
    with suppress(Exception):
        message = record.getMessage()
        if (safe := masked(message)) != message:
            record.msg, record.args = safe, ()
        exception = logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        if (safe := masked(exception)) != exception:
            record.exc_info, record.exc_text = None, safe
    return True


# Each by itself, because a logger's filter does not apply to those below it.
for _name in "fsm_engine", "fsm_engine.step", "fsm_engine.watchdog", "fsm_engine.worker":
    logging.getLogger(_name).addFilter(_mask_record)
