"""A learner's first exercise, in JupyterLab, in a real browser."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from collatelab.core.files import write_whole
from support.browser import browser_tab, jupyter, needs_chromium

NUMBERED = re.compile(r"\[\d+\]")
SETTINGS = {
    # Draw every cell, so that those out of sight can be found by their text.
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
    "apputils-extension/themes": {"adaptive-theme": True},
}
ANSWER = """\
def pad_batch(sequences, pad_value=0):
    lengths = torch.tensor([len(s) for s in sequences])
    return pad_sequence(sequences, batch_first=True{}), lengths"""


@pytest.mark.full
@needs_chromium
def test_a_wrong_answer_is_diagnosed_hinted_and_mended(tmp_path):
    command = [sys.executable, "-m", "collatelab", "start", "--no-browser", "--port", "0"]
    with jupyter(command, tmp_path, tmp_path) as (address, token), browser_tab(address) as tab:
        for name, values in SETTINGS.items():
            path = tmp_path / f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
            write_whole(path, json.dumps(values))
        tab.goto(f"{address}/lab/tree/04_padding.ipynb?token={token}")
        expect(tab.locator(".jp-StatusBar-Widget")).to_contain_text("Idle")

        def run(marker, source=None):
            """Run the code cell that holds `marker`, after typing `source` into it."""
            cells = tab.locator(".jp-CodeCell:has(.cm-content)")  # a folded one has no editor
            editors = tab.locator(".jp-CodeCell .cm-content")
            expect(editors.filter(has_text=marker).first).to_be_attached()
            place = next(n for n, text in enumerate(editors.all_text_contents()) if marker in text)
            editors.nth(place).click()
            if source:
                tab.keyboard.press("ControlOrMeta+a")
                tab.keyboard.insert_text(source)
            tab.keyboard.press("Control+Enter")
            expect(cells.nth(place).locator(".jp-InputPrompt")).to_have_text(NUMBERED)
            return cells.nth(place).locator(".jp-OutputArea")

        expect(run("%%example pad_batch")).to_contain_text("Run All Above Selected Cell")
        expect(tab.get_by_text("Validate", exact=True)).to_have_count(0)
        expect(tab.get_by_role("menuitem", name="Nbgrader")).to_have_count(0)
        run("import torch")
        run("def pad_batch", ANSWER.format(""))
        verdict = run("check(pad_batch)")
        expect(verdict).to_contain_text("Mistake: pad-value-ignored")
        expect(verdict).to_contain_text("padded[1, 1] is 0, expected 1.")
        expect(verdict.locator("td[title=differs]")).to_have_text(["1", "1", "0", "0"])
        verdict.screenshot(path=tmp_path / "failed-check.png")  # the README's picture
        tab.emulate_media(color_scheme="dark")
        expect(tab.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(tab.locator("#jupyterlab-splash")).to_have_count(0)
        expect(verdict.locator("td").first).to_have_css("color", re.compile(r"255, 255, 255"))
        verdict.screenshot(path=tmp_path / "failed-check-dark.png")

        expect(run("%%example pad_batch", 'hint("pad_batch")')).to_contain_text("hint 1 of 3")
        run("def pad_batch", ANSWER.format(", padding_value=pad_value"))
        expect(run("check(pad_batch)")).to_contain_text("pad_batch: passed (3 of 3 points)")

        tab.goto(f"{address}/lab/tree/README.md?token={token}")
        expect(tab.locator(".jp-MarkdownViewer h1")).to_contain_text("the map")
