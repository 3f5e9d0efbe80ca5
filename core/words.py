"""Numbers and texts as they stand in messages."""


def count(number: int, one: str, several: str = "") -> str:
    """`count(1, "row")` is "1 row", and `count(1200, "row is", "rows are")` is "1,200 rows are"."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def one_line(text: str, length: int | None = None) -> str:
    """The text with single spaces, and cut to the length. In a list, it cannot add items of its own."""
    line = " ".join(text.split())
    return line if length is None else shortened(line, length)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
