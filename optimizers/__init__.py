"""The search over models, knobs and demos."""
