"""How much a student may hand in. docs/submissions.md lists these figures."""

MB = 1_000_000

NOTEBOOK_BYTES = 100 * MB
NOTEBOOK_VALUES = 10_000_000
NOTEBOOK_NESTING = 200
CELLS = 5_000
SOURCE_CHARACTERS = 1_000_000

ZIP_BYTES = 200 * MB
ZIP_MEMBERS = 50_000
ZIP_DIRECTORY_BYTES = 12 * MB
ZIP_DEPTH = 3
# Runs of one byte shrink 1,028 times; a notebook that repeats one line of output, about 500.
ZIP_RATIO = 1_000

FOLDER_DEPTH = 20
STUDENT_FILES = 50_000
STUDENT_ZIPS = 50
STUDENT_BYTES = 500 * MB
STUDENT_DOCUMENTS = 200
STUDENT_SOURCE_CHARACTERS = 5_000_000

ATTACHMENT_BYTES = 2 * MB
STUDENT_ATTACHMENT_BYTES = 5 * MB
STUDENT_ATTACHMENTS = 500


class Refused(Exception):
    """One file cannot be used. The message is the cause, for the student or the instructor."""


def megabytes(size: int) -> str:
    return f"{size / MB:,.0f} MB"
