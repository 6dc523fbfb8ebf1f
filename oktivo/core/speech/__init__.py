"""Values as callers say them: read for certain or refused, and said back. No guesses."""

from oktivo.core.speech.region import Region, Unclear
from oktivo.core.speech.types import TYPES, load_libraries, normalise, speak

__all__ = ["TYPES", "Region", "Unclear", "load_libraries", "normalise", "speak"]
