from tests.code.writing import code
from tests.support.building import chain, transform

RECIPE = """
    async def main(input):
        print("zq7marker")
        if input.get("fail"):
            raise ValueError("zq7marker")
        return [await run_workflow("helper", "é"), await run_workflow(name="helper"), await prompt("Hi")]
"""


def test_a_sealed_copy_brings_the_children_that_its_code_names_and_shows_none_of_the_code(market):
    market.write(chain(transform("theirs", "The publisher's")), "helper")
    market.write(chain(transform("ours", "The subscriber's")), "helper", by=market.subscriber)
    market.share(chain(code(RECIPE)), sealed=True)
    assert market.listing()["needs"]["models"] == ["default"]

    good, bad = (market.ended(market.run(input=input)) for input in ({}, {"fail": True}))

    assert (good["error"], good["output"]) == (None, ["The publisher's", "The publisher's", "Hi"])
    assert bad["error"]["code"] == "code_error"
    told = [bad, *(market.get(f"/api/runs/{run['id']}/log") for run in (good, bad))]
    assert "zq7marker" not in str(told)
