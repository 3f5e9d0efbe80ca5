"""The keys of a server's settings that say what is kept of its turns."""

from honed.core.validation import Settings


class TraceSettings(Settings):
    pass


class ReviewSettings(Settings):
    pass
