# The event type and the zone are kept with the key, so that the same tools serve every customer
# and a copied agent never books into another customer's diary.
connections:
  - name: Cal.com
    origins: [https://api.cal.com]
    auth:
      type: bearer
      token: ${CAL_API_KEY}
      secrets:
        event_type_id: ${CAL_EVENT_TYPE_ID}
        time_zone: ${CAL_TIME_ZONE}

sharedTools:
  - toolName: cal_list_slots
    displayName: List free slots
    toolDescription: >-
      Lists one day's free appointment slots. Use it before offering a time, and offer two or
      three. If there are none, try the next day.
    parameterSchema:
      type: object
      properties:
        day: {type: string, x-type: date, x-when: future, description: The day to look at}
      required: [day]
    method: GET
    baseUrl: https://api.cal.com
    path: /v2/slots
    connectionSlot: cal
    query:
      - {key: eventTypeId, value: "{{secrets.event_type_id}}"}
      - {key: start, value: "{{day|utc}}"}
      - {key: end, value: "{{day|plus:1d|utc}}"}
      - {key: format, value: range}
    headers:
      - {key: cal-api-version, value: "2024-09-04"}
    retryOnFailure: true
    responseFields:
      slots: "data.*[].{start: local(start), say: spoken(start)}"
    requiredFields: [slots]
    saveFields:
      cal_offered: data.*[].start
    messages:
      start: Let me check the diary.

  - toolName: cal_book
    displayName: Book an appointment
    toolDescription: >-
      Books a slot that cal_list_slots last gave. If the status is pending, tell the caller that
      staff still have to confirm it.
    parameterSchema:
      type: object
      properties:
        start: {type: string, x-type: datetime, x-when: future, description: The chosen slot}
        name: {type: string, minLength: 1, maxLength: 100, description: The caller's full name}
        email: {type: string, x-type: email, description: Where the confirmation goes}
        phone: {type: string, x-type: phone, description: The caller's phone number}
      required: [start, name, email, phone]
    baseUrl: https://api.cal.com
    path: /v2/bookings
    connectionSlot: cal
    headers:
      - {key: cal-api-version, value: "2024-08-13"}
      - {key: Content-Type, value: application/json}
    # Raw, since the event type's ID is kept as text and must be sent as a number.
    bodyType: raw
    bodyTemplate: |
      {
        "eventTypeId": {{secrets.event_type_id}},
        "start": "{{start|utc}}",
        "attendee": {
          "name": "{{name}}",
          "email": "{{email}}",
          "phoneNumber": "{{phone}}",
          "timeZone": "{{secrets.time_zone}}"
        }
      }
    timeoutMs: 20000
    responseFields:
      status: data.status
      say: spoken(data.start)
    failWhen: status == 'error'
    requires:
      - rule: contains({{saved.cal_offered}}, {{start}})
        otherwise: Call cal_list_slots for that day, and book only a slot that it gives.
    readBack: That is {{start}} for {{name}}, at {{email}}, on {{phone}}. Shall I book it?
    maxCallsPerConversation: 4
    messages:
      start: One moment.

  - toolName: cal_find_bookings
    displayName: Find a caller's bookings
    toolDescription: >-
      Finds the caller's bookings on one day. Use it before moving or cancelling one. The caller
      must give both the email address and the day: never try other days for them.
    parameterSchema:
      type: object
      properties:
        email: {type: string, x-type: email, description: The address that they booked with}
        day: {type: string, x-type: date, x-when: future, description: The day of the booking}
      required: [email, day]
    method: GET
    baseUrl: https://api.cal.com
    path: /v2/bookings
    connectionSlot: cal
    query:
      - {key: eventTypeId, value: "{{secrets.event_type_id}}"}
      - {key: attendeeEmail, value: "{{email}}"}
      - {key: status, value: "upcoming,unconfirmed"}
      - {key: afterStart, value: "{{day|utc}}"}
      - {key: beforeEnd, value: "{{day|plus:1d|utc}}"}
    headers:
      - {key: cal-api-version, value: "2024-08-13"}
    retryOnFailure: true
    responseFields:
      bookings: >-
        data[?contains(attendees[].email, {{email}})].{booking_id: uid, start: local(start),
        say: spoken(start)}
    saveFields:
      cal_bookings: "data[?contains(attendees[].email, {{email}})].{uid: uid, start: start}"
    replyRequires:
      - rule: data[?contains(attendees[].email, {{email}})]
        otherwise: That address has no booking on that day. Ask for both again.
      # With the host's key, cancelling a booking with seats would cancel everyone's seat.
      - rule: length(data[].attendees[].seatUid) == `0`
        otherwise: That is a group booking, which only staff can move or cancel.
    maxCallsPerConversation: 5
    messages:
      start: Let me look that up.

  - toolName: cal_move
    displayName: Move an appointment
    toolDescription: Moves a booking that cal_find_bookings gave to a slot that cal_list_slots gave.
    parameterSchema:
      type: object
      properties:
        booking_id: {type: string, description: As cal_find_bookings gave it}
        start: {type: string, x-type: datetime, description: The booking's present start}
        new_start: {type: string, x-type: datetime, x-when: future, description: The chosen slot}
      required: [booking_id, start, new_start]
    baseUrl: https://api.cal.com
    path: /v2/bookings/{{booking_id}}/reschedule
    connectionSlot: cal
    headers:
      - {key: cal-api-version, value: "2024-08-13"}
    bodyTemplate: |
      {
        "start": "{{new_start|utc}}",
        "reschedulingReason": "The attendee asked to move it from {{start|spoken}}"
      }
    timeoutMs: 20000
    responseFields:
      status: data.status
      say: spoken(data.start)
    failWhen: status == 'error'
    requires:
      # The start is checked too, so that the time which is read back is this booking's.
      - rule: "{{saved.cal_bookings}}[?uid == {{booking_id}} && start == {{start}}]"
        otherwise: Call cal_find_bookings, and use the booking_id and start that it gives.
      - rule: contains({{saved.cal_offered}}, {{new_start}})
        otherwise: Call cal_list_slots for the new day, and use only a slot that it gives.
    readBack: That moves your appointment from {{start}} to {{new_start}}. Shall I go ahead?
    messages:
      start: One moment.

  - toolName: cal_cancel
    displayName: Cancel an appointment
    toolDescription: Cancels a booking that cal_find_bookings gave.
    parameterSchema:
      type: object
      properties:
        booking_id: {type: string, description: As cal_find_bookings gave it}
        start: {type: string, x-type: datetime, description: The booking's start}
      required: [booking_id, start]
    baseUrl: https://api.cal.com
    path: /v2/bookings/{{booking_id}}/cancel
    connectionSlot: cal
    headers:
      - {key: cal-api-version, value: "2024-08-13"}
    bodyTemplate: '{"cancellationReason": "The attendee asked to cancel {{start|spoken}}"}'
    timeoutMs: 20000
    responseFields:
      status: data.status
    failWhen: status == 'error'
    requires:
      - rule: "{{saved.cal_bookings}}[?uid == {{booking_id}} && start == {{start}}]"
        otherwise: Call cal_find_bookings, and use the booking_id and start that it gives.
    readBack: That cancels your appointment on {{start}}. Shall I go ahead?
    messages:
      start: One moment.
