"""The default model. See docs/blend.md."""

from nextclick.models.ensembles.blend.model import Blend

__all__ = ["Blend"]
