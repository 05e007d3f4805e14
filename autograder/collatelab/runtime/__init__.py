"""What runs beside the learner's code, in a notebook or a sandbox. It knows no answers."""
