"""Names that Dagster accepts, for workflows and nodes that may be named in any script."""

import keyword
import re
import unicodedata

# Dagster refuses these, as well as Python's keywords. A test compares them with its own list.
RESERVED = {
    *("arg_dict", "bool", "conf", "config", "context", "dict", "float", "input", "input_arg_dict"),
    *("int", "meta", "output", "output_arg_dict", "str", "type"),
}


def dagster_name(name: str) -> str:
    """Return the name as it is if Dagster allows that. The result never holds two underscores in a row."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    spelled = re.sub(r"[^\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", unaccented)
    plain = re.sub(r"[\W_]+", "_", spelled) or "_"
    return f"{plain}_" if plain in RESERVED or keyword.iskeyword(plain) else plain


class Namer:
    """Hands out names that differ from each other."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def take(self, name: str) -> str:
        wanted = chosen = dagster_name(name)
        count = 1
        while chosen in self._taken:
            count += 1
            chosen = f"{wanted.rstrip('_')}_{count}"
        self._taken.add(chosen)
        return chosen
