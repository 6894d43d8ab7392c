"""A 5G RAN-slicing lab in JAX.

`__init__.pyi` lists the public names. Each loads on first use, so that a program can choose its
devices before JAX starts.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
