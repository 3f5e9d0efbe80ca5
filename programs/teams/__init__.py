"""Teams: several deciders that take turns in one run of an agent."""
