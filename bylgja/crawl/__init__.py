"""One run of one source: the loop, and the rules that protect stored records."""
