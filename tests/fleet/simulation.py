"""A fleet in which each trial's outcome follows from its nodes' faults."""

import random

from kernodeck._fleet.network.search import Member, Search, Trial

FAULTS = ("slow", "unreachable", "large_messages_hang", "wrong_values")


def names(count):
    return [f"n{number}" for number in range(1, count + 1)]


def large_fleet(seed, share):
    chance, nodes = random.Random(seed), names(4096)
    return nodes, {n: chance.choice(FAULTS) for n in chance.sample(nodes, int(share * len(nodes)))}


def searched(nodes, bad, seed=0, kinds=None, speeds=None, links=0):
    """A slow node has half the speed, and every figure is off by up to a tenth."""
    chance, kinds, speeds = random.Random(seed), kinds or {}, speeds or {None: 100}

    def trial(group):
        if lost := tuple(node for node in group if bad.get(node) == "lost"):
            return Trial(group, "lost", culprits=lost)
        if faults := [bad[node] for node in group if bad.get(node, "slow") != "slow"]:
            return Trial(group, faults[0])
        speed = min(speeds[kinds.get(node)] / (2 if node in bad else 1) for node in group)
        return Trial(group, None, speed * chance.uniform(0.9, 1.1), possible_bytes_per_s=links)

    search = Search({node: Member(kinds.get(node), node) for node in nodes})
    while groups := search.next_round():
        taken = [node for group in groups for node in group]
        assert len(taken) == len(set(taken))
        search.record(list(map(trial, groups)))
    return search
