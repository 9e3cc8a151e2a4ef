from tests.support.building import chain, node, prompt
from tests.support.waiting import until


def test_a_timeout_in_the_same_turn_does_not_send_an_interrupted_payment_again(home, remote):
    # The model's first use imports its provider, which must not count against the timeout.
    home.run(chain(prompt("warm")))
    remote.model = lambda request: [("post", {"path": "pay"}), ("get", {"path": "slow"})]
    remote.hold("pay")
    remote.hold("slow")
    work = node("work", "agent", agent="clerk", timeout_seconds=3, max_attempts=2, retry_delay_seconds=0)
    run = home.start(chain(work, agents={"clerk": {"instructions": "Pay.", "tools": ["get", "post"]}}))
    until(lambda: remote.calls("pay") and remote.calls("slow"))

    home.stop_worker()
    home.start_worker()

    error = run.finished().error
    assert len(remote.calls("pay")) == 1
    assert error.code == "interrupted"
