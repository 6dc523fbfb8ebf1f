"""Values as callers say them: read for certain or refused, and said back. No guesses."""

from oktivo.core.speech.region import Region, Unclear
from oktivo.core.speech.types import TYPES, normalise, speak

__all__ = ["TYPES", "Region", "Unclear", "normalise", "speak"]
