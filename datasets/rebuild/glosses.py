"""Rebuild datasets/glosses. SOURCE holds the unpacked Debian package wordnet-base (3.0)."""

from collections import Counter
from collections.abc import Iterator

from common import DATASETS, shuffled, source_argument, write_table

from collatelab.core.files import write_whole

# WordNet's lexicographer files, by number.
CLASSES = {5: "animal", 6: "artifact", 13: "food", 15: "location", 18: "person", 20: "plant"}
PER_CLASS = 2000
TEXT_FILE_LINES = 500


def definitions(lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """(class, headword, definition), without the quoted examples that follow a definition."""
    for line in lines:
        record, gloss = line.split(" | ", 1)
        _, file_number, _, _, headword, *_ = record.split()
        text = " ".join(gloss.split('"')[0].split()).rstrip(";:, (")
        if int(file_number) in CLASSES and text:
            yield CLASSES[int(file_number)], headword.replace("_", " "), text


def main() -> None:
    source = source_argument(__doc__)
    lines = (source / "usr/share/wordnet/data.noun").read_text(encoding="utf-8").splitlines()
    licence = [line[4:].strip() for line in lines if line.startswith("  ")]
    rows = list(definitions([line for line in lines if not line.startswith("  ")]))
    uses = Counter(text.lower() for _, _, text in rows)
    rows = shuffled(row for row in rows if uses[row[2].lower()] == 1)
    chosen = [[row for row in rows if row[0] == name][:PER_CLASS] for name in CLASSES.values()]
    # Hashed the other way round: the first order would put the small classes last.
    rows = [row[::-1] for row in shuffled(row[::-1] for group in chosen for row in group)]

    write_table(DATASETS / "glosses/glosses.tsv", ["class", "word", "gloss"], rows)
    sample = "".join(f"{word}: {text}\n" for _, word, text in rows[:TEXT_FILE_LINES])
    write_whole(DATASETS / "glosses/definitions.txt", sample)
    write_whole(DATASETS / "glosses/LICENCE.txt", "\n".join(licence) + "\n")


if __name__ == "__main__":
    main()
