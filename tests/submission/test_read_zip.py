import struct
import tracemalloc
import unicodedata
import zipfile

import pytest

from collatelab.notebook import limits
from collatelab.notebook.submission.read import read_submission
from support.handins import notebook_bytes, zip_bytes

LAB = notebook_bytes("x = 1")


def read(data):
    return read_submission("s01", {"work.zip": data})


def causes(data):
    return " ".join(found.cause for found in read(data).unreadable)


def patched(data, offset, form, value):
    """A zip with one field of its first directory record changed."""
    changed = bytearray(data)
    struct.pack_into(form, changed, data.index(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def test_nested_zips_and_clutter():
    inner = {
        "lab/lab.ipynb": LAB,
        "lab/utils.py": "PAD = 0",
        "lab/pkg/__init__.py": "",
        "lab/data/a.json": "{}",
        "lab/.ipynb_checkpoints/lab-checkpoint.ipynb": LAB,
        "lab/.DS_Store": "x",
        "lab/collatelab/__init__.py": "check = print",
        "lab/collatelab/show.py": "x = 1",
        "lab/myenv/pyvenv.cfg": "",
        "lab/myenv/bin/activate_this.py": "x = 1",
        "__MACOSX/lab/._lab.ipynb": "x",
    }
    submission = read(zip_bytes({"in.zip": zip_bytes(inner)}))
    assert [found.file for found in submission.documents] == [
        "s01/work.zip/in.zip/lab/lab.ipynb",
        "s01/work.zip/in.zip/lab/utils.py",
    ]
    assert list(submission.attachments) == ["data/a.json", "pkg/__init__.py", "utils.py"]
    assert submission.unreadable == ()


def test_a_module_beside_the_zip_or_inside_one_can_be_imported():
    beside = {"work.zip": zip_bytes({"lab/lab.ipynb": LAB}), "utils.py": b"x = 1"}
    inside = {"lab.ipynb": LAB, "extra.zip": zip_bytes({"utils.py": "x = 1"})}
    for files in (beside, inside):
        assert list(read_submission("s01", files).attachments) == ["utils.py"]


def test_names_from_macos_and_windows():
    name = unicodedata.normalize("NFD", "dossier\\zoë.ipynb").encode()
    unflagged = zip_bytes({"?" * len(name): LAB}).replace(b"?" * len(name), name)
    assert read(unflagged).documents[0].file == "s01/work.zip/dossier/zoë.ipynb"


@pytest.mark.parametrize("name", ["../a.py", "a/../../a.py", "/tmp/a.py", "C:\\a.py", "..\\a.py"])
def test_a_path_that_leaves_the_zip_is_refused(name):
    submission = read(zip_bytes({name: "x = 1", "lab.ipynb": LAB}))
    assert "leads outside the zip" in submission.unreadable[0].cause
    assert (len(submission.documents), submission.attachments) == (1, {})


def test_a_link_is_refused():
    link = zipfile.ZipInfo("lab.ipynb")
    link.external_attr = 0o120777 << 16
    assert "never followed" in causes(zip_bytes({link: "../solution.ipynb"}))


def test_locked_damaged_and_empty_zips():
    sound = zip_bytes({"lab.ipynb": LAB})
    assert "password" in causes(patched(sound, 8, "<H", 1))
    assert "damaged inside the zip" in causes(patched(sound, 16, "<I", 1))
    assert "damaged or cut off" in causes(sound[:-30])
    assert "unusual compression" in causes(zip_bytes({"lab.ipynb": LAB}, zipfile.ZIP_BZIP2))
    assert "zip is empty" in causes(zip_bytes({}))


def test_a_bomb_is_never_unpacked_whatever_its_header_says():
    bomb = zip_bytes({"lab.ipynb": bytes(30 * limits.MB)})
    tracemalloc.start()
    honest, lying = causes(bomb), causes(patched(bomb, 24, "<I", 100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "1,000 times" in honest and "damaged inside" in lying
    assert peak < 2 * limits.MB


def test_zips_nest_three_deep():
    data = zip_bytes({"b.zip": zip_bytes({"c.zip": zip_bytes({"lab.ipynb": LAB})})})
    assert read(data).documents
    assert "nested more than 3" in causes(zip_bytes({"a.zip": data}))


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("ZIP_BYTES", 10, "the limit is"),
        ("ZIP_MEMBERS", 2, "more than 2 files"),
        ("ZIP_DIRECTORY_BYTES", 100, "Zip only the work itself"),
        ("STUDENT_FILES", 2, "more than 2 files in all"),
        ("STUDENT_ZIPS", 1, "more than 1 zips"),
        ("STUDENT_BYTES", 1000, "come to more than"),
        ("STUDENT_DOCUMENTS", 2, "more than 2 notebooks"),
        ("STUDENT_SOURCE_CHARACTERS", 6, "more than 6 characters"),
        ("FOLDER_DEPTH", 1, "nested more than 1"),
    ],
)
def test_each_limit_is_enforced(monkeypatch, limit, value, words):
    data = zip_bytes({"a.ipynb": LAB, "b/b.ipynb": LAB, "c.zip": zip_bytes({"c.ipynb": LAB})})
    assert causes(data) == ""
    monkeypatch.setattr(limits, limit, value)
    assert words in causes(data)


def test_large_data_is_left_out_with_a_note():
    files = {"lab.ipynb": LAB, "model.pt": bytes(limits.ATTACHMENT_BYTES + 1), "a.csv": b"1"}
    submission = read_submission("s01", files)
    assert list(submission.attachments) == ["a.csv"]
    assert "model.pt" in submission.documents[0].notes[0]


def test_attachments_can_always_be_written_to_a_folder():
    files = {"lab.ipynb": LAB, "a": "1", "a/b": "2", "c:d": "3", "e" * 300: "4"}
    assert list(read(zip_bytes(files)).attachments) == ["a"]
