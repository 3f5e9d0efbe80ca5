"""Deciding which tools to call, and with what: the parts that `agent` and `tool_call` share."""
