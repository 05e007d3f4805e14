"""Notebooks as data: one model, one builder, one reader, and the plan of cells to run."""
