"""Choose the arguments for a tool's check, undo, `amount` and `needs_approval`: raw or validated.

A validator may turn the model's 40 euros into 4000 cents. These functions get the model's 40, and may do that
conversion themselves, unless the tool is guarded with `validated=True`.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..errors import NotCalled
from ..guard.checking import run_check
from ..guard.declaration import Call, Check, Found, StepFunction, Undo, as_check
from ..values import plain
from .calls import ToolCall, ToolOptions, digest

_EDITED = (
    "A reviewer edited a value that the tool's validation converts, and this function expects it "
    "unconverted. Write it for the validated arguments, and guard the tool with validated=True."
)


def converted(call: ToolCall) -> dict[str, Any]:
    """Return the model's original values for the arguments that validation changed or renamed."""
    validated = plain(call.arguments)
    return {
        name: value
        for name, value in plain(call.as_asked).items()
        if name not in validated or not _is_kept(value, validated[name])
    }


def _is_kept(asked: Any, validated: Any) -> bool:
    """Return whether validation left a value unchanged, apart from adding defaults at any depth."""
    if isinstance(asked, dict) and isinstance(validated, dict):
        return all(name in validated and _is_kept(value, validated[name]) for name, value in asked.items())
    return digest(asked) == digest(validated)


def as_expected(options: ToolOptions, call: ToolCall) -> dict[str, Any]:
    return {**plain(call.arguments), **({} if options.get("validated") else converted(call))}


def needs_approval(options: ToolOptions, call: ToolCall) -> bool:
    """Return whether the call needs approval with either its raw or its validated arguments."""
    asks = options.get("needs_approval", False)
    if not callable(asks):
        return bool(asks)
    if asks(expected := as_expected(options, call)):
        return True
    # A function that fails on the validated arguments was not written for them.
    with suppress(TypeError, ValueError, LookupError, AttributeError):
        return expected != plain(call.arguments) and bool(asks(plain(call.arguments)))
    return False


@dataclass(frozen=True)
class Conversion:
    """Gives a check and an undo the `originals` from `converted`. `edited` returns the edited fields."""

    originals: Mapping[str, Any]
    edited: Callable[[], Collection[str]]

    def applied_to(self, options: ToolOptions) -> ToolOptions:
        """Return the options with the check and the undo wrapped to receive the model's raw values."""
        options = options.copy()
        if options.get("validated") or not self.originals:
            return options
        if check := as_check(options.get("check")):
            options["check"] = self._check(check)
        if undo := options.get("undo"):
            undo = undo if isinstance(undo, Undo) else Undo(undo)
            own = as_check(undo.check)
            options["undo"] = replace(undo, action=self._undo(undo.action), check=own and self._check(own))
        return options

    def _as_asked(self, call: Call) -> Call | None:
        """Return the call with raw values, or None if a converted value was edited and cannot be reversed."""
        is_renamed = not self.originals.keys() <= call.input.keys()
        if any(is_renamed or name in self.originals for name in self.edited()):
            return None
        return replace(call, input={**call.input, **plain(self.originals)})

    def _check(self, check: Check) -> Check:
        def look(call: Call) -> Found:
            """Check with both forms of the input. `absent` allows another write, so both must agree."""
            asked = self._as_asked(call)
            if asked and (found := run_check(check, asked)).result != "absent":
                return found
            found = run_check(check, replace(call, input={**plain(self.originals), **call.input}))
            return Found("inconclusive", _EDITED) if found.result == "absent" and not asked else found

        return replace(check, look=look)

    def _undo(self, action: StepFunction) -> StepFunction:
        def undo(call: Call) -> Any:
            if (asked := self._as_asked(call)) is None:
                raise NotCalled(_EDITED)
            return action(asked)

        return undo
