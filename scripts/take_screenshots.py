"""Retake the pictures in docs/images from a fresh demo: `.venv/bin/python -m scripts.take_screenshots`."""

import shutil
import subprocess
import sys
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

from loose_ends.demo.shop.orders import Fault
from scripts.prepare_programs import find_chromium
from tests.e2e.browser.person import Operator
from tests.loose_ends.demo.harness import Demo
from tests.support.installation import ROOT

IMAGES = ROOT / "docs" / "images"


def resolve_a_charge(person: Operator, url: str) -> None:
    """Take a timed-out charge to its closing. Buttons are found by id, so their wording can change."""
    page, submit = person.page, person.dialog.locator("button.primary")
    page.goto(url)
    person.stay_after_deciding()
    page.reload(wait_until="networkidle")
    page.screenshot(path=IMAGES / "escalation.png")

    page.locator("#action-check").click()
    person.dialog.locator("[name=result][value=present]").check()
    person.dialog.locator("[name=detail]").fill("The card provider's dashboard, today's payments")
    person.dialog.screenshot(path=IMAGES / "record-a-check.png")
    page.reload()

    page.locator("#action-verify").click()
    submit.click()
    page.locator("#action-confirm").click()
    expect(submit).to_be_visible()
    person.dialog.screenshot(path=IMAGES / "preview.png")

    submit.click()
    expect(person.verdict).to_contain_text("Closed")
    top, bottom = page.locator("#verdict").bounding_box(), page.locator("#progress").bounding_box()
    height = bottom["y"] + bottom["height"] - top["y"]
    area = {"x": top["x"] - 12, "y": top["y"] - 12, "width": top["width"] + 24, "height": height + 24}
    page.screenshot(path=IMAGES / "closed.png", clip=area)


def main() -> None:
    if not shutil.which("pngquant"):
        sys.exit("Install pngquant, which keeps the pictures small.")
    with TemporaryDirectory() as folder, Demo(folder).start() as demo, sync_playwright() as playwright:
        escalation = demo.escalation(f"order-{demo.sample(Fault.LOST_ANSWER)}")
        browser = playwright.chromium.launch(executable_path=find_chromium())
        window = {"width": 1480, "height": 760}
        person = Operator(browser, demo.url, demo.reviewer, demo.password, viewport=window)
        resolve_a_charge(person, escalation["url"])
    subprocess.run(["pngquant", "--force", "--ext=.png", "--nofs", "128", *IMAGES.glob("*.png")], check=True)


if __name__ == "__main__":
    main()
