from tests.support.building import chain, decision, node, output, prompt

BODY = chain(prompt("rate"), decision("review"), output(value="$.nodes.rate.output"))
FLOW = chain(
    node("all", "map", items=[1, 2], each={"type": "workflow", "workflow": "body"}), workflows={"body": BODY}
)


def test_stand_ins_and_answers_reach_a_private_child_and_a_file_of_its_name_is_ignored(folder):
    folder.write("body.yaml", "not a workflow")
    stand_ins = {"all[*]/rate": {"output": "cold"}, "all[1]/rate": {"output": "hot"}}

    run = folder.passes(FLOW, stand_ins=stand_ins, answers={"all[*]/review": "approve"})

    assert run.output == ["cold", "hot"]
