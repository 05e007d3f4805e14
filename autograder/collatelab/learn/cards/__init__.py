"""A verdict or a message as a card, in text and in HTML. Pages are built from the same cards."""
