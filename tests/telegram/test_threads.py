from tests.support.building import chain, node


def thread(home, op, name="chat-1", input="in", **fields):
    return home.run(chain(node("memory", "thread", op=op, thread=name, **fields)), input)


def test_what_is_appended_is_read_by_later_runs_oldest_first(home):
    assert thread(home, "append", input={"n": 1}).output == {"n": 1}
    thread(home, "append", role="assistant", text="Got {{ input }}")

    said = [{"role": "user", "text": '{"n": 1}'}, {"role": "assistant", "text": "Got in"}]
    assert thread(home, "read").output == said
    assert thread(home, "read", max_messages=1).output == said[1:]


def test_clearing_a_thread_leaves_the_others(home):
    thread(home, "append", "chat-1")
    thread(home, "append", "chat-2")

    thread(home, "clear", "chat-1")

    assert thread(home, "read", "chat-1").output == []
    assert len(thread(home, "read", "chat-2").output) == 1


def test_an_agent_sees_what_a_person_added_to_its_thread(home, remote):
    answer = node("answer", "agent", agent="helper", thread="chat-{{ 1 }}", message="When?")
    thread(home, "append", text="I want a refund.")
    thread(home, "append", role="assistant", text="It is granted.")

    home.run(chain(answer, agents={"helper": {}}))

    assert [m["content"] for m in remote.turns[0]["messages"]] == [
        "I want a refund.",
        "It is granted.",
        "When?",
    ]


def test_a_run_reads_what_it_has_just_appended(home):
    nodes = [node(op, "thread", op=op, thread="chat-1") for op in ("append", "read")]

    assert home.run(chain(*nodes), "hello").output == [{"role": "user", "text": "hello"}]


def test_a_blank_name_is_refused_rather_than_shared(home):
    assert thread(home, "read", "{{ input }}", input=" ").error.code == "missing_value"
