"""Valid workflows of random shape, made from a seed."""

import random

from tests.support.building import each, node, output, transform

IDS = [
    *("output", "input", "context", "type", "config", "class", "result", "after", "items", "7up"),
    *("a-b", "a_b", "a__b", "A_b", "a", "a_item", "a_results", "-", "_", "шаг", "步骤", "é", "e"),
]
OUTCOMES = ["low", "a-b", "a_b", "result", "да", "timeout"]
INPUT = {"n": 5, "none": [], "good": [{"v": 1}, {"v": None}], "mixed": [{"v": 1}, {}, {"v": 3}]}
ABSENT = "$.run.input.absent"


def random_workflow(seed, *, early_merges=False):
    return _Grower(seed, early_merges).grow()


class _Grower:
    def __init__(self, seed, early_merges):
        self.random = random.Random(seed)
        self.early_merges = early_merges
        self.nodes = [node("start", "trigger")]
        self.edges = []
        self.upstream = {"start": []}
        self.outcomes = {"start": []}

    def grow(self):
        ids = self.random.sample(IDS, self.random.randint(5, 12))
        ends = self.random.randint(1, 3)
        for id in ids[:-ends]:
            self.add(
                id, self.random.choice([self.transform, self.condition, self.cases, self.map, self.merge])
            )
        for id in ids[-ends:]:
            self.add(id, self.output)
        return {"nodes": self.nodes, "edges": self.edges}

    def chance(self, probability):
        return self.random.random() < probability

    def add(self, id, make):
        candidates = [each["id"] for each in self.nodes if each["type"] != "output"]
        sources = self.random.choices(candidates, range(1, len(candidates) + 1), k=self.random.randint(1, 3))
        links = dict.fromkeys((source, self.edge_condition(source)) for source in sources)
        self.edges += [self.edge(source, id, condition) for source, condition in links]
        self.upstream[id] = list(dict.fromkeys(up for s in sources for up in [s, *self.upstream[s]]))
        self.outcomes[id] = []
        made = make(id)
        if self.chance(0.2):
            made["required_sources"] = [self.random.choice(self.upstream[id])]
        if self.chance(0.25):
            # Each node sets a variable of its own, which only nodes downstream read, so no two race.
            made["set"] = {f"of_{id}": "$.output"}
        self.nodes.append(made)

    def edge_condition(self, source):
        if self.outcomes[source] and self.chance(0.6):
            return self.random.choice(self.outcomes[source])
        return "error" if source != "start" and self.chance(0.1) else None

    def edge(self, source, target, condition):
        made = {"source": source, "target": target} | ({"condition": condition} if condition else {})
        if self.chance(0.25):
            mappings = [{"shared": "$.output"}, {f"from_{source}": 1}, ["$.output"], "$.output", {}]
            made["data_mapping"] = ABSENT if self.chance(0.05) else self.random.choice(mappings)
        return made

    def value(self, id):
        up = self.random.choice(self.upstream[id])
        reads = [f"$.nodes.{up}.status", f'$.nodes.{up}.output ?? "none"', f'$.vars.of_{up} ?? "unset"']
        return self.random.choice(["$.input", {"in": "$.input"}, reads, reads, 0, False, id])

    def fails(self, id):
        """Decide whether the node fails. If so, most of its edges are error edges."""
        if not self.chance(0.25):
            return False
        self.outcomes[id] = ["error"]
        return True

    def when(self):
        return f"{ABSENT if self.chance(0.05) else '$.run.input.n'} >= {self.random.randint(0, 9)}"

    def transform(self, id):
        return transform(id, ABSENT if self.fails(id) else self.value(id))

    def condition(self, id):
        self.outcomes[id] = ["true", "false"]
        return node(id, "condition", when=self.when())

    def cases(self, id):
        outcomes = self.random.sample(OUTCOMES, 2)
        self.outcomes[id] = [*outcomes, "default"]
        return node(id, "condition", cases=[{"when": self.when(), "outcome": each} for each in outcomes])

    def map(self, id):
        if self.fails(id):
            items, on_item_error = self.random.choice(["mixed", "mixed", "n"]), "fail"
        else:
            items, on_item_error = self.random.choice(
                [("none", "fail"), ("good", "fail"), ("mixed", "continue")]
            )
        nested = each(transform("item", ["$.item.v", "$.index", self.value(id)]))
        fields = {"on_item_error": on_item_error, "concurrency": self.random.choice([1, 5])}
        return node(id, "map", items=f"$.run.input.{items}", each=nested, **fields)

    def merge(self, id):
        if not self.early_merges:
            return node(id, "merge")
        count = self.random.randint(1, sum(edge["target"] == id for edge in self.edges))
        return node(id, "merge", mode="count", count=count, cancel_rest=self.chance(0.7))

    def output(self, id):
        if self.chance(0.04):
            return output(id, fail={"code": "refused", "message": "No."})
        return output(
            id, **self.random.choice([{}, {"value": self.value(id)}, {"include": self.upstream[id][:3]}])
        )
