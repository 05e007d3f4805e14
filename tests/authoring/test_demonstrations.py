"""`build` makes each demonstration wait for what it uses."""

import pytest

from collatelab.authoring.demonstrations import Demonstrations


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["pad(rows)"], "%%needs pad\npad(rows)"),
        (["%%needs pad\nb = pad(rows)", "b"], "%%needs pad\nb"),
        (["%%needs mask\nb = 1", "%%needs pad\npad(b)"], "%%needs pad mask\npad(b)"),
        (["%%requires datasets\nd = 1", "pad(d)"], "%%requires datasets\n%%needs pad\npad(d)"),
        (["def f(): return pad([])"], "def f(): return pad([])"),
        (["def f(): return pad([])", "f()"], "%%needs pad\nf()"),
        (["b = pad(rows)", "b = 1", "b"], "b"),
        (["b = pad(rows)", "for b in rows: print(b)"], "for b in rows: print(b)"),
        (["b = pad(rows)", "b = b + 1"], "%%needs pad\nb = b + 1"),
        (["import time", "%%needs pad\nimport time", "time.time()"], "time.time()"),
        (["%%needs pad\nimport time", "time.time()"], "%%needs pad\ntime.time()"),
    ],
)
def test_a_demonstration_waits_for_what_it_uses_and_for_no_more(cells, last):
    demonstrations = Demonstrations({"pad", "mask"})
    assert [demonstrations.completed(cell) for cell in cells][-1] == last
