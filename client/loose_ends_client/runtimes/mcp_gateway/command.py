"""The entry point of `loose-ends-mcp`, which can be imported without the SDK."""

import gc
import sys
from importlib import import_module


def main() -> int:
    try:
        cli = import_module(".cli", __package__)
    except ModuleNotFoundError as error:
        print(
            f"loose-ends-mcp needs the MCP SDK, and {error.name} is missing. "
            "Install the client with its extra `mcp`: pip install './client[mcp]'",
            file=sys.stderr,
        )
        return 2
    # Python collects old garbage only once there is a quarter as much as everything else, imports included.
    gc.freeze()
    gc.collect()
    return int(cli.main())
