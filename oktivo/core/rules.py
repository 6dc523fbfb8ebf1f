"""Judges `requires` and `replyRequires`. A rule that can't be evaluated isn't met."""

from collections.abc import Sequence

from oktivo.core.errors import as_field_error
from oktivo.core.expressions import EVALUATION_ERRORS, Picker, refuse_quoted_placeholders
from oktivo.core.interpreter import Bindings, RuleInterpreter
from oktivo.core.jsonvalue import Json
from oktivo.core.placeholder_typos import refuse_unknown_filters
from oktivo.core.results import RuleNotMet
from oktivo.core.rule_fields import AgentRule, Rule
from oktivo.core.spec import ToolSpec

_NO_REPLY_YET = (
    "This rule is judged before there is a reply to read. Write {{name}} for a value of the call, "
    "and put text in single quotes"
)


class RuleSet:
    """One field's rules, parsed. Raises `Invalid`, naming the rule that can't be used.

    An agent's rules have no `spec`, so no tool's argument can stand in for a variable.
    """

    def __init__(self, field: str, rules: Sequence[Rule], spec: ToolSpec | None = None) -> None:
        self._rules: list[tuple[Rule, Picker]] = []
        for index, rule in enumerate(rules):
            place = f"{field}.{index}.rule"
            refuse_unknown_filters(place, rule.rule)
            with as_field_error(place):
                self._rules.append((rule, _parse(rule.rule, spec, has_reply=field != "requires")))
        self.placeholders = tuple(each for _, picker in self._rules for each in picker.placeholders)
        self.reads_saved = any(each.source == "saved" for each in self.placeholders)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def judge(self, bindings: Bindings, reply: Json = "", tool_name: str = "") -> RuleNotMet | None:
        """The failure for the first rule that isn't met."""
        if not self._rules:
            return None
        interpreter = RuleInterpreter(bindings)
        for rule, picker in self._rules:
            if isinstance(rule, AgentRule) and tool_name in rule.exempt:
                continue
            try:
                is_met = interpreter.holds(picker.tree, reply)
            except EVALUATION_ERRORS:
                is_met = False
            if not is_met:
                return RuleNotMet(rule.rule, rule.otherwise)
        return None


def _parse(expression: str, spec: ToolSpec | None, *, has_reply: bool) -> Picker:
    refuse_quoted_placeholders(expression)
    picker = Picker(expression, spec)
    picker.check_arity()
    if not has_reply and (picker.reads_body or "header" in picker.functions):
        raise ValueError(_NO_REPLY_YET)
    return picker
