"""The modules that we supply give what Python's own give. Each test runs the same code in both."""

import json

import pytest

from tests.code.writing import code, source
from tests.support.building import chain

HMAC_AND_UUID = """
    import hashlib, hmac, uuid

    def main(input):
        found = [
            hmac.new(key, b"message", algorithm).hexdigest()
            for key in (b"", b"key", b"k" * 200)
            for algorithm in ("sha1", hashlib.sha256, "sha512", hashlib.md5)
        ]
        mac = hmac.new(b"key", digestmod="sha256")
        mac.update(b"one")
        other = mac.copy()
        other.update(b"two")
        found += [mac.hexdigest(), other.digest().hex(), hmac.digest(b"a", b"b", "sha1").hex()]
        found += [hmac.compare_digest("a", "a"), hmac.compare_digest(b"a", b"b")]
        named = uuid.uuid5(uuid.NAMESPACE_URL, "https://example.com/é")
        found += [str(named), named.hex, str(named.int), named.bytes.hex(), named.version, named.urn]
        found += [str(uuid.uuid3(uuid.NAMESPACE_DNS, "a")), uuid.UUID(str(named).upper()) == named]
        found += [str(uuid.UUID(int=5)), uuid.UUID(bytes=named.bytes) in {named}, uuid.uuid4().version]
        return [*found, len(set(map(lambda _: str(uuid.uuid4()), range(50))))]
"""

HTML = """
    import html

    def main(input):
        texts = ["<a href='x'>\\"&\\"</a>"]
        texts += ["&eacute;&amp &ampx &notit; &nope; &", "&#233;&#xE9;&#150;&#0;&#x110000;&#1;"]
        return [list(map(html.unescape, texts)), html.escape(texts[0]), html.escape(texts[0], quote=False)]
"""

URLS = """
    from urllib.parse import *

    def main(input):
        urls = ["HTTPS://ada:pw@Example.com:8443/a/b;v=1?x=1&y=%C3%A9+z&x=2&e=#top",
                " http://[::1]:80", "//host",
                "mailto:ada@example.com", "example.com/a?b", "", "file:///a/b", "http://a/\\n#b?c", "a/b:c"]
        found = []
        for url in urls:
            parts, split = urlparse(url), urlsplit(url)
            scheme, netloc, path, query, fragment = split
            found += [list(parts), parts.hostname, parts.port, parts.username, parts.password]
            found += [parts.geturl(), path, parse_qsl(query, keep_blank_values=True)]
            found += [split._replace(query="").geturl(), parse_qs(query)]
            found += [quote(url), quote(url, safe=":"), quote_plus(url), unquote(url), urljoin(urls[0], url)]
        found += [urlencode({"a b": "é/&", "n": 1}), urlencode([("a", [1, 2])], doseq=True)]
        return [*found, unquote("%zz%E9%")]
"""

ZONES = """
    import datetime as dates
    from datetime import datetime, timedelta, timezone
    from zoneinfo import ZoneInfo

    def main(input):
        found = []
        for key in ("Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Africa/Casablanca", "UTC"):
            zone = ZoneInfo(key)
            for month, day in ((3, 9), (3, 30), (4, 6), (10, 5), (10, 26), (11, 2)):
                start = datetime(2024, month, day, 2, 15, tzinfo=zone)
                later = start
                later += timedelta(days=1)
                utc = datetime(2024, month, day, 23, tzinfo=timezone.utc)
                hours = [(utc + timedelta(hours=n)).astimezone(zone) for n in range(0, 18, 2)]
                hours += [each.replace(second=5) for each in hours]
                moved = [later, later - timedelta(days=7), later.replace(hour=9), later.replace(fold=1)]
                found += [[each.strftime("%Y-%m-%d %H:%M %z %Z") for each in [start, *moved, *hours]]]
                found += [str(later - start), later.timestamp(), later > utc]
            others = [
                dates.datetime(1950, 7, 1, 12, 0, 0, 0, zone),
                datetime(2100, 7, 1).replace(tzinfo=zone),
                datetime.fromtimestamp(1_720_000_000, tz=zone),
                datetime.combine(dates.date(2024, 7, 1), dates.time(9), tzinfo=zone),
                datetime(2024, 7, 1, tzinfo=datetime(2024, 1, 1, tzinfo=zone).tzinfo),
            ]
            found += [each.isoformat() for each in others]
            found += [max(others[2:], key=lambda each: each.astimezone(zone)).isoformat()]
            found += [str(zone), datetime.now(zone).tzinfo is not None]
        shared = alias = [1]
        shared += found[:1]
        return [found, alias, "a-b".replace("-", "+")]
"""

