"""Shards, shuffle buffers, memory-mapped tokens, class weights and splits by group."""
