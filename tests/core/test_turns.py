"""Counting a caller's turns, and hearing a no. The phrases are model-labelled."""

import pytest

from oktivo.core.turns import CallerTurn, begins_with_no, read_transcript

NOES = {
    "en": "no|No.|NO!|nooo|Nope|nah, Tuesday|wait|Wait, what?|That's wrong|that\u2019s not right"
    "|thats incorrect|um, no|uh no no|Oh wait|actually no|Sorry, no|hold on|hang on a second"
    '|not Tuesday|don\'t|stop|cancel that|"No"|... no|OK wait|No, problem is I work then'
    "|no problem is I work then|Yes\nno wait|absolutely not|I don't think so"
    "|Yeah no|yes. no wait|Yes, wait|Uh-uh|I'd rather not|Sorry, that's the wrong day"
    "|You've got it wrong",
    "es": "No|¡No!|no, el martes|Espere|espera un momento|Eso está mal|pues no|Un momento"
    "|claro que no|mejor no|eh, no|es incorrecto",
    "fr": "Non|non merci|Attendez|euh non|C'est faux|ce n\u2019est pas ça|pas du tout|mais non"
    "|Arrêtez|un instant|en fait non|no",
    "de": "Nein|nein, danke|Nee|Moment|Warten Sie|äh nein|Das ist falsch|das stimmt nicht|Stopp"
    "|lieber nicht|auf keinen Fall|Einen Moment bitte",
}
OTHERS = {
    "en": "|yes|Yes, no need to call|November is fine|Noah, yes|now please|nothing else, book it"
    "|No problem|no worries, go ahead|that's right|um, yes|okay|please do|notify me|waiter's fine"
    "|Yes, cancel it|Yeah, no problem|uh, uh, yes",
    "es": "Sí|claro|vale|noviembre está bien|no hay problema|bueno|para mañana, sí|eso es",
    "fr": "Oui|d'accord|novembre, oui|pas de problème|c'est ça|parfait|passez la commande",
    "de": "Ja|doch|genau|November passt|das stimmt|neun Uhr, ja|kein Problem|bitte",
}


def rows(table):
    return [(language, said) for language, text in table.items() for said in text.split("|")]


@pytest.mark.parametrize(("language", "said"), rows(NOES))
def test_a_no_is_heard_in_the_agents_language_or_if_that_is_unknown(language, said):
    assert begins_with_no(said, language)
    assert begins_with_no(said, "")


@pytest.mark.parametrize(("language", "said"), rows(OTHERS))
def test_other_answers_are_no_refusal(language, said):
    assert not begins_with_no(said, language)


@pytest.mark.parametrize(
    ("spoken", "expected"),
    [
        ("", (0, "")),
        ("system:Be brief|bot:Hello|user:Book it", (1, "Book it")),
        ("user:Book|user:it|bot:When?|user:No|user:wait|bot:One moment", (2, "No\nwait")),
        ("user:Book it|tool_calls:|tool_call_result:Say this|user:at ten", (1, "Book it\nat ten")),
        ("user:Book it|agent: |user:at ten|agent:Sure?|user: ", (1, "Book it\nat ten")),
    ],
)
def test_only_the_agents_speech_ends_a_turn(spoken, expected):
    pairs = (each.partition(":") for each in spoken.split("|"))
    transcript = [{"role": role, "message": text} for role, _, text in pairs]
    assert read_transcript([*transcript, None, {"role": ["user"]}], "message") == expected


@pytest.mark.parametrize("transcript", [None, "User: yes", {"role": "user"}])
def test_without_a_list_of_messages_there_is_no_turn(transcript):
    assert read_transcript(transcript, "message") == CallerTurn(None, "")
