import json
import threading

from tests.support.endpoint import Answer
from tests.support.model import call
from tests.support.servers import wait_for
from tools_app.models import Claim


def test_the_model_talks_on_and_hears_the_result_once_in_a_later_turn(api, chat, model, endpoint):
    released = threading.Event()
    endpoint.handler = lambda _: Answer({"reference": "R-1"}, drop=not released.wait(60))
    api.add_tool(endpoint.url, chat.agent, answerAfterMs=0)
    model.will(call("book", {}), "Under way.", "Not yet.", "Booked.", "Bye.")
    chat.say("Book it")
    chat.say("Done?")
    assert "STILL_RUNNING" in json.dumps(model.last["messages"])
    released.set()
    wait_for(Claim.unscoped.filter(agent_id=chat.agent, state="succeeded").exists)
    chat.say("And now?")
    chat.say("Thanks")
    messages = model.last["messages"]
    assert [each["role"] for each in messages if "R-1" in json.dumps(each)] == ["tool"]
    assert json.dumps(messages).count("has ended now") == 1
