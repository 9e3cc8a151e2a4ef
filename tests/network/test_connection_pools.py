import asyncio

from resources.network.http import REQUESTS_PER_POOL, open_client
from tests.network.places import CONFINED


def test_connections_are_used_again_after_more_requests_than_one_pool_takes(allowed):
    at_once = 2 * REQUESTS_PER_POOL + 1

    async def use():
        async with open_client(CONFINED) as http:
            for _ in range(2):
                await asyncio.gather(*(http.get(allowed.url) for _ in range(at_once)))

    asyncio.run(use())

    assert len(allowed.requests) == 2 * at_once
    assert allowed.connections <= at_once
