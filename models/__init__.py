"""The metered gateway, its engines and its adapters."""
