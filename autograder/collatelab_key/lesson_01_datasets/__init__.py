"""Map-style and iterable-style datasets."""
