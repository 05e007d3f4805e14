"""Rosters, downloads and gradebook exports of Canvas, Moodle, Brightspace and Blackboard.

Formats are recognised by content. Nothing here writes a file, and bad input raises UserError.

The roster is a list of `Student`, from any export or a plain CSV file. `Student.id` is stable and
safe as a folder's name and as an nbgrader id; the other fields are how an LMS may name them.

    roster = read_roster(path)
    write_whole(course / "roster.csv", roster_csv(roster))      # read_roster reads it back

A download is an LMS's zip (or its unpacked folder), a plain folder or zip, or nbgrader's exchange
(`inbound`, or the folder above it). Moodle needs this assignment's `worksheet` for times, and to
tell namesakes apart. `assignment` picks one from an exchange.

    download = sort_download(source, roster, zone=ZoneInfo(...), worksheet=None, assignment=None)
    for student, attempt in download.attempts.items():          # the latest attempt of each
        files, refused = attempt.read_files()                   # {safe relative path: bytes}
        attempt.submitted       # aware, in UTC; None if the download does not say
        attempt.late            # Canvas's _LATE; None elsewhere
        attempt.text_only       # no file was attached
        attempt.notes           # sentences for the instructor
        attempt.upload_name     # store it for pack_feedback
    download.unmatched          # each with .file and .cause
    download.missing            # ids of those who sent nothing
    download.uncertain          # ids that may own an unmatched file: never give these a 0
    download.claims             # all of the above, sender by sender, with groups

`files` suits `read_submission`. Feedback goes back as a zip, under the names that the LMS gave.
Blackboard has no such upload, so there each page is `ID.html`.

    zip_bytes, by_hand = pack_feedback({student: html}, {student: attempt.upload_name})

Scores go into one column of the instructor's export, scaled to its maximum. Every other byte
stays, and so does the cell of a student who is excused or whose score is None.

    filled = fill_column(export, "Lab 2", roster, {student: 7.5}, out_of=10)
    write_whole(out, filled.content)
    filled.column, filled.maximum, filled.written               # what was done
    filled.replaced, filled.kept, filled.without_row, filled.without_student   # worth a warning

For a plain CSV file of grades, use `collatelab.report.spreadsheet.csv_text`.
"""

from collatelab.classroom.lms.attempt import Attempt, Download, Unmatched
from collatelab.classroom.lms.download import sort_download
from collatelab.classroom.lms.feedback import pack_feedback
from collatelab.classroom.lms.fill import Filled, fill_column
from collatelab.classroom.lms.roster import read_roster, roster_csv
from collatelab.classroom.lms.student import Student

__all__ = [
    "Attempt",
    "Download",
    "Filled",
    "Student",
    "Unmatched",
    "fill_column",
    "pack_feedback",
    "read_roster",
    "roster_csv",
    "sort_download",
]
