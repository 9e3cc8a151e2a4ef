import pytest

from tests.agents.cast import Held, agents, heard, journaled, last_message, play, turns_taken
from tests.definitions.drafts import only_problem
from tests.support.building import chain, node


def chat(cast=None, **fields):
    fields = {"participants": ["ann", "bob"], "message": "About {{ input.topic | default: 'tea' }}", **fields}
    return chain(
        node("chat", "group_chat", **fields), agents=agents("ann", "bob", "chair", "clerk", **cast or {})
    )


def speakers(run):
    return [said["agent"] for said in run.output["transcript"]]


def test_participants_take_turns_and_the_last_message_is_the_summary(home, remote):
    play(remote, ann=["one", "three"], bob=["two"])

    run = home.run(chat(max_rounds=3))

    assert run.output == {
        "summary": "three",
        "transcript": [
            {"round": 1, "agent": "ann", "text": "one"},
            {"round": 2, "agent": "bob", "text": "two"},
            {"round": 3, "agent": "ann", "text": "three"},
        ],
    }


def test_a_speaker_has_the_topic_its_own_words_and_what_others_said(home, remote):
    play(remote, ann=["one"], bob=["two"])

    home.run(chat({"bob": {"description": "Doubts."}}, max_rounds=3), {"topic": "rye"})

    _, first, own, news = heard(remote, "ann")[-1]["messages"]
    assert "- bob: Doubts.\n\nAbout rye" in first["content"]
    assert (own["role"], own["content"]) == ("assistant", "one")
    assert news["content"] == "bob: two\n\nIt is your turn, ann."


def test_the_keyword_of_a_participant_ends_a_chat_without_a_moderator(home, remote):
    play(remote, ann=["hello"], bob=["hm", "I agree. DONE"])

    assert speakers(home.run(chat(termination_keyword="DONE"))) == ["ann", "bob", "ann", "bob"]


def test_the_keyword_in_the_topic_ends_nothing(home, remote):
    play(remote, ann=["hello"], bob=["hm"])

    assert len(speakers(home.run(chat(termination_keyword="DONE", message="Say DONE", max_rounds=3)))) == 3


def test_the_moderator_chooses_the_speakers_and_only_it_ends_the_chat(home, remote):
    play(remote, chair=["bob", "bob", "ann", "DONE"], ann=["DONE"], bob=["DONE"])

    run = home.run(chat(speaker_selection="moderator", moderator="chair", termination_keyword="DONE"))

    assert speakers(run) == ["bob", "bob", "ann"]


def test_a_moderator_that_does_not_choose_speakers_still_ends_the_chat(home, remote):
    play(remote, chair=["CONTINUE", "CONTINUE", "END"], ann=["END"], bob=["END"])

    assert speakers(home.run(chat(moderator="chair"))) == ["ann", "bob", "ann"]


def test_a_moderator_that_names_nobody_or_ends_an_empty_chat_is_asked_again(home, remote):
    play(remote, chair=["zed", "END", "bob"], bob=["hi"])

    assert speakers(home.run(chat(speaker_selection="moderator", moderator="chair", max_rounds=1))) == ["bob"]


def test_the_summary_agent_reads_the_whole_chat(home, remote):
    play(remote, ann=["one"], bob=["two"], clerk=["in short"])

    run = home.run(chat(max_rounds=2, summary_agent="clerk"))

    assert run.output["summary"] == "in short"
    assert "About tea\n\nann: one\n\nbob: two" in last_message(heard(remote, "clerk")[0])


def test_a_participant_uses_its_tools_and_others_hear_only_its_answer(home, remote):
    play(remote, ann=[[("get", {"path": "prices"})], "it is cheap"], bob=["good"])

    run = home.run(chat({"ann": {"tools": ["get"]}}, max_rounds=2))

    assert [said["text"] for said in run.output["transcript"]] == ["it is cheap", "good"]
    assert len(remote.calls("prices")) == 1
    assert "prices" not in str(heard(remote, "bob"))


def test_a_stop_of_the_worker_changes_no_random_choice_and_repeats_no_turn(home, remote):
    held = Held("in short")
    play(remote, ann=["a"], bob=["b"], clerk=[held])
    run = home.start(chat(speaker_selection="random", max_rounds=30, summary_agent="clerk"))

    held.restart_worker(home)

    spoke = speakers(run.finished())
    assert set(spoke) == {"ann", "bob"}
    assert spoke != ["ann", "bob"] * 15
    assert turns_taken(remote)["ann"] + turns_taken(remote)["bob"] == 30
    assert journaled(run) == [*spoke, "clerk"]


def test_every_turn_of_a_moderated_chat_is_read_back_after_a_stop_in_the_middle(home, remote):
    held = Held("two")
    play(remote, chair=["ann", "bob", "END"], ann=["one"], bob=[held])
    run = home.start(chat(speaker_selection="moderator", moderator="chair"))

    held.restart_worker(home)

    assert speakers(run.finished()) == ["ann", "bob"]
    assert (turns_taken(remote)["chair"], turns_taken(remote)["ann"]) == (3, 1)
    turns = [(call.request["agent"], call.result["output"]) for call in run.calls() if call.kind == "model"]
    assert turns == [("chair", "ann"), ("ann", "one"), ("chair", "bob"), ("bob", "two"), ("chair", "END")]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"speaker_selection": "moderator"}, 'needs a "moderator"'),
        ({"participants": ["ann", "ann"]}, "listed twice"),
        ({"participants": ["ann", "bobb"]}, 'Did you mean "bob"?'),
        ({"moderator": "chair", "termination_keyword": "ann"}, 'another "termination_keyword"'),
    ],
)
def test_a_chat_that_could_not_work_is_refused(fields, said):
    assert said in only_problem(chat(**fields) | {"tools": {}}, name="test").message
