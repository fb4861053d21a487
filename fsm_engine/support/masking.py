"""Masking the credentials that exceptions quote, before their text is stored or sent.

Mask only text that others wrote, since an id may look like anything. Mask first and shorten afterwards: a cut can
part a secret from the name that gives it away.

The time is linear in the text, because every pattern either fails within a bounded distance or consumes what it
has read. Keep that so in a new one. A group with a possessive quantifier must be atomic, as in `(?>ab)*+`: before
Python 3.11.5, a plain one keeps what its last, failed round has read.
"""

import logging
import re
import traceback
from contextlib import suppress

MASK = "***"
LOGGERS = "fsm_engine", "fsm_engine.step", "fsm_engine.watchdog", "fsm_engine.worker"
_LONGEST_READ, _LONGEST_WORD = 100_000, 10_000

_PLAIN_KEYS = "idempotency primary foreign unique sort partition routing cache object s3 event dedup public"
# How the name of a secret ends.
_NAME = rf"""(?=[abcejlmpst_])(?:
    (?:pass(?:word|wd|phrase|code)|secret|credential)s?(?:[-_]?(?:\d|confirm(?:ation)?|hash|string|value))?
  | (?:api|access|account|admin|app|auth|client|consumer|encryption|licen[cs]e|master|private|secret|service
      |session|shared|signing|subscription)[-_. ]?keys?(?:_base)?
  | token | pwd | jwt | signature | authorization | cookies? | sess(?:ion)?[-_]?id | auth
  | (?<![a-z])(?:pass|pw)(?!:) | (?<=_)(?:pass|pw)
  | (?<=[a-z0-9]){"".join(f"(?<!{kind})" for kind in _PLAIN_KEYS.split())}_key
)"""
_SCHEME = "(?:bearer|basic|digest|token)"
_QUOTE = r"""\\{0,7}["']"""  # It gains backslashes each time that its text is quoted again.
# What follows a name in a sentence, as in "invalid token: expired".
_PROSE = r"""(?:
    (?:a|an|the|this|it|is|was|has|no|not|must|should|cannot|can't|could|expected|required|missing|invalid|expired
      |revoked|denied|declined|failed|unknown|bad|wrong|too|token|auth\w{0,12}|header|scheme
      |connection|permission|timed|timeout|unset)(?![^\s.,;:)'"`])
  | (?-i:[A-Z][a-z]{1,15}\ [a-z]{1,15}\b | [A-Z][A-Za-z]{1,40}(?:Error|Exception)\b)
  | \d{1,3}\ [a-z]{2} | \[(?:errno|winerror)\  | <[a-z]{1,20}\  | '\W'
)"""
# As in `refused`, `invalid_grant`, `NotFound`, `HTTP` or `NOT_FOUND`. A random key hardly ever reads so.
_READABLE = r"""(?-i:
    [A-Z]{0,6}+[a-z]{2,15}+(?>[A-Z_/-][a-z]{2,15}+){0,5}+
  | [A-Z]{2,15}(?>_[A-Z]{2,15})++ | E[A-Z]{4,12} | [A-Z]{2,4}
)(?=[\s(]|[.,;:)'"]*+(?!\S))"""
# A word before ": " that names nothing: an exception's class, or part of a sentence. A password may be any word.
_NO_NAME = rf"""
    (?-i:(?:\.[A-Z][a-z]{{1,20}}|\b(?:Invalid|Bad|Missing|Wrong|Incorrect|Expired|Revoked|Unknown|No))[A-Z])
      \w{{1,40}}:(?=\ )
  | (?<![\w-])(?=\w++(?:\ keys?)?:\ )(?!\w*?(?:pass|pw)|\w*+:\ {_SCHEME}\ )(?:
        (?:(?<=[a-z]\ )|(?=oauth:))[\w ]++:\ (?={_READABLE}(?!\ (?!{_READABLE})[\w+/-]{{5}}))
      | [\w ]++:\ (?={_READABLE}\ {_READABLE})
    )
"""
# It runs to a space, since a password may hold any punctuation, or to where the next pair plainly begins.
_WORD = r"""(?>(?![&;,][\w.\[\]-]{1,40}=|\\{0,7}["'][,;]\\{0,7}["'])\S)++"""
_VALUE = rf"""(?:
    b?(?P<quote>{_QUOTE})(?P<quoted>.*?)(?=(?<!\\)(?P=quote)|$)
  | [(\[{{](?P<bracketed>.*?)(?=[)\]}}](?![^\s,;)\]}}'"])|$)
  | (?!(?:none|null|true|false)(?![^\s,;&)}}]))(?P<bare>[\w.]{{1,40}}\([^)\n]*+(?:{_WORD})?|{_WORD})
)"""
_PATH = r"""(?P<bare>[^\s"'<>]++)"""

