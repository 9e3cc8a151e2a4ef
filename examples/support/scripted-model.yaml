# The demo's stand-in for a language model. The first reply whose `when` is in the last message is given.
model: scripted
replies:
  - when: "Summarise:"
    text: "[scripted] The customer was charged twice and asks for a refund."
  - when: "Advise on:"
    tool_calls: [{tool: find_customer, input: {id: "42"}}]
  - when: "Who is customer"
    tool_calls: [{tool: find_customer, input: {id: "42"}}]
  - when: "Example Bakery"
    text: "[scripted] Example Bakery is on the business plan and has one open invoice. Refund the second charge."
  - when: "charged twice"
    output: {topic: billing, urgent: true}
  - when: "Classify this message"
    output: {topic: other, urgent: false}
  - text: "[scripted] This reply was written beforehand. Set DAGWRIGHT_MODEL to use a language model."
