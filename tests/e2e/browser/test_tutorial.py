"""Follow docs/tutorial.md as its reader would: run its commands and code, and press the buttons it names."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.person import Operator
from tests.support.installation import MANAGE, PATIENCE, ROOT, Installation
from tests.support.sizes import size

pytestmark = pytest.mark.full

PAGE = (ROOT / "docs" / "tutorial.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def use_the_checkout(venv):
    """Put this checkout's programs where the tutorial installs them, which saves the downloads."""
    programs = venv / "bin"
    programs.mkdir(parents=True)
    (programs / "activate").write_text(f'export PATH="{programs}:$PATH"\n')
    for name, command in {"python": [sys.executable], "loose-ends": MANAGE}.items():
        words = map(str, ["env", f"PYTHONPATH={ROOT / 'client'}", *command])
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (programs / name).chmod(0o755)


@pytest.mark.parametrize("installs", size(small=[True], full=[False, True]))
def test_the_charge_is_handed_over_decided_and_made_once(tmp_path, browser, installs):
    folder = tmp_path / "loose-ends-tutorial"
    site = Installation(folder, executable=folder / "venv" / "bin" / "loose-ends")
    site.environment.pop("PYTHONPATH", None)

    def localised(text):
        return text.replace("~/", f"{tmp_path}/").replace("http://127.0.0.1:8000", site.url)

    install, enter, serve, register, time_out, read_ledger, restart, repeat = map(localised, blocks("sh"))
    waiting, charged, closed, finished = map(localised, blocks("text"))
    environment = site.environment | {"no_proxy": "127.0.0.1"}
    del environment["LOOSE_ENDS_DATA_DIR"]

    @contextmanager
    def terminal(commands):
        options = {"env": environment, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen(["bash", "-ec", enter + commands], **options) as shell:
            try:
                yield shell
            finally:
                if shell.poll() is None:
                    os.killpg(shell.pid, signal.SIGINT)

    def run(commands):
        with terminal(commands) as shell:
            printed, _ = shell.communicate(timeout=PATIENCE)
        assert shell.returncode == 0
        return printed

    if installs:
        uncompiled = site.environment | {"PIP_COMPILE": "no"}  # Most of the modules are never imported.
        subprocess.run(["bash", "-ec", install], cwd=ROOT, env=uncompiled, check=True)
    else:
        use_the_checkout(folder / "venv")
    for name, code in re.findall(r"Save this as `(.*?)`.*?```python\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).write_text(code)

    assert serve == f"loose-ends {site.command}\n"
    with site.start():
        # Each later shell starts with the variables that the second terminal has by now.
        enter += run(register + "export -p | grep LOOSE_ENDS_")
        with terminal(time_out) as program:
            printed = program.stdout.readline() + program.stdout.readline()
        assert re.sub(r"[0-9a-f-]{36}", "...", printed) == waiting
        assert run(read_ledger) == charged

        with terminal(restart) as program:
            assert program.stdout.readline() + program.stdout.readline() == printed
            person = Operator(browser, site.url, *re.findall(r"(?:Email|Password): +(\S+)", site.output))
            person.page.goto(printed.split()[-1])
            expect(person.action("Retry")).to_be_disabled()
            for action, button in re.findall(r"Choose \*\*(.*?)\*\*, then \*\*(.*?)\*\*", PAGE):
                person.act(action, button)
            assert program.communicate(timeout=PATIENCE)[0] == closed
        assert run(repeat) == finished
