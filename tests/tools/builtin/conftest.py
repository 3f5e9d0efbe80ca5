import pytest

from honed.core.run import Caller
from honed.tools.schemas import checked_arguments


@pytest.fixture
def call():
    """Calls a tool as the executor does, once it is approved."""
    listed = {}

    def run(toolset, name, /, caller=Caller("ann"), **arguments):  # noqa: B008
        if toolset not in listed:
            listed[toolset] = {each.name: each for each in toolset.tools()}
        tool = listed[toolset][name]
        return tool.checked_result(tool.run(tool.typed(checked_arguments(tool.spec, arguments)), caller))

    return run
