"""What an author imports in a key. docs/authoring.md describes each part."""

from collatelab.course.exercise import *  # noqa: F403
