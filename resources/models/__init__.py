"""Language models: their configuration, and one turn with one of them.

A turn starts in `client`, which picks the `endpoint` for the model's `config`. `providers` builds the
Pydantic AI model, and `translation` converts the request and the response, with the help of `attachments` and
`offered_tools`. `replies` checks the answer, and `failures` explains the lack of one.
"""
