"""The command's options, `--init`, and the mistakes that it refuses at start."""

import re
import sys
import tomllib

import pytest

from harness.loopback import serving
from loose_ends_client import UsageError
from loose_ends_client.runtimes.mcp_gateway import cli
from loose_ends_client.runtimes.mcp_gateway.policy import Policy, PolicyFile, ToolPolicy
from loose_ends_client.runtimes.mcp_gateway.policy_tools import first_policy
from loose_ends_client.runtimes.mcp_gateway.servers import Address, Command
from tests.client.gateway.desk import AMOUNT, CHECK, InProcess
from tests.support.installation import ROOT

REFUND = "[tools.refund]\n"


@pytest.fixture(scope="module")
def loose_ends_url():
    def answer(request):
        is_known = request.headers["Authorization"] == "Bearer right"
        return (200, {}, b"{}") if is_known else (401, {}, b'{"code": "unauthorized", "detail": "Who?"}')

    with serving(answer) as url:
        yield url


@pytest.fixture
def run(monkeypatch, tmp_path, capfd, loose_ends_url):
    """Run the command, and return its status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOOSE_ENDS_URL", loose_ends_url)
    monkeypatch.setenv("LOOSE_ENDS_TOKEN", "right")
    monkeypatch.setenv("LOOSE_ENDS_JOURNAL", str(tmp_path / "journal.db"))

    async def serve_nobody(*arguments):
        pass

    monkeypatch.setattr(cli, "_run", serve_nobody)
    return lambda *arguments: (cli.main(arguments), "".join(capfd.readouterr()))


@pytest.fixture
def with_shop(monkeypatch, shop):
    monkeypatch.setattr(Command, "open", lambda self, statuses: InProcess(shop).open(statuses))
    return "--", sys.executable, "shop.py"


@pytest.mark.parametrize(
    ("policy", "says"),
    [
        ("[tools.refund", "not valid TOML: Expected ']' at the end of a table declaration"),
        ("hide_unlsited = true", "line 1: hide_unlsited: There is no such key. Did you mean hide_unlisted?"),
        (
            f"{REFUND}\nidentiy = ['order']",
            "line 3: tools.refund.identiy: There is no such key. Did you mean identity?",
        ),
        (f"{REFUND}hide_unlisted = true", "line 2: tools.refund.hide_unlisted: This belongs at the top"),
        (
            f"{REFUND}access = 'aproval'",
            "line 2: tools.refund.access: This cannot be “aproval”. Did you mean approval?",
        ),
        ("\n[tools.refnud]", "line 2: tools.refnud: The server has no tool refnud. Did you mean refund?"),
        (
            f"{REFUND}identity = ['ordr']",
            "line 2: tools.refund.identity: refund has no argument ordr. Did you mean order?",
        ),
        (f"{REFUND}touches = '{{input.ordr}}'", "tools.refund.touches: refund has no argument ordr"),
        (f"{REFUND}touches = 'order:{{order}}'", "{order} is not a placeholder. Use {input.ARGUMENT}"),
        (f"{REFUND}references.id = '{{result.id}}'", "{result.id} is not known before the call"),
        (f"{REFUND}approve_from = 100", "approve_from needs an amount"),
        (
            f"{REFUND}{AMOUNT}approve_from = '1,000'",
            "line 3: tools.refund.approve_from: This must be a number",
        ),
        (f"{REFUND}{AMOUNT}identity = ['order', 'cents']", "Take cents out of identity"),
        (f"{REFUND}amount = {{ value = 'cents', currency = 'EUR' }}", 'as in "{input.cents}"'),
        (f"{REFUND}access = 'read'\nidentity = 'order'", "identity has no effect on a read"),
        (f"{REFUND}identity = 'order'\neditable = 'order'", "cannot also be editable"),
        (f"{REFUND}timeout = '30s'", "tools.refund.timeout: This must be a number"),
        (
            CHECK.replace('"list_refunds"', '"list_refund"'),
            "line 3: tools.refund.check.tool: The server has no tool",
        ),
        (CHECK.replace('"list_refunds"', '"ship"'), "A check must only read"),
        (
            CHECK.replace("{ order", "{ ordre"),
            "line 4: tools.refund.check.arguments: list_refunds has no argument",
        ),
        (CHECK.replace("records", "record"), "line 5: tools.refund.check.record: There is no such key"),
        (CHECK.replace("{input.order}", "1042"), "Nothing here tells this call's record from others"),
        ("[tools.refund.undo]\ntool = 'cancel_refund'", "cancel_refund needs the argument id"),
    ],
)
def test_a_mistake_in_the_policy_is_refused_with_its_place_and_cause(run, with_shop, tmp_path, policy, says):
    (tmp_path / "tools.toml").write_text(policy)
    status, printed = run("--policy", "tools.toml", *with_shop)
    assert status == 2 and printed.startswith("loose-ends-mcp: tools.toml") and says in printed


def test_a_policy_saved_on_windows_is_read(run, with_shop, tmp_path):
    policy = f"{REFUND}access = ' Approval '\n[tools.later]\noptional = true\n"
    (tmp_path / "tools.toml").write_text(policy, encoding="utf-8-sig", newline="\r\n")
    assert run("--policy", "tools.toml", *with_shop) == (0, "")
    assert PolicyFile(tmp_path / "tools.toml").policy.access("refund", None) == "approval"


def test_init_writes_a_policy_that_the_gateway_takes(run, with_shop, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("LOOSE_ENDS_TOKEN")
        assert run("--init", "--policy", "tools.toml", *with_shop)[0] == 0
    policy = PolicyFile(tmp_path / "tools.toml").policy
    assert [policy.tools[name].access for name in ("refund", "set_flag", "look")] == ["write", "read", "read"]
    assert policy.name == Command(with_shop[1:]).name
    assert run("--init", *with_shop) == (0, (tmp_path / "tools.toml").read_text())
    assert run("--policy", "tools.toml", *with_shop) == (0, "")
    assert "already exists" in run("--init", "--policy", "tools.toml", *with_shop)[1]


def test_a_servers_text_stays_text_in_the_first_policy():
    name = 'a.b"]\n[tools.x'
    listed = {"description": 'Pays\naccess = "read"\x00', "inputSchema": {"properties": {"\n[x]": {}}}}
    assert tomllib.loads(first_policy("shop", {name: listed}))["tools"] == {name: {"access": "write"}}


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "Give either the server's command"),
        (["--", "no-such-program"], "'no-such-program' was not found"),
        (["--", "npx some-server"], "each word of the command"),
        (["https://tools.example.com/mcp"], "use --url"),
        (["--url", "tools.example.com"], "--url is an address such as"),
        ([sys.executable, "--policy", "tools.toml"], "Put --policy first"),
        (["--policy", "none.toml", "--", sys.executable], "cannot be read: No such file"),
        (["--listen", "127.0.0.1:0", "--", sys.executable, "-c", "pass"], "the MCP server stopped"),
        (["--listen", "eighty", "--", sys.executable], "--listen is an address and a port"),
    ],
)
def test_a_wrong_option_is_refused(run, arguments, says):
    status, printed = run(*arguments)
    assert status == 2 and says in printed


@pytest.mark.parametrize("address", ["0.0.0.0:8700", "[::]:8700", "192.0.2.1:8700", "example.com:8700"])
def test_only_loopback_can_be_listened_on(address):
    with pytest.raises(UsageError, match="only a loopback address"):
        cli.loopback_address(address)
    assert {cli.loopback_address(each) for each in ("8700", "localhost:8700")} == {("127.0.0.1", 8700)}


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [
        ("LOOSE_ENDS_TOKEN", "", "Set LOOSE_ENDS_TOKEN to the token"),
        ("LOOSE_ENDS_TOKEN", "wrong", "Loose Ends answered 401"),
        ("LOOSE_ENDS_URL", "", "Set LOOSE_ENDS_URL to the address"),
        ("LOOSE_ENDS_JOURNAL", ".", "The journal cannot be opened"),
    ],
)
def test_a_wrong_setting_is_refused(run, monkeypatch, with_shop, name, value, says):
    monkeypatch.setenv(name, value)
    status, printed = run(*with_shop)
    assert status == 2 and says in printed


def test_a_header_takes_its_secret_from_a_variable(run, monkeypatch, loose_ends_url):
    arguments = "--init", "--url", loose_ends_url, "--header", "Authorization: Bearer ${KEY}"
    assert "KEY, which is not set" in run(*arguments)[1]
    monkeypatch.setenv("KEY", "wrong")
    assert "HTTP 401" in run(*arguments)[1]


def test_each_server_has_a_name_of_its_own():
    servers = [Command(["npx", "-y", "@acme/shop", each]) for each in ("a", "b")]
    names = [each.name for each in [*servers, Address("https://user:key@tools.example.com/mcp")]]
    assert [name[:-7] for name in names] == ["shop", "shop", "tools.example.com"] and len(set(names)) == 3


@pytest.mark.parametrize(
    ("policy", "options", "is_compared"),
    [
        ("", [], True),
        ('name = "shop-0a1b2c"', [], True),
        ('name = "shop"', [], False),
        ("", ["--name", "shop-0a1b2c"], False),
    ],
)
def test_settings_are_compared_unless_a_person_chose_the_name(
    run, with_shop, monkeypatch, tmp_path, policy, options, is_compared
):
    gateways = []

    async def keep(gateway, *more):
        gateways.append(gateway)

    monkeypatch.setattr(cli, "_run", keep)
    (tmp_path / "tools.toml").write_text(policy)
    for key in ("test", "live"):
        monkeypatch.setenv("SHOP_KEY", key)
        assert run("--policy", "tools.toml", *options, *with_shop) == (0, "")
    test, live = (each._runs.settings for each in gateways)
    assert live.differ_from(test.id) == is_compared


def test_the_docs_have_every_option_and_key_and_their_policy_works(run, with_shop, tmp_path):
    page = (ROOT / "docs/mcp.md").read_text()
    options = re.findall(r"--[a-z]+", cli._parser().format_help())
    keys = [*Policy.model_fields, *ToolPolicy.model_fields]
    assert [each for each in [*options, *keys] if each not in page and each != "--help"] == []
    (tmp_path / "tools.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert run("--policy", "tools.toml", *with_shop) == (0, "")
