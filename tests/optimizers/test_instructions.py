import dspy
import pytest

from honed.bundles.spec import Demo
from honed.optimizers.instructions import hints


@pytest.mark.parametrize(
    ("label", "hint"),
    [
        (lambda n: ["red", "blue"][n % 2], "The result is exactly one of: blue, red."),
        (lambda n: f"word{n}", "Copy the result exactly from the text."),
        (lambda n: f"other{n} thing", "Reply with only the result, in 2 words."),
        (
            lambda n: f"Please say word{n} once more today",
            "Repeat the text word for word, and change only what you must.",
        ),
    ],
)
def test_a_hint_says_what_the_labels_have_in_common(label, hint):
    demos = [Demo(fields={"text": f"Please say word{n} once more", "result": label(n)}) for n in range(9)]
    assert hint in hints(dspy.Signature("text -> result"), demos)
