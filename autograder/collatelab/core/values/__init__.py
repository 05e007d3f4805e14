"""Plain data: what a result becomes before it is compared, sent or shown."""
