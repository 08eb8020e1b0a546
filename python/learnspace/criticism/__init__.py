"""How well a model fits."""

__all__: list[str] = []
