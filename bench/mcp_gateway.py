"""Times calls through `loose-ends-mcp` and through a bare proxy, and watches the gateway's memory."""

import os
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import psutil
from mcp import Client, StdioServerParameters

from harness.installation import inherited_environment
from harness.processes import ROOT

_GATEWAY = "loose_ends_client.runtimes.mcp_gateway"
_PROGRAMS = [sys.executable, "-m", "bench.mcp_programs"]
_POLICY = '[tools.claimed_write]\nidentity = ["order"]\n'
_WARM_UP = 50


@dataclass(frozen=True)
class Measured:
    """`milliseconds` has each tool's median through the gateway and through the proxy."""

    milliseconds: dict[str, tuple[float, float]]
    megabytes: list[float]


async def measure(url: str, token: str, folder: Path, *, rounds: dict[str, int], calls: int) -> Measured:
    (policy := folder / "tools.toml").write_text(_POLICY)
    journal = folder / f"journal-{uuid4().hex}.db"
    settings = {"LOOSE_ENDS_URL": url, "LOOSE_ENDS_TOKEN": token, "LOOSE_ENDS_JOURNAL": str(journal)}

    def client(*arguments: str) -> Client:
        words, environment = [*arguments, *_PROGRAMS, "server"], inherited_environment() | settings
        return Client(StdioServerParameters(command=sys.executable, args=words, env=environment, cwd=ROOT))

    async with (
        client("-m", _GATEWAY, "--policy", str(policy), "--") as gateway,
        client(*_PROGRAMS[1:], "proxy") as proxy,
    ):
        medians = {}
        for tool, count in rounds.items():
            # Alternate, so that other load on the machine affects both alike.
            pairs = [(await _time(gateway, tool), await _time(proxy, tool)) for _ in range(_WARM_UP + count)]
            ours, bare = map(statistics.median, zip(*pairs[_WARM_UP:], strict=True))
            medians[tool] = ours, bare
        [process] = [each for each in psutil.Process(os.getpid()).children() if _GATEWAY in each.cmdline()]
        megabytes = []
        for number in range(1, calls + 1):
            await _time(gateway, "write" if number % 2 else "read")
            if number % (calls // 100) == 0:
                megabytes.append(process.memory_info().rss / 1e6)
    return Measured(medians, megabytes)


async def _time(client: Client, tool: str) -> float:
    order, began = uuid4().hex, time.perf_counter()
    result = await client.call_tool(tool, {"order": order, "cents": 4900})
    took = time.perf_counter() - began
    if result.structured_content != {"result": order}:
        raise RuntimeError(f"{tool} answered {result.content}")
    return took * 1000
