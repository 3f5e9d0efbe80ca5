"""From a sheet of past tickets and a corpus to the labelled rows and routes of an assistant."""
