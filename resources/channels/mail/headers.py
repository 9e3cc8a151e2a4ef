"""Text from a run as a header's value. Whatever it holds, it adds no other header."""

import re
from email.headerregistry import Address
from email.utils import getaddresses

from agent_nodes.errors import StepError

ADDRESS = re.compile(r'([^\s@<>()\[\],;:"\\]+)@([\w.-]+)')


def one_line(text: str) -> str:
    # Python decodes an RFC 2047 word in a value that is set, and writes out any line break that it held.
    return " ".join("".join(c if c >= " " else " " for c in text).split()).replace("=?", "= ?")


def parse_addresses(texts: list[str]) -> list[Address]:
    addresses = []
    for text in texts:
        is_plain = len(text.splitlines()) == 1 and "=?" not in text
        for name, address in getaddresses([text]) or [("", "")]:
            if not (is_plain and address.isprintable() and (match := ADDRESS.fullmatch(address))):
                raise StepError("invalid_address", f'"{one_line(text):.200}" is not an email address.')
            addresses.append(Address(one_line(name), *match.groups()))
    return addresses
