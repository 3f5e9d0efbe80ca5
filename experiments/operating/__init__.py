"""What becomes of served turns: figures, traces, the review queue, and rows for the next compile."""
