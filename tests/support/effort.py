"""How long a randomised test goes on: briefly on a developer's machine, and in full in CI."""

import os


def effort(*, usual, in_ci):
    return in_ci if os.environ.get("CI") == "true" else usual
