"""What the examples' scripted models do with a prompt such as "charge 7 500; refund 7 40, refund 8 90".

Commas separate the calls of one turn, and semicolons the turns. After the last turn, a model
repeats what it was told.
"""


def turns(prompt):
    return [[_call(*words.split()) for words in turn.split(",")] for turn in prompt.split(";")]


def calls_after(prompt, turns_taken):
    """Return the next turn's calls, each as a tool's name and its arguments."""
    return [*turns(prompt), []][turns_taken]


def _call(tool, order, cents):
    return tool, {"order": order, "cents": int(cents) if cents.isdecimal() else cents}
