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
