"""Numbers in messages."""


def count(number: int, one: str, several: str = "") -> str:
    """`count(1, "row")` is "1 row", and `count(1200, "row is", "rows are")` is "1,200 rows are"."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"
