import dspy
import pytest

from honed.data.rows import Row
from honed.evaluation.calls import argument_values, exact_calls, task_success, tool_choice
from honed.evaluation.conduct import conduct
from honed.evaluation.records import Record
from honed.signatures.actions import Call, Observation, Step


def scored(metric, expected, *calls):
    made = [Call(name=name, arguments=arguments) for name, arguments in calls]
    return metric(dspy.Example(expected=expected), dspy.Prediction(calls=made))


@pytest.mark.parametrize(
    ("accepted", "given", "right"),
    [
        ({"a": ["New York, NY"]}, {"a": "new york ny"}, True),
        ({"a": ["1.5"]}, {"a": "15"}, False),
        ({"a": ["12*3"]}, {"a": "123"}, False),
        ({"a": ["10 - 4"]}, {"a": "10 * 4"}, False),
        ({"a": ["ann.lee@example.com"]}, {"a": "annlee@example.com"}, False),
        ({"a": ["3*x**2 - 1"]}, {"a": "3x^2-1"}, True),
        ({"a": ["-5"]}, {"a": "5"}, False),
        ({"a": [2.0]}, {"a": 2}, True),
        ({"a": [1]}, {"a": True}, False),
        ({"a": ["", 3]}, {}, True),
        ({"a": [3]}, {}, False),
        ({}, {"a": 3}, False),
        ({"a": [[1, 2]]}, {"a": [2, 1]}, False),
        ({"a": [1, 2]}, {"a": [1, 2]}, True),
        ({"a": [{"b": ["x", "y"], "c": [""]}]}, {"a": {"b": "y"}}, True),
    ],
)
def test_an_argument_is_right_if_it_is_an_accepted_value(accepted, given, right):
    assert scored(exact_calls, [{"name": "f", "arguments": accepted}], ("f", given)) == right


def test_calls_are_paired_in_any_order_and_one_for_one():
    expected = [{"name": "f", "arguments": {"a": [1, 2]}}, {"name": "f", "arguments": {"a": [1]}}]
    assert scored(exact_calls, expected, ("f", {"a": 1}), ("f", {"a": 2})) == 1
    assert scored(exact_calls, expected, ("f", {"a": 2}), ("f", {"a": 2})) == 0
    assert (scored(exact_calls, []), scored(exact_calls, [], ("f", {}))) == (1, 0)


def test_tool_choice_and_argument_values_are_scored_apart():
    expected, made = [{"name": "f", "arguments": {"a": [1], "b": [2]}}], ("f", {"a": 1, "b": 3})
    assert (scored(tool_choice, expected, made), scored(argument_values, expected, made)) == (1, 0.5)


def run(*steps, answer="It is 14 long.", reason="answered"):
    made = [
        Step(
            turn=at,
            action=Call(name=name),
            effect="write" if name == "pay" else "read",
            observation=Observation(status=status, text=""),
        )
        for at, (name, status) in enumerate(each.split() for each in steps)
    ]
    status = "done" if reason == "answered" else "stopped"
    return dspy.Prediction(answer=answer, steps=made, status=status, reason=reason, run_id="")


@pytest.mark.parametrize(
    ("labels", "prediction", "success", "failure"),
    [
        ({}, run("look ok"), 1, None),
        ({}, run("look invalid", "look ok"), 1, "efficiency"),
        ({}, run("other ok", "look ok"), 1, "efficiency"),
        ({}, run("look ok", "pay simulated"), 0, "planning"),
        ({}, run("look failed"), 0, "tool"),
        ({"failing": ["look"]}, run("look failed"), 1, None),
        ({}, run("look ok", reason="loop"), 0, "efficiency"),
        ({"answers": ["14"]}, run("look ok"), 1, None),
        ({"answers": ["4"]}, run("look ok"), 0, "planning"),
        ({"expected": []}, run("look ok"), 0, "planning"),
        ({"expected": []}, run("look failed"), 0, "planning"),
        ({"expected": []}, run("pay denied"), 1, None),
    ],
)
def test_task_success_and_the_class_of_each_failure(labels, prediction, success, failure):
    labels = {"expected": [{"name": "look"}]} | labels
    assert task_success(dspy.Example(labels), prediction) == success
    found = conduct([Record(Row({}, labels), prediction, success)])
    assert [kind for kind, count in found.failures.items() if count] == ([failure] if failure else [])
