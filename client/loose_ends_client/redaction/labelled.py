"""Redact values that follow a credential's name in text: headers, URLs, reprs and embedded JSON.

The text is scanned rather than parsed, because it is often truncated and the rest must stay unchanged. A
quote is matched together with the backslashes before it, so that any depth of escaping works.
"""

import re
from functools import lru_cache

from .limit import count_place
from .names import REDACTED, is_credential, is_credential_header, is_url_signature, may_end_in_secret, squash
from .shapes import is_word

_QUOTE = r"""(?:\\{0,15}+["']|\\{1,8}+u002[27])"""
_GAP = r"(?>\s|\\{1,8}+[nrt]){0,40}+"
_LABEL = re.compile(
    rf"""
    (?<![\w.-]) (?P<name> [\w.-]++ (?:\ [\w.-]++){{0,2}} ) \]?
    (?: (?P<quote>{_QUOTE}) (?: (?P<field> \]? {_GAP} (?:=>|[:=]) | , {_GAP} {_QUOTE} [Vv]alue {_QUOTE} \s?:
                                         | ,\ value= )
                              | (?P<pair>,) ) {_GAP}
      | \ ?(?P<sign> =>|[:=]|%3D ) (?![=:]) [ \t]{{0,8}}+
      | (?P<tag>>) )
    | (?<!\S) --(?P<flag>[\w-]++) \ (?!-)
    """,
    re.VERBOSE,
)
_OPENING_QUOTE = re.compile(rf"(?:[bu]|Secret(?:Str)?\()?({_QUOTE})")
_PAIR_START = re.compile(rf"(?:(\(|[\[\]],?\s*\[)|[\[,])\s*b?{_QUOTE}$")
_STRUCTURE = re.compile(r"""(?<!\\)\\*+["']|[\[\]{}()]""")
_LITERAL = re.compile(r"(?:null|none|true|false|undefined)\b", re.IGNORECASE)
_JSON_SCALAR = re.compile(r"""[^\s,\]})"'\\]++""")
_BARE = re.compile(
    r"""(?:(?i:bearer|basic|token|bot|apikey|negotiate|ntlm)\ (?=\S))?
        (?> [^\s&;,"'<\\)\]}] | \[redacted\] | (?<=\[redacted)\] | \\++/
          | [,)\]}] (?= [^\s&;,"'<\\)\]}] ) (?! [\w.-]{1,40}+[=:] ) )++""",
    re.VERBOSE,
)
_COOKIES = re.compile(r"""[^\s="'\\]{1,256}+=(?>(?<==)"[^"\s]{0,4096}+"|[^\r\n"'\\])*+""")
_AUTH_PARAMETERS = re.compile(r"(?:Digest|OAuth|Signature|AWS4-[\w-]{1,40}+) (?>[^\r\n\\]|\\++[^nr\\])*+")
_ELEMENT = re.compile(r"[^<]*+")
_ALSO_IN_PROSE = re.compile(r"(?:token|credentials?|authorization|secret|cookies?|bearer|key|pass|pin|auth)$")

# Where a value starts and ends, and the quote that its replacement needs.
_Span = tuple[int, int, str]


def redact_labelled(text: str, extra: frozenset[str]) -> str:
    pieces, done, position = [], 0, 0
    while label := _LABEL.search(text, position):
        position = label.end()
        name = (label["name"] or label["flag"])[-100:]
        if not may_end_in_secret(name, extra):
            continue
        count_place()
        if not _names_a_secret(text, name, label, extra) or not (span := _value(text, label)):
            continue
        start, position, quote = span
        if start < position and text[start:position] != REDACTED:
            pieces += [text[done:start], quote, REDACTED, quote]
            done = position
    return "".join([*pieces, text[done:]])


def _names_a_secret(text: str, name: str, label: re.Match[str], extra: frozenset[str]) -> bool:
    before = text[max(0, label.start() - 40) : label.start()]
    if label["sign"] == "=" and before.endswith(("?", "&", "&amp;", "\\")):
        name = name.removeprefix("u0026")
        return is_url_signature(name) or is_credential(name, extra)
    words = name.split(" ")
    if not any(is_credential(" ".join(words[first:]), extra) for first in range(len(words))):
        return False
    if label["tag"]:
        return before.endswith(("<", ":")) and "</" not in before[before.rfind("<") :]
    if label["pair"]:
        opening = _PAIR_START.search(before)
        return opening is not None and (bool(opening[1]) or is_credential_header(name, extra))
    # In an ARN or a URL's user name, a colon only separates parts.
    return not (label["sign"] == ":" and before.endswith((":", "/")) and label[0].endswith(":"))


def _value(text: str, label: re.Match[str]) -> _Span | None:
    start = label.end()
    if label["tag"]:
        content = _ELEMENT.match(text, start)
        return (start, content.end(), "") if content and content[0].strip() else None
    if opening := _OPENING_QUOTE.match(text, start):
        # In "https://host/?token=", the quote ends the string that holds the name.
        if label["sign"] and text[opening.end() : opening.end() + 1] in ",}]) ":
            return None
        return opening.end(), _closing_quote(text, opening.end(), opening[1]), ""
    if label["pair"] or _LITERAL.match(text, start):
        return None
    quote = label["quote"] or ""
    if text.startswith(("{", "[", "("), start) and not text.startswith(REDACTED, start):
        end = _closing_bracket(text, start)
        return (start, end, quote) if end - start > 2 else None
    if quote:
        scalar = None if text.startswith(REDACTED, start) else _JSON_SCALAR.match(text, start)
        return (start, scalar.end(), quote) if scalar else None
    return _bare_value(text, label)


def _bare_value(text: str, label: re.Match[str]) -> _Span | None:
    start, name = label.end(), squash(label["name"] or label["flag"])
    whole_line = _COOKIES if "cookie" in name else _AUTH_PARAMETERS
    value = whole_line.match(text, start) or _BARE.match(text, start)
    if value is None:
        return None
    # "Invalid token: expired" is a sentence; "token: expired" on a line of its own is a setting.
    in_sentence = label["sign"] == ":" and " " in label["name"] and _ALSO_IN_PROSE.search(name)
    return None if in_sentence and is_word(value[0]) else (start, value.end(), "")


def _closing_quote(text: str, start: int, quote: str) -> int:
    for found in _quotes_like(quote.lstrip("\\")).finditer(text, start):
        count_place()
        # Encoded n times, a delimiter has 2^n - 1 backslashes, and each backslash of the value adds 2^(n+1).
        depth, backslashes = quote.count("\\"), len(found[1])
        if quote[-1].isdigit():
            if backslashes == depth:
                return found.start()
        elif backslashes < depth:
            return found.start()
        elif (backslashes - depth) % (2 * depth + 2) == 0:
            return found.end() - len(quote)
    return len(text)


@lru_cache
def _quotes_like(mark: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\\)(\\*+){mark}")


def _closing_bracket(text: str, position: int) -> int:
    depth = 0
    while found := _STRUCTURE.search(text, position):
        count_place()
        mark, position = found[0], found.end()
        if mark[-1] in "\"'":
            position = _closing_quote(text, position, mark) + len(mark)
            continue
        depth += 1 if mark in "[{(" else -1
        if depth == 0:
            return position
    return len(text)
