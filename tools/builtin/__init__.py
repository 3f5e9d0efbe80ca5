"""Ready-made tools. Each function here returns a `Toolset`, and touches nothing until one of its tools is called."""

from honed.tools.builtin.agenda import calendar
from honed.tools.builtin.arithmetic import calculator
from honed.tools.builtin.desk import tickets
from honed.tools.builtin.folder import files
from honed.tools.builtin.mail import email
from honed.tools.builtin.sandbox import python
from honed.tools.builtin.times import clock
from honed.tools.builtin.web import fetch, web_search

__all__ = ["calculator", "calendar", "clock", "email", "fetch", "files", "python", "tickets", "web_search"]
