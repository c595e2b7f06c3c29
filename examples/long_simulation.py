"""How a chain of pendulums' energy after 10,000 steps depends on its friction, in little memory."""

# run: --max-memory 16M
import numpy as np
from netc import checkpoint, value_and_grad

DT, BLOCKS, STEPS = 4e-3, 100, 100


def advance(angle, speed, friction):
    for _ in range(STEPS):
        pull = -np.sin(angle) - friction * speed
        pull[1:] += angle[:-1] - angle[1:]
        pull[:-1] += angle[1:] - angle[:-1]
        speed = speed + DT * pull
        angle = angle + DT * speed
    return angle, speed


def energy(friction):
    angle, speed = np.linspace(0, 1, 512), np.zeros(512)
    for _ in range(BLOCKS):
        # The way back keeps one state for each block, and runs the block's steps again.
        angle, speed = checkpoint(advance)(angle, speed, friction)
    return np.sum(speed**2 / 2 + 1 - np.cos(angle)) + np.sum((angle[1:] - angle[:-1]) ** 2) / 2


def main():
    value, slope = value_and_grad(energy)(0.05)
    return round(value, 4), round(slope, 4)
