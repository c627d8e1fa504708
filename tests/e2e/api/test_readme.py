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


def test_its_python_is_the_example_that_the_client_tests_run():
    assert re.findall(r"```python\n(.*?)```", README, re.DOTALL) == [
        (ROOT / "examples/checkout.py").read_text()
    ]


def test_every_link_in_the_docs_leads_somewhere_and_every_page_is_linked():
    pages, linked = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")], set()
    for page in pages:
        links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
        linked |= {(page.parent / link).resolve() for link in links}
    assert [path for path in linked if not path.exists()] == []
    assert [page for page in pages[1:] if page not in linked] == []
