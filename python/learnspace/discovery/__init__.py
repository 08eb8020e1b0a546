"""Finding and repairing structures."""

__all__: list[str] = []
