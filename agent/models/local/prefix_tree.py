"""Which cell of the cache holds which token. Texts that begin alike share the cells of that beginning."""

from collections import OrderedDict

ROOT = -1


class PrefixTree:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        # By (the cell before, token), longest unused first. A cell is always later in this order than those that
        # follow it in a text, so the first one is an end, and can be given away.
        self._cells: OrderedDict[tuple[int, int], int] = OrderedDict()

    def find(self, tokens: list[int]) -> list[int]:
        """The cells of the longest beginning that is held."""
        path = [ROOT]
        for token in tokens:
            if (cell := self._cells.get((path[-1], token))) is None:
                break
            path.append(cell)
        self._mark_used(path, tokens)
        return path[1:]

    def add(self, tokens: list[int]) -> list[int]:
        """The cells of all the tokens. The caller must fill those that `find` did not give."""
        path = [ROOT, *self.find(tokens)]
        for token in tokens[len(path) - 1 :]:
            cell = len(self._cells) if len(self._cells) < self._capacity else self._cells.popitem(last=False)[1]
            self._cells[path[-1], token] = cell
            path.append(cell)
        self._mark_used(path, tokens)
        return path[1:]

    def clear(self) -> None:
        self._cells.clear()

    def _mark_used(self, path: list[int], tokens: list[int]) -> None:
        for index in reversed(range(len(path) - 1)):
            self._cells.move_to_end((path[index], tokens[index]))