DATES = """
    from datetime import datetime, timedelta

    def main(input):
        spans = [timedelta(hours=1.5), timedelta(1, -90_061.25), timedelta(weeks=0.1), timedelta(days=40_000)]
        days = sorted([2, 1], key=lambda n: datetime.utcnow() + timedelta(days=n))
        return [list(map(str, spans)), days, datetime.utcfromtimestamp(1.5).isoformat()]
"""

PATTERNS = r"""
    import re

    def main(input):
        patterns = [r"(\d+)$", r"(?m)\d$", r"\$\d", r"[$]\d$", r"[^]$]$", r"^$", r"\\$", r"(\w+)(?:,|$)"]
        texts = ["Total: $12\n", "1\n2\n\n", "$1", "a\\\n", "\n"]
        found = [re.findall(pattern, text) for pattern in patterns for text in texts]
        found += [re.compile(r"```$").sub("", "{}```\n"), re.search(r"(\d+)$", "a " * 1_000_000 + "7")[1]]
        return [*found, re.search(re.compile("a$"), "a\n").span(), re.sub(r"\s+$", "", "a \n")]
"""

IMPORTED_PATTERNS = r"""
    import json, re as regex
    from re import I, findall as find_all, finditer, match, search, split, sub

    def main(input):
        end = chr(36)  # As in a pattern that comes from the input.
        found = [bool(search("A" + end, "a\n", I)), bool(match("a" + end, "a\n")), split("b" + end, "ab\n")]
        found += [list(map(find_all, [r"\d" + end], ["1\n"])), [m[0] for m in finditer("a" + end, "a\n")]]
        found += [sub("a" + end, "b", string="a\n"), regex.findall(pattern="a" + end, string="a\n")]
        return [*found, regex.findall("a" + end, "a\na\n", flags=regex.M), sub("a", "b", "aa", count=1)]
"""

SUMS = """
    from datetime import datetime, timedelta
    from itertools import accumulate
    from zoneinfo import ZoneInfo

    def main(input):
        start, days = datetime(2024, 3, 30, 9, tzinfo=ZoneInfo("Europe/Berlin")), [timedelta(days=1)] * 2
        ends = [sum(days, start), sum(days, start=start), sum([start, *days], timedelta())]
        ends += accumulate(days, initial=start)
        due, keys = {"a": start, "b": start}, ["a", "b"]
        due[keys.pop()] += days[0]
        ends += due.values()
        return [[each.isoformat() for each in ends], sum(n for n in (1, 2.5)), sum([[1]], [])]
"""

PROGRAMS = {
    "hmac": HMAC_AND_UUID,
    "html": HTML,
    "urls": URLS,
    "zones": ZONES,
    "sums": SUMS,
    "dates": DATES,
    "re": PATTERNS,
    "from re": IMPORTED_PATTERNS,
}


@pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)
def test_the_sandbox_gives_what_python_gives(home, text):
    names = {}
    exec(source(text), names)

    run = home.run(chain(code(text)))

    assert (run.error, run.output) == (None, json.loads(json.dumps(names["main"]({}))))


def test_a_bad_pattern_fails_with_the_line_that_used_it(home):
    text = r"""
        from re import *

        def main(input):
            assert search("a$", "a\n") and fullmatch("a", "A", I) and not fullmatch("a$", "a\n")
            return search("(", "a")
    """

    assert home.run(chain(code(text))).error.line == 5
