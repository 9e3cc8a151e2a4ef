from tests.code.writing import code
from tests.support.building import chain, node, transform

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


def test_a_sealed_copy_reads_the_subscribers_file_and_makes_one_that_only_they_can_download(market):
    read = node("read", "read_file", **{"as": "rows"})
    market.share(
        chain(read, code("async def main(input): return await write_file('a.jsonl', input)")), sealed=True
    )
    sheet = market.subscriber.post("/api/files?name=a.csv", content=b"zip\n01067").json()

    address = f"/api/files/{market.ended(market.run(input=sheet))['output']['file']}"

    assert market.get(address) == {"zip": "01067"}
    assert market.publisher.get(address).status_code == 404
