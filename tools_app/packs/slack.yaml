connections:
  - name: Slack
    origins: [https://slack.com]
    auth:
      type: bearer
      token: ${SLACK_BOT_TOKEN}
      secrets:
        channel: ${SLACK_CHANNEL_ID}

sharedTools:
  - toolName: slack_post_message
    displayName: Pass a message to staff
    toolDescription: >-
      Passes the caller's message to the staff. Use it when they want a call back, or need
      something that you can't do.
    parameterSchema:
      type: object
      properties:
        name: {type: string, minLength: 1, maxLength: 100, description: The caller's name}
        phone: {type: string, x-type: phone, description: The number to call them back on}
        message: {type: string, minLength: 1, maxLength: 1000, description: A sentence or two}
      required: [name, phone, message]
    baseUrl: https://slack.com
    path: /api/chat.postMessage
    connectionSlot: slack
    headers:
      - {key: Content-Type, value: application/json; charset=utf-8}
    bodyTemplate: |
      {
        "channel": "{{secrets.channel}}",
        "text": "Message from {{name}}, {{phone}}: {{message}}",
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false
      }
    responseFields:
      posted: ok
    # Slack answers a refusal with a 200.
    failWhen: ok != `true`
    requires:
      # Slack reads <…> as a mention or a disguised link.
      - rule: "!contains({{name}}, '<') && !contains({{message}}, '<')"
        otherwise: Write the name and the message without the character <.
    readBack: 'The message is from {{name}}, on {{phone}}: "{{message}}" Shall I pass it on?'
    maxCallsPerConversation: 3
    messages:
      start: One moment.
