import pytest

from agents_app.models import Agent
from oktivo.core.transfer_numbers import explain_bad_number, tidy_number
from tests.support.tenants import data


@pytest.mark.parametrize(
    ("written", "dialled"),
    [
        ("+44 (0)20 7946 0958", "+442079460958"),
        ("+44 020 7946 0958", "+442079460958"),
        ("+49 (0) 30/901820", "+4930901820"),
        ("+39 06 6982 0000", "+390669820000"),
        ("\u202a+1 (415) 555\u20110123\u202c", "+14155550123"),
        ("tel:+1-415-555-0123", "+14155550123"),
        ("0044 (0)20 7946 0958", "00442079460958"),
        ("(0)20 7946 0958", "02079460958"),
        ("204", "204"),
        ("sip:desk@pbx.example.com;transport=tls", "sip:desk@pbx.example.com;transport=tls"),
    ],
)
def test_a_number_is_kept_as_it_is_dialled(written, dialled):
    assert tidy_number(written) == tidy_number(dialled) == dialled
    assert not explain_bad_number(dialled)


@pytest.mark.parametrize(
    "written",
    [
        "+",
        "+1",
        "+0123456789",
        "+1 555 0123",
        "+44 20 7946 0958 1234",
        "9" * 18,
        "--",
        "call me",
        "+14155550123 x12",
        "sip:",
        "sip:desk@",
        "sip:front desk",
    ],
)
def test_what_is_no_number_is_refused(api, written):
    refused = api.post(
        "/agents", json={"name": "A", "transfers": [{"name": "B", "number": written}]}
    )
    assert (refused.status_code, list(refused.json()["errors"])) == (400, ["transfers.0.number"])


def test_stored_numbers_are_mended_where_they_can_be_and_block_no_edit(api, agent):
    row = Agent.unscoped.get(id=agent)
    transfers = [{"name": "London", "number": "+4402079460958"}, {"name": "Odd", "number": "+1"}]
    row.fields["transfers"] = transfers
    row.save()
    result = api.invoke(agent, {"target": "London"}, "transfer_call")["result"]
    assert result["number"] == "+442079460958"
    added = [*transfers, {"name": "Desk", "number": "204"}]
    assert len(data(api.patch(f"/agents/{agent}", json={"transfers": added}))["transfers"]) == 3
