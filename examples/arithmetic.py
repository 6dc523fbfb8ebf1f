"""An agent that does sums only by calling Python functions, each fed by the ones before.

OKTIVO_API_KEY=… python examples/arithmetic.py AGENT_ID ["What is 12 to the power of 3?"]
"""

import math
import sys

from oktivo.client import Oktivo

QUESTION = "What is the square root of 15·15 + 20·20?"
INSTRUCTIONS = "Never calculate by yourself. Use the tools for every step, then give the result."


def add(a: float, b: float) -> float:
    """a plus b."""
    return a + b


def subtract(a: float, b: float) -> float:
    """a minus b."""
    return a - b


def multiply(a: float, b: float) -> float:
    """a times b."""
    return a * b


def divide(a: float, b: float) -> float:
    """a divided by b."""
    return a / b


def remainder(a: float, b: float) -> float:
    """What is left when a is divided by b."""
    return a % b


def power(base: float, exponent: float) -> float:
    """The base raised to the exponent."""
    return math.pow(base, exponent)


def square_root(x: float) -> float:
    """The square root of x."""
    return math.sqrt(x)


def absolute(x: float) -> float:
    """x without its sign."""
    return abs(x)


def round_to(x: float, places: int = 0) -> float:
    """x rounded to a number of decimal places."""
    return round(x, places)


def average(numbers: list[float]) -> float:
    """The mean of the numbers."""
    return sum(numbers) / len(numbers)


TOOLS = (
    add,
    subtract,
    multiply,
    divide,
    remainder,
    power,
    square_root,
    absolute,
    round_to,
    average,
)

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    question = " ".join(sys.argv[2:]) or QUESTION
    with Oktivo() as client:
        print(client.run(sys.argv[1], question, TOOLS, instructions=INSTRUCTIONS).text)
