"""Taking a safeguard out of the running product, by editing a few words of a function's source."""

import inspect
import pkgutil
import textwrap
from contextlib import ExitStack, contextmanager
from types import CodeType


class Removal:
    """Each edit is a function's name, text that occurs once in its source, and what to put there.

    `finds` is part of the violation that the history with this `seed` then ends in.
    """

    def __init__(self, *edits, finds, seed):
        self.edits, self.finds, self.seed = edits, finds, seed

    @contextmanager
    def applied(self):
        with ExitStack() as stack:
            for name, old, new in self.edits:
                function = pkgutil.resolve_name(name)
                function = getattr(function, "fget", function)
                # Swapping the code reaches every module that has imported the function.
                stack.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = _edited(function, old, new)
            yield


def _edited(function, old, new):
    source = textwrap.dedent(inspect.getsource(function))
    if source.count(old) != 1:
        raise LookupError(f"{function.__qualname__} no longer has {old!r} once. Update removals.py.")
    module = compile(source.replace(old, new), function.__code__.co_filename, "exec")
    return next(c for c in module.co_consts if isinstance(c, CodeType) and c.co_name == function.__name__)
