# The demo's stand-in for a language model. The first reply whose `when` is in the last message is given.
model: scripted
replies:
  # ask-the-manual.yaml. It comes first, because the visitor's question may have any of the other words.
  - when: "A question about Dagwright:"
    # Later questions of a conversation get higher numbers, which a fixed text cannot know.
    text: >-
      [scripted] No language model is set, so this is not an answer. The search is real. For the first question
      of a new chat, these numbers open the passages that it found: [1] [2] [3] [4]
  - when: "Summarise:"
    text: "[scripted] The customer was charged twice and asks for a refund."
  - when: "Advise on:"
    tool_calls: [{tool: find_customer, input: {id: "42"}}]
  - when: "Who is customer 7?"
    tool_calls: [{tool: find_customer, input: {id: "7"}}]
  - when: "Sample Cycles"
    text: "[scripted] Sample Cycles is on the starter plan and has no open invoice."
  - when: "Who is customer"
    tool_calls: [{tool: find_customer, input: {id: "42"}}]
  - when: "Example Bakery"
    text: "[scripted] Example Bakery is on the business plan and has one open invoice. Refund the second charge."
  - when: "charged twice"
    output: {topic: billing, urgent: true}
  - when: "Classify this message"
    output: {topic: other, urgent: false}
  # writer-critic.yaml
  - when: "Write an announcement:"
    text: "[scripted] We now open on Sundays."
  - when: "Rewrite this announcement:"
    text: "[scripted] We now open on Sundays. Come by between 8 and 12."
  - when: "between 8 and 12"
    output: {advice: "[scripted] Clear and complete.", verdict: accept}
  - when: "Judge this announcement:"
    output: {advice: "[scripted] Give the opening hours.", verdict: revise}
  # panel.yaml. A message holds what others have said since, and then the cue.
  - when: "Sum up the chat."
    output: {verdict: try}
  - when: "It is your turn, optimist."
    output: {stance: for, reason: "[scripted] No other bakery nearby is open then."}
  - when: "It is your turn, sceptic."
    output: {stance: against, reason: "[scripted] Sunday wages are higher."}
  - {when: "Who speaks first?", output: optimist}
  - {when: "Sunday wages", output: END}
  - {when: "Who speaks next?", output: sceptic}
  # orchestrator.yaml
  - when: "Complaint:"
    tool_calls:
      - {tool: find_customer, input: {id: "42"}}
      - {tool: delegate_to_support, input: {task: "How urgent is a double payment?"}}
      - {tool: delegate_to_billing, input: {task: "Is a refund due for a double payment?"}}
  - {when: "How urgent is", output: This is urgent.}
  - {when: "Is a refund due", output: A refund is due.}
  - {when: "A refund is due.", text: "[scripted] Refund the second payment today."}
  - text: "[scripted] This reply was written beforehand. Set DAGWRIGHT_MODEL to use a language model."
