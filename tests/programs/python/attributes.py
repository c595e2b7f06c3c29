# run: -i x=7
import kit


def main(x):
    return min(x, kit.limits.MOST)
