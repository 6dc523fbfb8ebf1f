"""The sample agent and its tools, as API request bodies."""

from oktivo.core.jsonvalue import JsonObject


def _parameters(*required: str, **properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(required)}


def _text(description: str, **more: str) -> JsonObject:
    return {"type": "string", "description": description, **more}


AGENT: JsonObject = {
    "name": "Front desk",
    "description": "Books and cancels appointments at the sample clinic.",
    "instructions": (
        "You answer the phone at Sample Clinic. Ask for the patient's full name and look them up "
        "before you book or cancel. Offer two or three times, and read the chosen one back before "
        "booking. Keep each answer to a sentence or two."
    ),
    "timeZone": "UTC",
}

TOOLS: list[JsonObject] = [
    {
        "toolName": "find_patient",
        "displayName": "Find a patient",
        "toolDescription": (
            "Finds a patient and their appointments. Use it before booking or cancelling, "
            "and again when the caller asks about someone else."
        ),
        "parameterSchema": _parameters(
            "name", name=_text("The patient's full name, such as Alex Sample")
        ),
        "method": "GET",
        "path": "/patients",
        # The model never sees the id, the date of birth or the phone number.
        "responseFields": {"name": "patient.name", "appointments": "patient.appointments"},
        "saveFields": {"patient_id": "patient.id"},
        "retryOnFailure": True,
        "messages": {"start": "Let me look that up."},
    },
    {
        "toolName": "list_slots",
        "displayName": "List free slots",
        "toolDescription": "Lists the next free appointment slots. Use it before offering a time.",
        "parameterSchema": _parameters(
            from_date=_text("The earliest day wanted; leave it out for the soonest", format="date")
        ),
        "method": "GET",
        "path": "/slots",
        "query": [{"key": "from", "value": "{{from_date}}"}],
        "responseFields": {"slots": "slots[].start", "time_zone": "timeZone"},
        "retryOnFailure": True,
        "messages": {"start": "Let me check the diary.", "delayed": "Still checking, one moment."},
    },
    {
        "toolName": "book_appointment",
        "displayName": "Book an appointment",
        "toolDescription": (
            "Books a slot for the patient that find_patient last found. "
            "Use it once the caller has agreed to the time."
        ),
        "parameterSchema": _parameters(
            "slot",
            slot=_text("A slot, exactly as list_slots gave it"),
            reason=_text("Why the patient is coming, in a few words"),
        ),
        "method": "POST",
        "path": "/appointments",
        "bodyTemplate": (
            '{"patient_id": "{{saved.patient_id}}", "slot": "{{slot}}", "reason": "{{reason}}"}'
        ),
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
