# run: --entry main -i x=7
# run: --entry configured -i x=[1.5]
# run: --entry keyed -i p/w=2 -i p/b=3
import kit


def main(x):
    return min(x, kit.limits.MOST)


class Settings:
    offset = None


def configured(x):
    kit.late = None
    kit.late = x
    setattr(Settings, "offset", x)  # noqa: B010
    return kit.late * 2 + Settings.offset * 2


def keyed(p):
    return p["w"] * p.b, [p[key] for key in p], "w" in p, p.get("z", 4), sum(p.values())
