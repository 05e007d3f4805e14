"""Names that scripts written for release 0.1 import from here."""

from collatelab.course.assignment import Assignment as Lesson
from collatelab.notebook.outline import LessonCell, read_notebook
from collatelab.notebook.solutions import starter, without_markers

__all__ = ["Lesson", "LessonCell", "read_notebook", "starter", "without_markers"]
