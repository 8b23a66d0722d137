"""What the page may ask of the decoders: what they listen for, to mute, and to switch grammar."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from lipbus.launch import running
from lipbus.models.language.grammar import Grammar

N_EXAMPLES = 12
ASK_SECONDS = 5.0


class Controls:
    """Each method raises `InputError` if a decoder refuses or does not answer."""

    def __init__(self, listing: running.Listing, folder: Path) -> None:
        self._listing, self._switching = listing, threading.Lock()
        self._kept = folder / "grammars"
        """Each decoder's grammar from before the page's trials, for as long as one lasts."""

    def describe(self) -> dict[str, Any]:
        decoders = [
            {"name": name, "source": reply.grammar, "wake": reply.wake} | _summary(reply.grammar)
            for name, reply in running.grammars(self._listing, ASK_SECONDS).items()
        ]
        return {"decoders": decoders, "isTrial": self._kept.exists()}

    def mute(self, is_muted: bool) -> None:
        running.mute(self._listing, is_muted)

    def try_grammar(self, grammar: str) -> None:
        with self._switching:
            before = {name: r.grammar for name, r in running.grammars(self._listing).items()}
            running.switch_grammar(self._listing, grammar)
            if not self._kept.exists():
                self._kept.write_bytes(msgspec.json.encode(before))

    def restore_grammars(self) -> None:
        with self._switching:
            if not self._kept.exists():
                return
            for name, grammar in msgspec.json.decode(self._kept.read_bytes()).items():
                one = [node for node in self._listing.nodes if node.name == name]
                running.switch_grammar(msgspec.structs.replace(self._listing, nodes=one), grammar)
            self._kept.unlink()


@lru_cache(4)
def _summary(source: str) -> dict[str, Any]:
    grammar = Grammar(source)
    count = grammar.n_sentences
    return {
        "examples": [" ".join(words) for words in grammar.examples(N_EXAMPLES)],
        "count": None if count is None else f"{count:,}",
        "isComplete": count is not None and count <= N_EXAMPLES,
    }
