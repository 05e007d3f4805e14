"""Views of a result: pages, JSON and CSV."""
