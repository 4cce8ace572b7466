"""Status objects and Events: what they say, writing them, and reading them back."""
