"""The sample agent and its tools, as API request bodies."""

from oktivo.core.jsonvalue import JsonObject


def _parameters(*required: str, **properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(required)}


def _text(description: str, speech_type: str = "", when: str = "") -> JsonObject:
    keywords = {"type": "string", "description": description, "x-type": speech_type, "x-when": when}
    return {name: value for name, value in keywords.items() if value}


AGENT: JsonObject = {
    "name": "Front desk",
    "description": (
        "Books and cancels appointments at the sample clinic. Try it as "
        "Alex Sample, born on 9 March 1984."
    ),
    "instructions": (
        "You answer the phone at Sample Clinic. Ask for the patient's full name and date of "
        "birth, and look them up before you book or cancel. Offer two or three times. Keep each "
        "answer to a sentence or two."
    ),
    "timeZone": "UTC",
    "country": "US",
    # This covers any tool that is added later too.
    "requires": [
        {
            "rule": "{{saved.patient_id}}",
            "otherwise": "Ask for the full name and the date of birth, then call find_patient.",
            "except": ["find_patient", "list_slots"],
        }
    ],
}

TOOLS: list[JsonObject] = [
    {
        "toolName": "find_patient",
        "displayName": "Find a patient",
        "toolDescription": (
            "Verifies a patient, and gives their appointments. Use it before booking or "
            "cancelling, and again when the caller asks about someone else."
        ),
        "parameterSchema": _parameters(
            "name",
            "date_of_birth",
            name=_text("The patient's full name, such as Alex Sample"),
            date_of_birth=_text(
                "The patient's date of birth, as the caller gave it", "date", "past"
            ),
        ),
        "method": "GET",
        "path": "/patients",
        "replyRequires": [
            {
                "rule": "patient.dateOfBirth == {{date_of_birth}}",
                "otherwise": "No patient has that name and date of birth. Ask for both again.",
            }
        ],
        # The model never sees the id or the phone number.
        "responseFields": {"name": "patient.name", "appointments": "patient.appointments"},
        "saveFields": {"patient_id": "patient.id", "patient_name": "patient.name"},
        "retryOnFailure": True,
        "messages": {"start": "Let me look that up."},
    },
    {
        "toolName": "list_slots",
        "displayName": "List free slots",
        "toolDescription": "Lists the next free appointment slots. Use it before offering a time.",
        "parameterSchema": _parameters(
            from_date=_text("The earliest day wanted; leave it out for the soonest", "date")
        ),
        "method": "GET",
        "path": "/slots",
        "query": [{"key": "from", "value": "{{from_date}}"}],
        "responseFields": {"slots": "slots[].start", "say": "slots[].spoken(start)"},
        "saveFields": {"offered": "slots[].start"},
        "retryOnFailure": True,
        "messages": {"start": "Let me check the diary.", "delayed": "Still checking, one moment."},
    },
    {
        "toolName": "book_appointment",
        "displayName": "Book an appointment",
        "toolDescription": (
            "Books a slot for the patient that find_patient last found. "
            "Use it once the caller has chosen a time."
        ),
        "parameterSchema": _parameters(
            "slot",
            slot=_text("A slot that list_slots gave", "datetime", "future"),
            reason=_text("Why the patient is coming, in a few words"),
        ),
        "method": "POST",
        "path": "/appointments",
        "bodyTemplate": (
            '{"patient_id": "{{saved.patient_id}}", "slot": "{{slot|format:%Y-%m-%dT%H:%M}}", '
            '"reason": "{{reason}}"}'
        ),
        "requires": [
            {
                "rule": "contains({{saved.offered}}, {{slot}})",
                "otherwise": "Book only a slot that list_slots last gave.",
            }
        ],
        "readBack": "That is {{slot}} for {{saved.patient_name}}. Shall I book it?",
        "responseFields": {"appointment_id": "appointment.id", "slot": "appointment.slot"},
        "messages": {
            "start": "Booking that for you now.",
            "failed": "I can't reach the diary just now, so nothing has been booked.",
        },
    },
    {
        "toolName": "cancel_appointment",
        "displayName": "Cancel an appointment",
        "toolDescription": "Cancels an appointment of the patient that find_patient last found.",
        "parameterSchema": _parameters(
            "appointment_id", appointment_id=_text("The appointment's id, such as A-1")
        ),
        "method": "DELETE",
        "path": "/patients/{{saved.patient_id}}/appointments/{{appointment_id}}",
        "responseFields": {"cancelled_slot": "cancelled.slot"},
        "requiresConfirmation": True,
        "messages": {"failed": "I can't reach the diary just now, so the appointment stands."},
    },
]
