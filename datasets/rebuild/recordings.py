"""Rebuild datasets/recordings.

SOURCE holds the unpacked Debian packages asterisk-core-sounds-en and
asterisk-core-sounds-en-wav (1.6.1).
"""

import gzip
import re
import wave
from pathlib import Path

from common import DATASETS, debian_licence, shuffled, source_argument, write_table

from collatelab.core.files import write_whole

# Each class, and the names of the prompts that belong to it.
CLASSES = {
    "code word": r"phonetic/[a-z]_p",
    "letter": r"letters/[a-z]",
    "number": r"digits/\d+",
    "sentence": r"(conf|vm|queue)-[a-z-]+",
}
PER_CLASS = 24
LONGEST_SECONDS = 4


def seconds(path: Path) -> float:
    with wave.open(str(path)) as sound:
        return sound.getnframes() / sound.getframerate()


def main() -> None:
    source = source_argument(__doc__)
    sounds = source / "usr/share/asterisk/sounds/en_US_f_Allison"
    script = source / "usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz"
    lines = gzip.decompress(script.read_bytes()).decode("utf-8").splitlines()
    texts = dict(line.strip().split(": ", 1) for line in lines if ": " in line.strip())

    out, rows = DATASETS / "recordings", []
    for kind, pattern in CLASSES.items():
        names = [
            name
            for name, text in texts.items()
            if re.fullmatch(pattern, name)
            and (kind != "sentence" or re.fullmatch(r"[A-Z]\w*( +\w+,?){3,}\.", text))
            and (sounds / f"{name}.wav").exists()
            and seconds(sounds / f"{name}.wav") <= LONGEST_SECONDS
        ]
        for name in shuffled(names)[:PER_CLASS]:
            file = name.replace("/", "-") + ".wav"
            write_whole(out / file, (sounds / f"{name}.wav").read_bytes())
            rows.append((file, kind, " ".join(texts[name].split())))
    write_table(out / "recordings.tsv", ["file", "class", "text"], shuffled(rows))
    licence = debian_licence(source, "asterisk-core-sounds-en-wav", "CC-BY-SA-3.0")
    write_whole(out / "LICENCE.txt", licence)


if __name__ == "__main__":
    main()
