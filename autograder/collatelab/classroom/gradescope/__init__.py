"""Gradescope: `pack` writes the autograder zip, and `run` grades a submission inside it."""
