"""Two servers with one default name, token and journal, such as a test account and a live one."""

import pytest

from loose_ends_client.runtimes.mcp_gateway.servers import Address, Command
from tests.client.gateway.desk import CHECK, REFUND, about, text
from tests.client.gateway.test_policies import APPROVAL, IDENTITY, DyingJournal
from tests.support.installation import wait_until

TEST, LIVE = {"SHOP_KEY": "secret-test", "REGION": "eu"}, {"SHOP_KEY": "secret-live", "REGION": "eu"}


def restart(desk, settings):
    desk.settings = settings
    desk.restart()


@pytest.mark.parametrize("policy", ["", IDENTITY])
@pytest.mark.parametrize("fault", [None, "die", "error"])
def test_a_call_made_with_other_settings_is_neither_reused_nor_repeated(open_desk, shop, policy, fault):
    desk = open_desk(policy, settings=TEST)
    if fault:
        shop.fail(fault, "after")
    desk.refund()
    restart(desk, LIVE)
    assert not desk.call("send_mail", {"to": "ann"}).is_error
    result = desk.refund()
    assert result.is_error and "(SHOP_KEY)" in text(result) and "--name shop." in text(result)
    restart(desk, TEST)
    assert about(desk.refund())["status"] == ("open" if fault else "done")
    assert [each["kind"] for each in shop.ledger] == ["refund", "mail"]


def test_after_the_window_the_other_server_gets_the_same_call(open_desk, shop, fake):
    desk = open_desk(settings=TEST)
    desk.refund()
    restart(desk, LIVE)
    fake.advance(31)
    assert desk.refund().structured_content["id"] == "re_2"


@pytest.mark.parametrize("settings", [TEST, None])
def test_a_decision_waits_for_the_same_settings_or_a_chosen_name(open_desk, shop, fake, caplog, settings):
    desk = open_desk(APPROVAL, settings=TEST)
    waiting = desk.refund()
    restart(desk, LIVE)
    assert fake.decide("approve").state != "closed"
    desk.loose_ends.poll()
    assert (shop.ledger, caplog.text.count("(SHOP_KEY)")) == ([], 1)
    assert all("--name shop." in text(each) for each in (desk.status(), desk.status(waiting)))
    restart(desk, settings)
    desk.loose_ends.poll()
    assert (len(shop.ledger), desk.refund().structured_content["id"]) == (1, "re_1")


def test_a_crashed_call_is_handed_over_and_not_checked_at_another_server(open_desk, shop, fake):
    desk = open_desk(CHECK, settings=TEST)
    desk.loose_ends._runner.backend.journal = journal = DyingJournal()
    shop.fail("wait", "after")
    call = desk.begin("refund", REFUND)
    wait_until(lambda: shop.waiting)
    journal.left = 0
    shop.go_on()
    assert call.exception()
    restart(desk, LIVE)
    journal.left = None
    desk.loose_ends.poll()
    [step] = fake.handoffs[0]["transaction"]["steps"]
    assert {each["result"] for each in step["checks"]} == {"inconclusive"}
    assert "SHOP_KEY" in str(journal._records) and "secret-" not in str(journal._records)


def test_another_journal_with_other_settings_does_not_get_the_success(open_desk, shop, fake):
    desk = open_desk(IDENTITY, settings=TEST)
    desk.refund()
    with fake.another_replica():
        assert about(desk.refund())["status"] == "done"
    restart(desk, LIVE)
    with fake.another_replica():
        assert "waits for a person" in text(desk.refund())
    assert len(shop.ledger) == 1


def test_only_what_could_choose_an_account_is_a_setting(monkeypatch, tmp_path):
    server = Command(["shop"])
    before = server.settings
    for name in ("PATH", "SHLVL", "_", "TERM_SESSION_ID", "SSH_AUTH_SOCK", "VSCODE_PID", "INVOCATION_ID"):
        monkeypatch.setenv(name, "another")
    assert server.settings == before
    monkeypatch.setenv("TERMINAL_API_KEY", "live")
    monkeypatch.chdir(tmp_path)
    assert dict(server.settings.items() - before.items()).keys() == {"TERMINAL_API_KEY", "the working folder"}
    test, live = (Address("http://127.0.0.1/mcp", {"Authorization": key}) for key in ("test", "live"))
    assert test.settings != live.settings
