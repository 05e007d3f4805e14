"""Batches for Hugging Face: truncation, subword labels, preference pairs and jagged tensors."""
