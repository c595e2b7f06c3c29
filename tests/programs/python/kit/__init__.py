from .gains import GAIN as GAIN
