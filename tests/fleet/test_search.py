"""The rounds, on fleets whose faults are known."""

import itertools
import random

import pytest

from kernodeck._fleet.network.search import MAX_ROUNDS, Member, Search, Trial
from tests.fleet.simulation import large_fleet, names, searched


@pytest.mark.parametrize(("seed", "share"), [(1, 0), (2, 0.001), (3, 0.01), (4, 0.05), (5, 0.05)])
def test_it_names_exactly_the_bad_ones_of_4096(seed, share):
    nodes, bad = large_fleet(seed, share)
    search = searched(nodes, bad, seed=seed)
    now = search.standing()
    assert (now.at_fault, now.good) == (set(bad), set(nodes) - set(bad))
    assert set(search.together.nodes) == now.good
    assert search.rounds <= 4


@pytest.mark.parametrize(("count", "rounds"), [(2, 1), (4, 2), (8, 2), (512, 2), (5, 3), (511, 3)])
def test_a_sound_fleet_takes_no_more_rounds_as_it_grows(count, rounds):
    search = searched(names(count), {})
    assert (search.rounds, len(search.standing().good)) == (rounds, count)


@pytest.mark.parametrize("fault", ["slow", "unreachable"])
@pytest.mark.parametrize("count", range(3, 10))
def test_one_bad_node_is_found_wherever_it_stands(count, fault):
    nodes = names(count)
    for bad in nodes:
        now = searched(nodes, {bad: fault}).standing()
        assert (now.at_fault, now.good) == ({bad}, set(nodes) - {bad})


@pytest.mark.parametrize("links", [0, 110, 400])
def test_however_many_are_bad_no_good_node_is_blamed_and_no_broken_one_passes(links):
    chance = random.Random(0)
    for _ in range(500):
        nodes = names(chance.randint(2, 12))
        some = chance.sample(nodes, chance.randint(0, len(nodes)))
        bad = {node: chance.choice(["slow", "unreachable", "lost"]) for node in some}
        search = searched(nodes, bad, links=links)
        now = search.standing()
        assert now.at_fault <= set(bad)
        assert {bad.get(node, "slow") for node in now.good} <= {"slow"}
        assert search.rounds <= MAX_ROUNDS


@pytest.mark.parametrize(
    ("count", "bad"), [(2, ["n1"]), (3, ["n1", "n2"]), (4, ["n1", "n2", "n4"])]
)
def test_without_good_nodes_nobody_is_blamed(count, bad):
    now = searched(names(count), dict.fromkeys(bad, "unreachable")).standing()
    assert (now.at_fault, now.good) == (set(), set())


@pytest.mark.parametrize("count", [4, 8])
def test_a_slow_node_in_every_first_pair_is_found_where_the_links_rate_is_known(count):
    nodes = names(count)
    for slow in itertools.product(*zip(nodes[::2], nodes[1::2], strict=True)):
        now = searched(nodes, dict.fromkeys(slow, "slow"), links=110).standing()
        assert now.good == set(nodes) - set(slow)
        assert set() < now.at_fault <= set(slow)


@pytest.mark.parametrize("count", [4, 8, 512])
@pytest.mark.parametrize(("links", "rounds"), [(110, 2), (400, 4)])
def test_only_a_fleet_below_its_links_rate_tries_other_partners(count, links, rounds):
    search = searched(names(count), {}, links=links)
    assert (search.rounds, len(search.standing().good)) == (rounds, count)


def test_one_slow_moment_blames_nobody():
    search = Search({node: Member("gpu", node) for node in names(8)})
    while groups := search.next_round():
        is_unlucky = search.rounds == 0
        search.record([Trial(g, None, 10 if is_unlucky and "n1" in g else 100) for g in groups])
    assert len(search.standing().good) == 8


def test_speed_is_compared_within_a_kind():
    nodes = names(9)
    kinds = {node: ("new", "old")[at % 2] for at, node in enumerate(nodes)} | {"n9": "lone"}
    speeds = {"new": 400, "old": 100, "lone": 10}
    now = searched(nodes, {"n3": "slow"}, kinds=kinds, speeds=speeds).standing()
    assert (now.at_fault, len(now.good)) == ({"n3"}, 8)


def test_most_nodes_are_never_slow():
    now = searched(names(8), dict.fromkeys(names(8)[2:], "slow")).standing()
    assert (now.at_fault, len(now.good)) == (set(), 8)


def test_pods_meet_pods_of_other_machines():
    search = Search({f"p{n}": Member("gpu", f"m{n // 2}") for n in range(4)})
    assert search.next_round() == [("p0", "p2"), ("p1", "p3")]
    on_one = Search({f"p{n}": Member("gpu", "m") for n in range(2)})
    assert on_one.next_round() == [("p0", "p1")]


def test_pods_that_share_a_machines_card_are_not_slow():
    search = Search({f"p{n}": Member("gpu", f"m{max(n, 1)}") for n in range(8)})
    while groups := search.next_round():
        search.record([Trial(one, None, 50 if {"p0", "p1"} & set(one) else 100) for one in groups])
    assert (search.standing().at_fault, len(search.standing().good)) == (set(), 8)


def test_the_last_collective_is_repeated_without_a_node_that_dropped_out_of_it():
    search = Search({node: Member("gpu", node) for node in names(4)})
    search.record([Trial(pair, None, 100) for pair in search.next_round()])
    search.record([Trial(search.next_round()[0], "lost", culprits=("n2",))])
    assert search.next_round() == [("n1", "n3", "n4")]
