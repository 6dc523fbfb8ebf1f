"""Rules and per-caller limits, as a tool or an agent declares them. `rules` judges them."""

from typing import Annotated

from pydantic import Field, StringConstraints

from oktivo.core.api_model import ApiModel, Name, Paragraph

MAX_RULES = 20

Expression = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500)]


class Rule(ApiModel):
    rule: Annotated[Expression, Field(min_length=1, description="JMESPath, with placeholders")]
    otherwise: Annotated[
        Paragraph, Field(min_length=1, description="What the model is told if it isn't met")
    ]


class AgentRule(Rule):
    exempt: tuple[Name, ...] = Field(
        default=(), alias="except", max_length=1024, description="Tools that skip it"
    )


class CallerLimit(ApiModel):
    calls: int = Field(ge=1, le=10_000)
    hours: int = Field(ge=1, le=8760)
