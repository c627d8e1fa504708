def test_the_pages_load_in_a_browser_with_everything_they_ask_for(installation, browser):
    page = browser.new_page()
    statuses = {}
    page.on("response", lambda response: statuses.update({response.url: response.status}))
    page.goto(installation.url)
    assert "Loose Ends" in page.title()
    assert any(".css" in url for url in statuses)
    assert {url: status for url, status in statuses.items() if status >= 400} == {}
