"""The `webhook:` key of a server's settings."""

from honed.core.validation import Settings


class WebhookSettings(Settings):
    pass
