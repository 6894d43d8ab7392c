"""The formulas and tables of the NR downlink. `jaxran.radio.Nr` puts them together as a link."""

from jaxran.radio.nr.errors import block_error
from jaxran.radio.nr.sizes import transport_block_bits

__all__ = ["block_error", "transport_block_bits"]
