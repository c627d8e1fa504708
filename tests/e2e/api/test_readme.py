import json
import re
import subprocess

from tests.support.installation import ROOT

README = (ROOT / "README.md").read_text()


def test_its_curl_line_hands_over(installation):
    [command] = re.findall(r"```sh\n(curl .*?)```", README, re.DOTALL)
    environment = installation.environment | {"TOKEN": installation.add("agent", "readme")["token"]}
    command = command.replace("http://127.0.0.1:8000", installation.url)
    done = subprocess.run(["sh", "-c", command], env=environment, capture_output=True, check=True)
    assert json.loads(done.stdout)["verdict"]["retry"] == "check_first"


def test_its_two_calls_guard_a_write_and_so_do_those_of_the_page_on_permits(installation):
    environment = installation.environment | {"TOKEN": installation.add("agent", "readme-permits")["token"]}

    def run(command, **variables):
        command = command.replace("http://127.0.0.1:8000", installation.url)
        return subprocess.run(
            ["sh", "-c", command], env=environment | variables, capture_output=True, text=True
        ).stdout

    [guarded] = re.findall(r"```sh\n(PERMIT=.*?)```", README, re.DOTALL)
    written, result = run(guarded).splitlines()
    assert (written, json.loads(result)["state"], run(guarded)) == ("Charge the card here.", "accepted", "")

    ask, report, finish = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/permits.md").read_text(), re.DOTALL)
    run(report, PERMIT=json.loads(run(ask))["id"])
    assert json.loads(run(finish))["committed"] == "yes"
    assert json.loads(run(ask))["reference"] == "ch_1"
