"""Random choices, kept as a tree with a node for each part of a query, so that a query can be made simpler.

A draw of 0 always takes the simplest choice, and a node that has run out of draws gives 0.
"""

import functools
import random
from dataclasses import dataclass, field


@dataclass
class Node:
    draws: list = field(default_factory=list)
    parts: dict = field(default_factory=dict)


class Draws:
    """Draws anew from a seed, or replays a tree."""

    def __init__(self, seed=None, tree=None):
        self.fresh = None if tree else random.Random(seed).random
        self.tree = self.node = tree or Node()
        self.used, self.calls = 0, {}

    def draw(self):
        draws = self.node.draws
        if self.fresh:
            draws.append(self.fresh())
        self.used += 1
        return draws[self.used - 1] if self.used <= len(draws) else 0

    def chance(self, share):
        return self.draw() > 1 - share

    def choice(self, items):
        return items[int(self.draw() * len(items))]

    def between(self, least, most):
        return self.choice(range(least, most + 1))


def part(method):
    """Gives each call a node of its own, so that its draws do not shift those of the rest."""

    @functools.wraps(method)
    def call(self, *arguments, **options):
        number = self.calls[method] = self.calls.get(method, 0) + 1
        parent = self.node, self.used, self.calls
        self.node, self.used, self.calls = self.node.parts.setdefault((method.__name__, number), Node()), 0, {}
        result = method(self, *arguments, **options)
        self.node, self.used, self.calls = parent
        return result

    return call


def simplify(node, still_fails):
    """Empties each part and zeroes each draw, in place, wherever the fault stays."""
    for name, child in list(node.parts.items()):
        node.parts[name] = Node()
        if not still_fails():
            node.parts[name] = child
    for place, draw in enumerate(node.draws):
        node.draws[place] = 0
        if draw and not still_fails():
            node.draws[place] = draw
    for child in list(node.parts.values()):
        if child.draws or child.parts:
            simplify(child, still_fails)
