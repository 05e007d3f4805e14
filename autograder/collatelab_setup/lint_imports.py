"""`lint-imports`, which has no `python -m` form of its own. Its rules are in pyproject.toml."""

from importlinter.cli import lint_imports_command

if __name__ == "__main__":
    lint_imports_command(["--no-cache"])
