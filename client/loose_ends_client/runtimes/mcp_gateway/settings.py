"""Tell apart servers that share a name which nobody chose, such as a test account and a live one."""

import hmac
import re
from collections.abc import Mapping

from ...errors import UsageError
from ..calls import digest
from ..store import LOCK_WAIT, Store

# Variables that say which terminal, login, container or editor started a process. Any other may choose an
# account, so one that is missing here only ever causes a refusal.
_INCIDENTAL = re.compile(
    r"_|PATH|PWD|OLDPWD|SHLVL|SHELL|PS1|LANG|LANGUAGE|LC_\w+|TMPDIR|TEMP|TMP|HOSTNAME|POD_(NAME|IP|UID)"
    r"|TERM|TERM_(PROGRAM|PROGRAM_VERSION|SESSION_ID)|COLORTERM|COLORFGBG|(LS_|NO_|FORCE_)COLORS?|COLUMNS|LINES"
    r"|TMUX|TMUX_PANE|STY|WINDOW|WINDOWID|GPG_TTY|(ITERM|KITTY|ALACRITTY|WEZTERM|GHOSTTY|KONSOLE|ZELLIJ)_\w+"
    r"|GNOME_TERMINAL_\w+|WT_(SESSION|PROFILE_ID)|WSL_INTEROP|SESSIONNAME|SESSION_MANAGER"
    r"|(WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_(SESSION_\w+|RUNTIME_DIR|SEAT|VTNR)"
    r"|SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|XPC_\w+|__CF\w+|SECURITYSESSIONID|LAUNCHINSTANCEID"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|MANAGERPID|GIO_LAUNCHED_\w+|(FNM_MULTISHELL|INFO|MAN)_?PATH"
    r"|VSCODE_\w+|CURSOR_TRACE_ID|CLAUDE_CODE_(SSE_PORT|SESSION_ID|ENTRYPOINT)",
    re.IGNORECASE,
)
_MOST_NAMED = 5


class OtherSettings(UsageError):
    """An earlier call may have gone to another server, so this gateway must leave it alone."""


def without_incidental(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _INCIDENTAL.fullmatch(name)}


def is_generated(name: str) -> bool:
    """Return whether a name has the form of a default one, which `--init` writes into a policy."""
    return bool(re.search(r"-[0-9a-f]{6}$", name))


class Settings:
    """What the server is started with. `given` is None if a person chose the name, which then vouches.

    The values hold secrets, so the journal gets only digests, keyed with the agent's token.
    """

    def __init__(self, store: Store, given: Mapping[str, str] | None) -> None:
        self._store, token = store, store.backend.credentials()[1]
        self._digests = {
            name: hmac.digest(token.encode(), ascii([name, value]).encode(), "sha256").hex()[:16]
            for name, value in {**(given or {}), "LOOSE_ENDS_TOKEN": ""}.items()
        }
        # Each call records this.
        self.id = "" if given is None else digest(self._digests)[:16]

    def differ_from(self, id: str) -> bool:
        return self.id not in ("", id)

    def save(self) -> None:
        """Keep each setting's digest, so that a later refusal can say which one differs."""
        backend = self._store.backend
        if self.id and not backend.read(self._key(self.id)).kept:
            with backend.locked(self._key(self.id), wait=LOCK_WAIT) as record:
                record.kept = self._digests
                backend.save(record)

    def require_same(self, id: str) -> None:
        if not self.differ_from(id):
            return
        theirs, ours = self._store.backend.read(self._key(id)).kept, self._digests
        names = sorted(name for name in {*theirs, *ours} if theirs.get(name) != ours.get(name))
        if "LOOSE_ENDS_TOKEN" in names:
            names = ["LOOSE_ENDS_TOKEN"] if theirs else ["--name"]
        raise OtherSettings(
            f"The call was made through a gateway of this name with other settings "
            f"({', '.join(names[:_MOST_NAMED])}), so perhaps to another account. If it is the same server, "
            f"start loose-ends-mcp with --name {self._store.name}. If not, give it a --name of its own."
        )

    def _key(self, id: str) -> str:
        return f"loose-ends/{self._store.name}/settings/{id}"
