# Both tools use the main calendar of whoever signs in.
connections:
  - name: Google Calendar
    origins: [https://www.googleapis.com]
    auth:
      type: oauth2
      grant: authorization_code
      authorizeUrl: https://accounts.google.com/o/oauth2/v2/auth
      authorizeParams: {access_type: offline, prompt: consent}
      tokenUrl: https://oauth2.googleapis.com/token
      # This isn't a secret, so `oktivo apply` doesn't fill it in: write yours here.
      clientId: ${GOOGLE_CLIENT_ID}
      clientSecret: ${GOOGLE_CLIENT_SECRET}
      clientAuth: body
      scope: >-
        https://www.googleapis.com/auth/calendar.freebusy
        https://www.googleapis.com/auth/calendar.events.owned

sharedTools:
  - toolName: calendar_find_free_times
    displayName: Find free times
    toolDescription: >-
      Gives the calendar's busy periods between two times. All the rest of that span is free. Use
      it before offering a time, and look only within opening hours.
    parameterSchema:
      type: object
      properties:
        earliest: {type: string, x-type: datetime, description: The start of the span}
        latest: {type: string, x-type: datetime, x-when: future, description: The end of the span}
      required: [earliest, latest]
    baseUrl: https://www.googleapis.com
    path: /calendar/v3/freeBusy
    connectionSlot: google-calendar
    bodyTemplate: |
      {"timeMin": "{{earliest|utc}}", "timeMax": "{{latest|utc}}", "items": [{"id": "primary"}]}
    effect: read
    retryOnFailure: true
    responseFields:
      busy: "values(calendars)[0].busy[].{start: local(start), end: local(end)}"
    requiredFields: [busy]
    saveFields:
      calendar_earliest: "{{earliest}}"
      calendar_latest: "{{latest}}"
      calendar_busy: values(calendars)[0].busy
    # A calendar that Google couldn't read comes back in a 200, and would look free.
    failWhen: calendars.*.errors[]
    requires:
      - rule: "{{earliest}} < {{latest}} && {{latest}} <= {{earliest|plus:14d}}"
        otherwise: Give a latest time that is after the earliest, by 14 days at most.
    messages:
      start: Let me check the calendar.

  - toolName: calendar_add_event
    displayName: Add an event
    toolDescription: Books a time that calendar_find_free_times last showed to be free.
    parameterSchema:
      type: object
      properties:
        start: {type: string, x-type: datetime, x-when: future, description: When it starts}
        end: {type: string, x-type: datetime, description: When it ends}
        name: {type: string, minLength: 1, maxLength: 100, description: The caller's full name}
        phone: {type: string, x-type: phone, description: The caller's phone number}
        reason: {type: string, minLength: 1, maxLength: 100, description: What it is for}
      required: [start, end, name, phone, reason]
    baseUrl: https://www.googleapis.com
    path: /calendar/v3/calendars/primary/events
    connectionSlot: google-calendar
    # Google reads a description as HTML, so the caller's own words go in the title.
    bodyTemplate: |
      {
        "summary": "{{name}}: {{reason}}",
        "description": "Phone: {{phone}}",
        "start": {"dateTime": "{{start}}"},
        "end": {"dateTime": "{{end}}"}
      }
    responseFields:
      status: status
      say: spoken(start.dateTime)
    saveFields:
      # The new event is busy too, for a second booking in the same conversation.
      calendar_busy: "[{{saved.calendar_busy}}, [{start: {{start}}, end: {{end}} }]][]"
    # Google accepts events that overlap, so these rules are all that stops a double booking.
    requires:
      - rule: "{{start}} < {{end}} && {{end}} <= {{start|plus:4h}}"
        otherwise: >-
          An event must end after it starts, by 4 hours at most. Call calendar_find_free_times
          again, and choose such a time.
      - rule: >-
          {{saved.calendar_earliest}} <= {{start}} && {{end}} <= {{saved.calendar_latest}}
          && length({{saved.calendar_busy}}[?start < {{end}} && end > {{start}}]) == `0`
        otherwise: Call calendar_find_free_times again, and book only a time that is free.
    readBack: That is {{start}}, until {{end}}, for {{name}}, on {{phone}}. Shall I book it?
    maxCallsPerConversation: 4
    messages:
      start: One moment.
