import kit.limits  # noqa: F401

from .gains import GAIN as GAIN
