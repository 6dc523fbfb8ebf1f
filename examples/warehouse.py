"""A robot that carries parcels to the dock, steered by an agent's model.

    OKTIVO_API_KEY=… python examples/warehouse.py AGENT_ID

Pause, resume or stop it on the agent's page. Started again, it goes on where it left off.
"""

import sys
from typing import Any

from oktivo.client import ToolRunner

DOCK = "dock"
SHELVES = ("A1", "B2")


class Warehouse(ToolRunner):
    agent_name = "warehouse"
    display_name = "Warehouse robot"
    tool_name = "operate_robot"
    tool_description = (
        "Move to a place, pick up the parcel there, or drop the one that you carry. "
        "Bring every parcel to the dock, one at a time."
    )
    tool_parameters = {
        "type": "object",
        "properties": {
            "action": {"type": "string", "enum": ["move", "pick", "drop"]},
            "to": {"type": "string", "enum": [DOCK, *SHELVES], "description": "Where to move"},
        },
        "required": ["action"],
    }
    poll_interval = 0.5
    memory_every = 5
    commands = "stop_game, pause_game, resume_game"

    def get_state(self) -> dict[str, Any]:
        # A real robot would read its sensors. This floor lives in memory, so it is saved too.
        start = {"at": DOCK, "carrying": False, "waiting": list(SHELVES)}
        return dict(self.memory.setdefault("floor", start))

    def execute_action(self, state: dict[str, Any]) -> str:
        floor = self.memory["floor"]
        match state:
            case {"action": "move", "to": place}:
                floor["at"] = place
            case {"action": "pick", "carrying": False, "at": place} if place in floor["waiting"]:
                floor["waiting"].remove(place)
                floor["carrying"] = True
            case {"action": "drop", "carrying": True, "at": place} if place == DOCK:
                floor["carrying"] = False
            case _:
                return f"The robot can't {state['action']} like that."
        print(self.state_summary(floor))
        return "Done."

    def state_summary(self, state: dict[str, Any]) -> str:
        load = "a parcel" if state["carrying"] else "nothing"
        shelves = ", ".join(state["waiting"]) or "none"
        return f"At {state['at']} with {load}. Parcels wait at: {shelves}."

    def is_game_over(self, state: dict[str, Any]) -> bool:
        return not state["waiting"] and not state["carrying"]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    robot = Warehouse(agent_id=sys.argv[1])
    with robot.client:
        print(robot.run())
