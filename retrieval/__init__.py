"""Chunking, lexical and dense search, fusion and the stored index."""
