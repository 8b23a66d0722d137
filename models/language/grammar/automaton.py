"""Rules as a finite automaton with empty moves, which keeps the tags and so can fill slots."""

from collections.abc import Sequence
from typing import NamedTuple

from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.meaning import OPEN, Mark, Meaning, check_tag, meaning_of

MAX_MOVES = 1_000_000
MAX_DEPTH = 400
START, END = 0, 1


class Move(NamedTuple):
    target: int
    word: str = ""
    weight: float = 0.0
    mark: Mark | None = None


class Automaton:
    def __init__(self, grammar: rules.Rules) -> None:
        self.moves: list[list[Move]] = [[], []]
        self._named = grammar.named
        self._size = 0
        self._open_rules: dict[tuple[str, str], tuple[int, int]] = {}
        self._add(grammar.start, START, END, 0)

    def _node(self) -> int:
        self.moves.append([])
        return len(self.moves) - 1

    def _add(self, part: rules.Expansion, source: int, target: int, depth: int) -> None:
        """Join `source` to `target` by every way of saying `part`."""
        self._size += 1
        if self._size > MAX_MOVES:
            raise InputError(f"the grammar expands to over the limit of {MAX_MOVES:,} parts")
        if depth > MAX_DEPTH:
            raise InputError(f"rules are nested over the limit of {MAX_DEPTH // 4} deep")
        match part:
            case rules.Word(text):
                self.moves[source].append(Move(target, text))
            case rules.Sequence(()):
                self.moves[source].append(Move(target))
            case rules.Sequence(parts):
                stops = [source, *(self._node() for _ in parts[1:]), target]
                for inner, start, end in zip(parts, stops, stops[1:], strict=False):
                    self._add(inner, start, end, depth + 1)
            case rules.Choice(options):
                for inner, weight in options:
                    start = self._after(source, weight=weight) if weight else source
                    self._add(inner, start, target, depth + 1)
            case rules.OneOrMore(inner):
                start, end = self._after(source), self._node()
                self._add(inner, start, end, depth + 1)
                self.moves[end] += [Move(start), Move(target)]
            case rules.Tagged(inner, tag):
                check_tag(part, self._named)
                start, end = self._after(source, mark=OPEN), self._node()
                self._add(inner, start, end, depth + 1)
                self.moves[end].append(Move(target, mark=tag))
            case rules.Reference(_, name, place) if part.key in self._open_rules:
                start, end = self._open_rules[part.key]
                if end != target:
                    raise InputError(
                        f"{place}: <{name}> may refer to itself only as its last, untagged item"
                    )
                self.moves[source].append(Move(start))
            case rules.Reference():
                start = self._after(source)
                self._open_rules[part.key] = start, target
                self._add(self._named[part.key], start, target, depth + 1)
                del self._open_rules[part.key]

    def _after(self, source: int, weight: float = 0.0, mark: Mark | None = None) -> int:
        node = self._node()
        self.moves[source].append(Move(node, weight=weight, mark=mark))
        return node

    def parse(self, words: Sequence[str]) -> Meaning | None:
        """By the first way, in the grammar's order, to say the words; None if there is none."""
        seen = set()
        pending: list[tuple[int, int, tuple[tuple[Mark, int], ...]]] = [(START, 0, ())]
        while pending:
            node, position, marks = pending.pop()
            if (node, position) in seen:
                continue
            seen.add((node, position))
            if node == END and position == len(words):
                return meaning_of(marks, words)
            for move in reversed(self.moves[node]):
                if not move.word:
                    mark = ((move.mark, position),) if move.mark else ()
                    pending.append((move.target, position, marks + mark))
                elif position < len(words) and move.word == words[position]:
                    pending.append((move.target, position + 1, marks))
        return None
