import re


def test_the_model_is_told_todays_date_weekday_and_zone(api, chat, model):
    assert api.patch(f"/agents/{chat.agent}", json={"timeZone": "Asia/Tokyo"}).is_success
    chat.say("Hello")
    today = r"Today is \w+day, \d{4}-\d\d-\d\d, in the time zone Asia/Tokyo \(UTC\+09:00\)\."
    assert re.fullmatch(rf"Be brief\.\n\n{today}", model.last["messages"][0]["content"])
