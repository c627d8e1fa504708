"""Make untrusted text harmless in mail headers, mail readers and chat markup.

Each chat has its own escapes, and several have none for a mention or a bare link. So special characters are
replaced with look-alikes that have no effect.
"""

import re
import unicodedata

_LONGEST = 140
_LINK = re.compile(r"://|(?<=[^\s.])[.\u3002\uff0e\uff61](?=[^\W\d_]{2})|(?<=\d)\.(?=\d+\.\d+\.\d)")
_MARKUP = str.maketrans("@<>[]*`~|\\", "\uff20\u2039\u203a\uff3b\uff3d\u2217\u02cb\u223c\u2223\u2216")
# Matches `_` except inside a name such as pi_3Nq, where it is not markup, and `&` that starts an entity.
_AT_AN_EDGE = re.compile(r"(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")


def for_mail(text: str) -> str:
    return _defuse_links(_one_line(text))


def for_chat(text: str) -> str:
    line = _AT_AN_EDGE.sub(lambda found: "\uff3f" if found[0] == "_" else "\uff06", _one_line(text))
    return _defuse_links(line.translate(_MARKUP))


def _one_line(text: str) -> str:
    spaced = " ".join(text[: 4 * _LONGEST].split())
    # Controls, direction overrides and invisible characters.
    line = "".join(each for each in spaced if unicodedata.category(each) not in ("Cc", "Cf", "Cs"))
    # In a header, =? starts an encoded word, which a mail reader would turn into any text at all.
    line = line.replace("=?", "= ?")
    return line if len(line) <= _LONGEST else f"{line[:_LONGEST]}…"


def _defuse_links(text: str) -> str:
    return _LINK.sub(lambda found: "[:]//" if found[0] == "://" else "[.]", text)
