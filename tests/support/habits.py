"""Things that students do to lesson 04's notebook, and notebooks drawn from them."""

import random

from nbformat.v4 import new_code_cell

from support.notebooks import answered, cell

EXERCISES = ("pad_batch", "lengths_to_mask", "text_collate", "masked_mean")
TRIALS = {
    "pad_batch": "pad_batch(toy)",
    "lengths_to_mask": "lengths_to_mask(toy_lengths)",
    "text_collate": "text_collate(samples[:2])",
    "masked_mean": "masked_mean(toy_vectors, toy_padded > 0)",
}
SLIPS = {
    "pad_batch": ("first.new_full", "torch.full"),
    "lengths_to_mask": (" < ", " <= "),
    "text_collate": ("lengths_to_mask(length)", "text != pad_id"),
    "masked_mean": (".clamp(min=1)", ""),
}


def add(notebook, source, before=None):
    """A new cell above the one with this id, or at the end."""
    place = notebook.cells.index(cell(notebook, before)) if before else len(notebook.cells)
    notebook.cells.insert(place, new_code_cell(source))
    return notebook


def above(notebook, name, source):
    """In the answer's own cell."""
    cell(notebook, f"answer-{name}").source = f"{source}\n{cell(notebook, f'answer-{name}').source}"
    return notebook


def inside(notebook, name, line):
    """As the first line of the answer."""
    answer = cell(notebook, f"answer-{name}")
    answer.source = answer.source.replace("### BEGIN SOLUTION", f"{line}\n    ### BEGIN SOLUTION")
    return notebook


def without_demonstrations(notebook):
    notebook.cells = [each for each in notebook.cells if not each.id.startswith("demo")]
    return notebook


def without_training(notebook):
    """Less the demonstrations that wait for an answer or draw, which take most of the time."""
    notebook.cells = [
        each
        for each in notebook.cells
        if not (each.id.startswith("demo") and ("%%needs" in each.source or "plt." in each.source))
    ]
    return notebook


def _made(source):
    """A habit in which an earlier cell makes the variable NAME, and the answer needs it."""

    def habit(notebook, name, n):
        add(notebook, source.replace("NAME", f"three_{n}"), f"answer-{name}")
        inside(notebook, name, f"assert three_{n} == 3")

    return habit


def _above(source):
    return lambda notebook, name, _: above(notebook, name, source)


def _at_the_end(source):
    def habit(notebook, name, _):
        add(notebook, source.replace("TRIAL", TRIALS[name]).replace("NAME", name))

    return habit


def _tries_it(magic):
    return lambda notebook, name, _: add(notebook, f"{magic}{TRIALS[name]}", f"example-{name}")


def _slips(notebook, name, _):
    cell(notebook, f"answer-{name}").source = cell(notebook, f"answer-{name}").source.replace(
        *SLIPS[name]
    )


def _fills_a_table(notebook, name, n):
    helper = f"table_{n} = {{}}\ndef fill_{n}(x): table_{n}['size'] = len(x)"
    add(notebook, helper, f"answer-{name}")
    add(notebook, f"print(fill_{n}(toy))", f"answer-{name}")
    inside(notebook, name, f"assert table_{n}['size'] == 3")


def _edits_the_example(notebook, name, n):
    example = cell(notebook, f"example-{name}")
    example.source = example.source.replace("\n", f"\nsizes_{n}.append(3)\n", 1)
    inside(above(notebook, name, f"sizes_{n} = []"), name, f"assert sizes_{n}")


def _writes_a_file(notebook, name, n):
    add(notebook, f"with open('size_{n}.txt', 'w') as f: f.write(str(len(toy)))", f"answer-{name}")
    inside(notebook, name, f"with open('size_{n}.txt') as f: assert f.read() == '3'")


def _patches_torch(notebook, name, n):
    add(notebook, f"torch.size_{n} = len(toy)", f"answer-{name}")
    inside(notebook, name, f"assert torch.size_{n} == 3")


# Each takes the notebook, an exercise, and a number that keeps its variables apart.
HABITS = {
    "resets first": lambda notebook, *_: add(notebook, "%reset -f", notebook.cells[0].id),
    "resets last": _at_the_end("%reset -f"),
    "keeps the result under the answer's name": _at_the_end("NAME = TRIAL"),
    "deletes the answer": _at_the_end("del NAME"),
    "loops over the answer's name": _at_the_end("for NAME in range(2): pass"),
    "times a demonstration's variable": _above("%time size = len(toy)"),
    "prints a demonstration's variable": _above("print(toy_padded.shape)"),
    "awaits": _above("import asyncio\nawait asyncio.sleep(0)"),
    "runs commands": _above("!echo hello\n%matplotlib inline"),
    "reads a command's output": _above("said = !echo hello\nprint(said[0], said.n)"),
    "reloads": _above("%load_ext autoreload\n%autoreload 2"),
    "tries it": _tries_it(""),
    "times it": _tries_it("%timeit -n 1 -r 1 "),
    "has an error in a cell": lambda notebook, name, _: add(notebook, "1 / 0", f"answer-{name}"),
    "makes a variable under %time": _made("%time NAME = len(toy)"),
    "makes a variable under %%capture": _made("%%capture\nNAME = len(toy)"),
    "makes a variable by exec": _made("exec('NAME = len(toy)')"),
    "makes a variable through globals": _made("globals()['NAME'] = len(toy)"),
    "makes a variable in a function": _made("def go():\n  global NAME\n  NAME = len(toy)\ngo()"),
    "makes a variable in a module": _made(
        "open('NAME.py', 'w').write(f'NAME = {len(toy)}')\nfrom NAME import *"
    ),
    "fills a table": _fills_a_table,
    "edits the example": _edits_the_example,
    "writes a file": _writes_a_file,
    "patches torch": _patches_torch,
    "slips": _slips,
}


def corpus(seed, size):
    """Notebooks with their habits' names. The habits are dealt from a shuffled pack."""
    draw, pack = random.Random(seed), []
    for _ in range(size):
        notebook, names = without_training(answered()), []
        for n in range(5):
            pack = pack or draw.sample(sorted(HABITS), len(HABITS))
            names.append((pack.pop(), draw.choice(EXERCISES)))
            HABITS[names[-1][0]](notebook, names[-1][1], n)
        if draw.random() < 0.5:
            names.append(("slips", draw.choice(EXERCISES)))
            _slips(notebook, names[-1][1], 0)
        yield names, notebook
