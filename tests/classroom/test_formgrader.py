"""formgrader, the report and a feedback page, in a real browser."""

import sys

import pytest
from playwright.sync_api import expect

from support.browser import browser_tab, jupyter, needs_chromium
from support.classes import LESSON, as_bytes, change, gradebook, hand_in, page, run, scores, worth

pytestmark = needs_chromium


@pytest.fixture
def server(graded, tmp_path):
    command = [sys.executable, "-m", "collatelab", "class", "mark", graded, "4"]
    with jupyter([*command, "--no-browser", "--port=0"], tmp_path, tmp_path) as started:
        yield started


@pytest.fixture
def tab(server):
    with browser_tab(server[0]) as opened:
        yield opened


def type_in(tab, selector, text):
    with tab.expect_response(lambda response: response.request.method == "PUT") as saved:
        tab.fill(selector, text)
        tab.locator(selector).blur()
    assert saved.value.ok


@pytest.mark.full
def test_a_mark_given_in_formgrader_survives_a_regrade(graded, server, tab):
    address, token = server
    alerts = []
    tab.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))
    change(graded, question_points=4)
    run("grade", graded)
    with gradebook(graded) as book:
        ids = {s: book.find_submission_notebook(LESSON, LESSON, s).id for s in ("s01", "s02")}

    tab.goto(address)
    tab.fill("#password_input", token)
    tab.click("#login_submit")
    expect(tab.locator("tbody")).to_contain_text("8 / 14")
    tab.goto(f"{address}/formgrader/submissions/{ids['s02']}/")
    expect(tab.locator("#check-pad_batch")).to_have_attribute("placeholder", "3")
    expect(tab.locator("body")).to_contain_text("one-too-many")

    tab.goto(f"{address}/formgrader/submissions/{ids['s01']}/", wait_until="networkidle")
    expect(tab.locator("body")).to_contain_text("The divisor counts filler. <img")
    type_in(tab, "input#question", "3.5")
    type_in(tab, "#question-comment", "Say how you would show it.")

    # formgrader's own Autograde button, which always grades afresh.
    record = graded / "records" / LESSON / "results" / "s01.json"
    record.unlink()
    tab.goto(f"{address}/formgrader/manage_submissions/{LESSON}")
    with tab.expect_response("**/autograde") as regraded:
        tab.locator("tr", has_text="s01").locator(".autograde a").click()
    assert regraded.value.json()["success"] and record.exists()
    assert scores(graded)["s01"] == "13.5"

    run("report", graded)
    tab.goto((graded / "report.html").as_uri())
    expect(tab.get_by_text("1 student: one-too-many")).to_be_visible()
    tab.goto(page(graded, "s02").as_uri())
    expect(tab.locator("td[title=differs]").first).to_be_visible()
    tab.goto(page(graded, "s01").as_uri())
    expect(tab.locator(".score")).to_have_text("13.5 of 14 points")
    expect(tab.locator(".comment")).to_contain_text("Say how you would show it.")
    assert not alerts


@pytest.mark.full
def test_the_generate_button_writes_the_handout(graded, server, tab):
    address, token = server
    tab.goto(f"{address}/login?next=/formgrader/manage_assignments")
    tab.fill("#password_input", token)
    tab.click("#login_submit")
    with tab.expect_response("**/assign") as generated:
        tab.locator("tr", has_text=LESSON).locator(".assign a").click()
    assert generated.value.json()["success"]
    assert (graded / "release" / LESSON / "check_before_handing_in.py").is_file()


@pytest.mark.full
def test_with_no_sandbox_the_autograde_button_gives_advice_that_works(graded, monkeypatch, request):
    monkeypatch.setenv("COLLATELAB_ISOLATION", "portable")
    (address, token), tab = map(request.getfixturevalue, ("server", "tab"))
    hand_in(graded, "s05", {"lab.ipynb": as_bytes(worth(5))})
    tab.goto(f"{address}/login?next=/formgrader/manage_submissions/{LESSON}")
    tab.fill("#password_input", token)
    tab.click("#login_submit")

    def press():
        with tab.expect_response("**/autograde") as graded_now:
            tab.locator("tr", has_text="s05").locator(".autograde a").click()
        return graded_now.value.json()["success"]

    line = "c.CollateLab.sandbox = False"
    assert not press()
    expect(tab.locator("#error-modal")).to_contain_text(line)
    with (graded / "nbgrader_config.py").open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")
    tab.reload()
    assert press() and scores(graded)["s05"] == "5"


@pytest.mark.full
def test_the_pages_fit_a_phone(graded):
    change(graded, question_points=2, percent_per_day=10)
    with gradebook(graded) as book:
        comment = book.find_comment("answer-lengths_to_mask", LESSON, LESSON, "s02")
        comment.manual_comment = f"See {'torch.nn.utils.rnn.' * 5}\n\n```\n{'x + ' * 40}\n```"
    run("report", graded)
    with browser_tab("file:") as tab:
        tab.set_viewport_size({"width": 390, "height": 844})
        for path in (graded / "report.html", *(page(graded, s) for s in ("s01", "s03", "s02"))):
            tab.goto(path.as_uri())
            tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert tab.evaluate("document.documentElement.scrollWidth") == 390, path
        assert tab.locator(".comment").bounding_box()["width"] > 350
