import jax.numpy as jnp
import numpy as np
import pytest

from jaxran.radio.phy.short_packets import PacketLink, short_packet_bits


@pytest.mark.parametrize(
    ("symbols", "snr_db", "error", "bits"),
    [(24, 5, 1e-6, 16.7650), (168, 5, 1e-6, 259.3557), (24, 0, 1e-6, 0), (100, 10, 1e-3, 301.5451)],
)
def test_short_packet_bits(symbols, snr_db, error, bits):
    assert short_packet_bits(symbols, snr_db, error) == pytest.approx(bits, abs=2e-4)


@pytest.mark.parametrize(
    ("numerology", "prbs"), [(0, [7, 13, 19]), (1, [4, 7, 10]), (2, [2, 4, 5])]
)
def test_prbs_for_the_default_packets(numerology, prbs):
    link = PacketLink(numerology, 5.0, 1e-6, 32.0)
    assert link.prbs_needed(jnp.arange(4)).tolist() == [0, *prbs]


def test_prbs_needed_is_the_fewest_that_carry_the_packets():
    rng = np.random.default_rng(0)
    packets = jnp.arange(1, 60)
    for _ in range(40):
        draw = rng.uniform([-10, -12, 1], [25, -1, 200])
        link = PacketLink(rng.integers(3), draw[0], 10 ** draw[1], draw[2].round())
        needed = link.prbs_needed(packets)
        assert np.all(link.packets_carried(needed) >= packets)
        assert np.all(link.packets_carried(needed - 1) < packets)
