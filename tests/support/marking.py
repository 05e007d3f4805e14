"""A marker's side of `class sheets`, without a browser."""

import json
import re

from support.classes import LESSON, run


def deal(folder, *options, lesson=LESSON):
    """The new pages, by marker."""
    printed = run("sheets", folder, lesson, *options)
    found = re.findall(r"(?m)^(.*): .*[/\\]([^/\\]*\.html)\. Submissions", printed)
    return {marker: folder / "sheets" / name for marker, name in found}


def keys_of(page):
    """The key of each answer on a page, by the student's id (or else the label) and the part."""
    text = page.read_text(encoding="utf-8")
    found = re.findall(r'class="answer" data-key="(.*?)">\n<h3>(.*?)</h3>', text)
    return {
        (student, key.partition("/")[2]): key
        for key, label in found
        for student in re.findall(r"\((\S+)\)(?:; |$)", label) or [label]
    }


def saved(page, marks=(), comments=(), saves=(1,)):
    """The file that the page would save. `marks` and `comments` are by student and part."""
    heading = re.search(r"const HEADING = (.*);", page.read_text(encoding="utf-8"))[1]
    keys, content = keys_of(page), json.loads(heading)
    content["saves"] = [f"{content['token'][:8]}{number:08}" for number in saves]
    for kind, typed in (("marks", marks), ("comments", comments)):
        content[kind] = {keys[answer]: str(text) for answer, text in dict(typed).items()}
    path = page.with_name(f"{page.stem}-marks-{saves[-1]}.json")
    path.write_text(json.dumps(content), encoding="utf-8")
    return path
