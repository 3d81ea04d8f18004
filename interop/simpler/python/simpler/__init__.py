"""tilerun's implementation of the names that scenes import from simpler."""

from . import _absent
from .worker import Worker

__all__ = ["Worker"]

_absent.install()
__getattr__ = _absent.names_of(__name__)
