"""tilerun's implementation of the names that scenes import from simpler."""

from . import _absent

_absent.install()
__getattr__ = _absent.names_of(__name__)
