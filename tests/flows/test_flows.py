"""Flows as users describe them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxran
from jaxran import Flow, InputError, Scenario, Slice, SliceConfig, network, radio, schedulers
from jaxran.schedulers import catalog
from tests.flows.helpers import KEY, many, nr, steady, with_room

HALL = network.FactorySH(length_m=150, width_m=50, columns=3, rows=1)
PAIR = {
    "embb": Flow(users=3, min_rate_mbps=4),
    "urllc": Flow(users=2, packets_per_ms=5, mini_slots=True, deadline_ms=0.3),
}


def test_the_papers_cell_is_two_flows():
    old = Scenario(embb_users=3, urllc_users=2, urllc_packets_per_ms=5, deadline_ms=0.3, blocks=4)
    rules = {"embb": schedulers.round_robin, "urllc": schedulers.earliest_deadline}
    given, described = (
        jaxran.simulate(KEY, each, SliceConfig(), 50, **rules).scalars()
        for each in (old, Scenario(flows=PAIR, blocks=4))
    )
    assert given["urllc_lost"] > 0
    for name, value in given.items():
        np.testing.assert_allclose(described[name], value, rtol=1e-6, err_msg=name)


def test_the_embb_and_urllc_fields_set_and_show_the_flows_of_those_names():
    scenario = Scenario(flows=PAIR | {"status": Flow(devices="urllc", rate_mbps=1)}, urllc_users=4)
    assert scenario.rows() == {"embb": 3, "urllc": 4, "status": 4}
    changed = scenario.replace(
        packet_bytes=50, **{"flows.embb.users": 5, "traffic.on_share": 0.5}, traffic=radio.Bursts()
    )
    assert (changed.embb_users, changed.urllc_users, changed.flows["urllc"].packet_bytes) == (
        5,
        4,
        50,
    )
    assert changed.flows["urllc"].traffic == radio.Bursts(on_share=0.5)
    assert Scenario(flows={"data": Flow(users=1)}).urllc_users == 0


@pytest.mark.parametrize(
    ("flows", "fields", "said"),
    [
        ({"a": {}}, {}, "one of users"),
        ({"a": {"users": 1, "traffic": "xr"}}, {}, "rate_mbps"),
        ({"a": {"users": 1, "traffic": "posson", "rate_mbps": 1}}, {}, "poisson"),
        ({"a": {"users": 1, "deadline_ms": 5}}, {}, "deadline_ms needs packets"),
        ({"a": {"users": 1, "rate_mbps": 100, "packet_bytes": 20}}, {}, "raise packet_bytes"),
        ({"a": {"users": 1, "rate_mbps": 1, "buffer_bytes": 100}}, {}, "buffer_bytes"),
        ({"a": {"users": 1, "rate_mbps": 1, "deadline_ms": 0.5}}, {}, "a: deadline_ms = 0.5"),
        ({"a": {"users": 1, "fiveqi": 4}}, {}, "fiveqi"),
        ({"a": {"devices": "b"}, "b": {"devices": "a"}}, {}, "circle"),
        ({"a": {"devices": "c"}}, {}, "devices of a"),
        ({"a": {"users": 1, "slice": "video"}}, {}, "video"),
        ({"a": {"network_users": 9}}, {}, "needs a layout"),
        ({"a": {"users": 200}, "b": {"users": 200}}, {}, "256"),
        ({"a.b": {"users": 1}}, {}, "no dot"),
        ({"a": {"users": 1}}, {"embb_users": 6}, "flow named embb"),
        ({"a": {"users": 1}}, {"slices": dict.fromkeys("xy", Slice(min_share=0.6))}, "more than 1"),
    ],
)
def test_bad_flows_are_refused_by_field_and_cause(flows, fields, said):
    with pytest.raises(InputError, match=said):
        Scenario(flows={name: Flow(**each) for name, each in flows.items()}, **fields)


def test_a_5qi_gives_what_the_flow_leaves_unset():
    flow = Flow(users=1, rate_mbps=1, fiveqi=84, loss_target=1e-3)
    assert (flow.longest_ms, flow.rank(), flow.target()) == (25, 24, 1e-3)
    assert catalog.defaults(Scenario(flows={"a": flow}))["embb"] == "mlwdf"


@pytest.mark.parametrize(
    "name", [n for n in catalog.NAMES["embb"] if n not in ("attention", "drra")]
)
def test_a_scheduler_gives_no_prb_to_an_empty_queue_and_passes_on_what_is_not_needed(name):
    gain = np.array([[1e4], [3e3], [1e3]]) * np.linspace(1, 1.1, 12) * [[0], [1], [1]]
    problem = schedulers.EmbbProblem(gain, 0.72, 1.0, 0.0, backlog_bits=[0, 9000, np.inf])
    held = np.bincount(catalog.find("embb", name)(KEY, problem).owner, minlength=3)
    assert held.tolist() == [0, 2, 10]  # a PRB carries 5,700 bits for the second user


@pytest.mark.slow
def test_mlwdf_meets_deadlines_that_proportional_fairness_misses():
    video = Flow(users=2, traffic="xr", rate_mbps=7, deadline_ms=12)
    scenario = steady({"video": video, "data": Flow(users=8)}, phy=nr())
    fair, weighted = (
        many(scenario, 8, 1000, warm=200, embb=rule).flows
        for rule in (schedulers.nr_fair, schedulers.mlwdf)
    )
    assert weighted["video"].loss.mean() < 0.5 * fair["video"].loss.mean()
    assert weighted["data"].throughput_mbps.min() > 0


def test_xr_frames_have_3gpps_sizes_and_jitter():
    link = radio.Link(Scenario(), "embb", 200, load_per_ms=0.06, ticks=4)
    model, keys = radio.Xr(), jax.random.split(KEY, 500)
    _, packets = jax.lax.scan(lambda at, key: model(key, at, link), model.init(KEY, link), keys)
    times_ms = [np.flatnonzero(user) / 4 for user in np.reshape(packets, (-1, 200)).T]
    offsets_ms = np.concatenate([(d := t - np.arange(len(t)) / 0.06) - d.mean() for t in times_ms])
    assert np.mean([len(t) for t in times_ms]) == pytest.approx(30, abs=0.1)
    assert offsets_ms.std() == pytest.approx(2 * 0.8796, rel=0.04)  # a normal, cut at 2 deviations
    sizes = np.asarray(model.sizes(KEY, link._replace(users=5000)))
    assert (sizes.mean(), sizes.std()) == pytest.approx((1, 0.105), rel=0.02)


def test_a_periodic_flow_keeps_its_offset_against_the_frame():
    def latency_ms(offset_ms):
        traffic = radio.Periodic(offset_ms=offset_ms, jitter_ms=0)
        flow = Flow(users=1, traffic=traffic, packets_per_ms=0.4, packet_bytes=50)
        scenario = steady({"a": flow}, 40.0, phy=nr(tdd_pattern="DDDSU"))
        return jaxran.simulate(KEY, scenario, SliceConfig(), 50).flows["a"].max_latency_ms[0]

    # A packet at 1.5 ms just misses the S slot, and waits for the uplink's to pass.
    np.testing.assert_allclose(jax.vmap(latency_ms)(jnp.array([0.2, 1.5])), [1.179, 1.679], 1e-3)


def test_a_device_has_one_channel_whatever_its_flows():
    flows = {
        "data": Flow(users=2),
        "control": Flow(devices="data", packets_per_ms=1, mini_slots=True),
    }
    scenario = Scenario(flows=flows, fading=radio.Tdl())
    config = SliceConfig(embb_numerology=2, urllc_numerology=2)
    slot = jaxran.next_slot(jaxran.init(KEY, scenario), scenario, config, embb=schedulers.nr_fair)
    np.testing.assert_allclose(
        slot.embb_problem.gain * slot.urllc_problem.power_w[0], 10**0.5, 1e-4
    )


def test_coupled_cells_may_differ_in_their_users_and_their_loads():
    flows = {
        "phones": Flow(network_users=7, min_rate_mbps=0.1),
        "sensors": Flow(users=2, packets_per_ms=1, packet_bytes=20, cell_load_factors=[0, 1, 3]),
    }
    got = many(Scenario(flows=flows, layout=HALL, blocks=4), 8, 300, embb=schedulers.round_robin)
    phones, sensors = got.flows["phones"], got.flows["sensors"]
    assert (phones.present.sum(axis=(1, 2)) == 7).all()
    assert len(np.unique(phones.present.sum(axis=2))) > 2
    np.testing.assert_array_equal(phones.throughput_mbps > 0, phones.present > 0)
    np.testing.assert_allclose(sensors.arrived.mean(axis=(0, 2)) / 300, [0, 1, 3], rtol=0.05)


def test_users_who_are_left_out_change_nothing_for_the_others():
    rules = {"embb": schedulers.nr_fair, "urllc": schedulers.earliest_deadline}
    few = Scenario(embb_users=2, urllc_users=2, urllc_packets_per_ms=6, blocks=4)
    padded = few.replace(embb_users=5, urllc_users=4, embb_active_users=2, urllc_active_users=2)
    wanted, got = (jaxran.simulate(KEY, x, SliceConfig(), 50, **rules) for x in (few, padded))
    for name, value in wanted.scalars().items():
        np.testing.assert_allclose(got.scalars()[name], value, rtol=1e-5, err_msg=name)


def test_gradients_reach_the_throughput_of_a_queue_that_is_never_empty():
    scenario = with_room(1000, {"data": Flow(users=1, packets_per_ms=20, packet_bytes=100)})

    def throughput_mbps(snr_db):
        changed = scenario.replace(channel=jax.tree.map(lambda _: snr_db, scenario.channel))
        return jaxran.simulate(KEY, changed, SliceConfig(), 20).flows["data"].throughput_mbps[0]

    slope = 0.72 * np.log2(10) / 10 * 10 / 11  # of 0.72 log2(1 + SNR), at 10 dB
    np.testing.assert_allclose(jax.grad(throughput_mbps)(10.0), slope, rtol=1e-3)
