"""Labelled files and documents in, validated rows and stable splits out."""