# Each pattern's last group is the secret. What matches with no group is passed over.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE | re.VERBOSE)
    for pattern in (
        r"-----BEGIN[A-Z ]{1,20}PRIVATE\ KEY(?:\ BLOCK)?-----(?P<key>(?s:.*?))(?=-----END|\Z)",
        # Headers whose value has several words.
        rf"""{_NO_NAME} | (?:authorization|cookie)(?::\ ?+|=)(?>{_SCHEME}\ )?+(?!{_PROSE}|b?{_QUOTE}|\*)
            (?P<bare>(?:(?:[a-z]{{1,20}}|AWS4-HMAC-SHA256)\ )?{_WORD}(?:(?:(?<=[,;])\ |[,;])[\w.-]{{1,40}}=\S*+)*)
        """,
        rf"bearer(?:\ |%20)(?!{_PROSE}|realm=|error=){_VALUE}",
        r"basic\ (?-i:(?![A-Z]?[a-z]++\d*+\b))(?P<key>[a-z0-9+/]{12,}+={0,2})",
        rf"""{_NO_NAME} | {_NAME}(?:
            {_QUOTE}]?\ {{0,4}}(?::|=>|=(?!=))\s{{0,40}}       # "name": value
          | ]?(?:=(?!=)|%3D)(?!{_SCHEME}\ \*)                                  # name=value
          | \ {{1,20}}=\ {{1,4}}(?!await\ |[\w.]{{1,80}}[(\[])  # name = value, unless it is code in a traceback
          | (?:\ provided)?:(?!:)[ \t]{{0,20}}+(?!{_PROSE}|{_SCHEME}\ \*)  # name: value
          | \ (?=[\w-]{{16}})(?=[a-z-]{{0,40}}\d)               # name value, if that is long and has a digit
          | \n.{{0,200}}?input_value=                          # pydantic
        ){_VALUE}""",
        rf"\(b?{_QUOTE}[\w-]{{0,40}}?{_NAME}{_QUOTE},\ (?=b?{_QUOTE}){_VALUE}",  # ("name", "value")
        rf"--[\w-]{{0,40}}?{_NAME}(?:\ |{_QUOTE},\ )(?!-|{_PROSE}){_VALUE}",  # --name value
        rf"-(?:(?<![\w-]-)u|-user)(?:\ |{_QUOTE},\ )(?:{_QUOTE})?[\w.@-]{{1,80}}:{_PATH}",  # curl
        rf"""(?:mysql|mariadb).{{0,200}}?[ '"](?-i:-p)(?!{_QUOTE}[,\]]){_VALUE}""",
        rf"sshpass(?:\ |{_QUOTE},\ {_QUOTE})-p(?:\ |{_QUOTE},\ )?{_VALUE}",
        r"""%3A%2F%2F(?P<text>(?:(?!%2F)[^\s&"'])+)%40""",  # A URL inside a query
        # A connection string with no scheme.
        r"""(?<![^\s'"=(])[\w.-]{1,80}+:(?!\\*+/)(?P<text>\S{1,200})@(?:tcp\(|unix\(|[\w.:-]{1,80}+/)""",
        rf"<[\w:-]{{0,40}}?{_NAME}(?:\ [^<>]{{0,200}})?>(?P<text>[^<\n]++)(?=</)",  # <name>value</name>
        rf"password\ (?:is\ )?(?={_QUOTE}){_VALUE}",  # SQL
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
            [\w-]{10,}+(?>\.[\w-]++)*+
        ))""",
    )
]
_AFTER_SCHEME = re.compile(r"""(:\\{0,7}/\\{0,7}/)((?>(?!://|'[\]})]{0,9},\W)[^\s"])++)""")
_PLAIN_HOST = re.compile(r"(?:\[[^]@]*+]|[^:/?@]*+)(?::\d++)?\\*+(?:[/?]|[,;]\w++=)")
# Off the web a path has no `@`, so what looks like a port is the start of a password.
_FALSE_PORT = re.compile(r"(?<!http)(?<!https):[\\/]++[^:/?@]*+:\d++[/?][^=@]*+@")
_BEFORE_A_DOMAIN = re.compile(r"@(?=[\w-]++[.:][\w.:-]++[/?])")
_CLOSING = ".,;:)]}>'\"`\\"


def masked(text: str) -> str:
    """The text with `***` in place of each credential that can be told by its name, its place or its form."""
    text = _AFTER_SCHEME.sub(_without_user_info, text)
    for pattern in _PATTERNS:
        text = pattern.sub(_without_secret, text)
    return text


def masked_head(text: str, longest: int = _LONGEST_READ) -> str:
    """Of a longer text only the start is read. Its end could not be masked without all that comes before."""
    if len(text) <= longest:
        return masked(text)
    # The cut may take what gives a secret away. So an end tag is supplied, and the last word is dropped.
    head = masked(f"{text[:longest].rstrip('<')}</")
    end = max(head.rfind(" "), head.rfind("\n"), len(head) - _LONGEST_WORD, 0)
    return f"{head[:end]} [...]"


def masked_traceback(error: BaseException) -> str:
    """A huge message is cut by itself, so that the frames and exceptions after it are kept."""
    parts = traceback.format_exception(error)
    text = "".join(f"{masked_head(part)}\n" if len(part) > _LONGEST_READ else part for part in parts)
    return masked_head(text, 5 * _LONGEST_READ)


def _without_user_info(match: re.Match[str]) -> str:
    slashes, rest = match.groups()
    if "@" not in rest or (_PLAIN_HOST.match(rest) and not _FALSE_PORT.match(match.string, *match.span())):
        return match[0]
    # A password may have an unescaped `@` or `/`, and a path may have an `@`.
    host = _BEFORE_A_DOMAIN.search(rest)
    return f"{slashes}{MASK}{rest[host.start() if host else rest.rindex('@') :]}"


def _without_secret(match: re.Match[str]) -> str:
    if (group := match.lastgroup) is None:
        return match[0]
    secret = match[group].rstrip(_CLOSING) if group == "bare" else match[group]
    start = match.start(group) - match.start()
    return f"{match[0][:start]}{MASK}{match[0][start + len(secret) :]}" if secret else match[0]


def _masked_if_foreign(argument: object) -> object:
    """In the engine's own lines, only an exception has text that others wrote."""
    if isinstance(argument, BaseException) and (safe := masked(str(argument))) != str(argument):
        return safe
    return argument


def _mask_record(record: logging.LogRecord) -> bool:
    """A record with nothing to mask keeps its arguments and its exception, for handlers that group by them."""
    # What cannot be formatted is for the handler to report: it must not fail the code that logs it.
    with suppress(Exception):
        if record.name == "fsm_engine.step":
            if (safe := masked(message := record.getMessage())) != message:
                record.msg, record.args = safe, ()
        elif isinstance(record.args, tuple):
            record.args = tuple(map(_masked_if_foreign, record.args))
        exception = logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        if (safe := masked(exception)) != exception:
            record.exc_info, record.exc_text = None, safe
    return True


# Each by itself, because a logger's filter does not apply to those below it.
for _name in LOGGERS:
    logging.getLogger(_name).addFilter(_mask_record)
