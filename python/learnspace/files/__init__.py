"""Users' files, and data larger than memory or one machine."""

__all__: list[str] = []
