"""What is set: exercises, assignments, the catalogue of lessons, and exam families."""
