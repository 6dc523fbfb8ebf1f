connections:
  - name: Twilio
    origins: [https://api.twilio.com]
    auth:
      type: basic
      username: ${TWILIO_ACCOUNT_SID}
      password: ${TWILIO_AUTH_TOKEN}
      secrets:
        account_sid: ${TWILIO_ACCOUNT_SID}
        from_number: ${TWILIO_FROM_NUMBER}

sharedTools:
  - toolName: twilio_send_text
    displayName: Send a text
    toolDescription: >-
      Texts the caller something that they asked for, such as directions or a booking's details.
      Never send words that the caller dictates. Afterwards say that the text is on its way, not
      that it has arrived.
    parameterSchema:
      type: object
      properties:
        to: {type: string, x-type: phone, description: The caller's mobile number}
        message:
          type: string
          minLength: 1
          maxLength: 480
          description: The text. Begin it with the name of the business
      required: [to, message]
    baseUrl: https://api.twilio.com
    path: /2010-04-01/Accounts/{{secrets.account_sid}}/Messages.json
    connectionSlot: twilio
    bodyType: form
    bodyTemplate: To={{to}}&From={{secrets.from_number}}&Body={{message}}
    responseFields:
      status: status
    failWhen: error_code
    readBack: I'll text that to {{to}}. Is that the right number?
    # Each text costs money, and the caller chooses where it goes.
    maxCallsPerConversation: 3
    maxCallsPerCaller: {calls: 5, hours: 24}
    messages:
      start: One moment.
