"""Writes to the items of lists whose length only a run knows."""

import copy
import heapq
import math
from dataclasses import dataclass

import numpy as np

A = np.array([[2.0, 1, -1], [-3, -1, 2], [-2, 1, 2]])
B = np.array([8.0, -11, -3])
P = np.random.default_rng(0).normal(size=(12, 2))
V = np.array([3, 1, 4, 1, 5, 9, 2, 6])
W = np.array([[0, 4, 1, 0], [4, 0, 2, 5], [1, 2, 0, 8], [0, 5, 8, 0.0]])


def case_gauss_lists(a=A, b=B):
    n = len(a)
    m = [list(row) + [v] for row, v in zip(a, b)]
    for i in range(n):
        p = max(range(i, n), key=lambda r: abs(m[r][i]))
        m[i], m[p] = m[p], m[i]
        for r in range(i + 1, n):
            f = m[r][i] / m[i][i]
            for c in range(i, n + 1):
                m[r][c] -= f * m[i][c]
    x = [0.0] * n
    for i in reversed(range(n)):
        x[i] = (m[i][n] - sum(m[i][j] * x[j] for j in range(i + 1, n))) / m[i][i]
    return np.array(x)


def case_clusters(p=P, k=3):
    centers = [p[i] for i in range(k)]
    for _ in range(5):
        clusters = [[] for _ in range(k)]
        for row in p:
            j = int(np.argmin([np.linalg.norm(row - c) for c in centers]))
            clusters[j].append(row)
        centers = [np.mean(c, axis=0) for c in clusters]
    return np.array(centers)


def case_dijkstra(w=W):
    n = len(w)
    dist = [math.inf] * n
    dist[0] = 0.0
    heap = [(0.0, 0)]
    while heap:
        d, u = heapq.heappop(heap)
        if d > dist[u]:
            continue
        for v in range(n):
            if w[u, v] > 0 and d + w[u, v] < dist[v]:
                dist[v] = d + w[u, v]
                heapq.heappush(heap, (dist[v], v))
    return np.array(dist)


@dataclass
class Particle:
    pos: np.ndarray
    vel: np.ndarray
    best: float = math.inf


def case_particles(p=P, n=4):
    swarm = [Particle(p[i].copy(), np.zeros(2)) for i in range(n)]
    for _ in range(n):
        for q in swarm:
            q.vel = 0.5 * q.vel - 0.1 * q.pos
            q.pos += q.vel
            q.best = min(q.best, float(q.pos @ q.pos))
    return np.array([q.best for q in swarm])


def case_nelder(b=B):
    def f(x):
        return float(((x - 1) ** 2).sum())

    res = [[b.copy(), f(b)]]
    for i in range(len(b)):
        x = b.copy()
        x[i] += 0.5
        res.append([x, f(x)])
    for _ in range(30):
        res.sort(key=lambda r: r[1])
        x0 = sum(r[0] for r in res[:-1]) / (len(res) - 1)
        xr = 2 * x0 - res[-1][0]
        if f(xr) < res[-2][1]:
            del res[-1]
            res.append([xr, f(xr)])
        else:
            xc = 0.5 * (x0 + res[-1][0])
            res[-1] = [xc, f(xc)]
    return res[0][0]


def case_lcs(v=V):
    a, b = list(v), list(v[::-1])
    t = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i, x in enumerate(a, 1):
        row = t[i]
        for j, y in enumerate(b, 1):
            row[j] = t[i - 1][j - 1] + 1 if x == y else max(t[i - 1][j], row[j - 1])
    return t[-1][-1]


def case_layers(p=P, n=3):
    ws = [np.ones((2, 2)) * (i + 1) / 10 for i in range(n)]
    for _ in range(n):
        acts = [p]
        for w in ws:
            acts.append(np.tanh(acts[-1] @ w))
        d = acts[-1]
        for i in range(n - 1, -1, -1):
            g = acts[i].T @ d
            d = d @ ws[i].T
            ws[i] -= 0.01 * g
    return np.array(ws)


def case_romberg(n=4):
    r = [[0.5 * (math.exp(0) + math.exp(1))]]
    for i in range(1, n):
        h = 0.5**i
        r.append(
            [
                0.5 * r[-1][0]
                + h * sum(math.exp((2 * k - 1) * h) for k in range(1, 2 ** (i - 1) + 1))
            ]
        )
        for j in range(1, i + 1):
            r[i].append(r[i][j - 1] + (r[i][j - 1] - r[i - 1][j - 1]) / (4**j - 1))
    return r[-1][-1]


def case_tracks(p=P):
    tracks = []
    for z in p:
        for t in tracks:
            if np.linalg.norm(t["x"] - z) < 1:
                t["x"] = 0.5 * (t["x"] + z)
                t["n"] += 1
                break
        else:
            tracks.append({"x": z.copy(), "n": 1})
    return np.array([t["n"] for t in tracks])


def case_rows_of_arrays(a=A, n=3):
    rows = [a[i].copy() for i in range(n)]
    for i in range(n):
        p = i + int(np.argmax([abs(r[i]) for r in rows[i:]]))
        rows[i], rows[p] = rows[p], rows[i]
        rows[i] /= rows[i][i]
        for r in range(n):
            if r != i:
                rows[r] -= rows[r][i] * rows[i]
    return np.array(rows)


def swarm_of(p, n):
    return [Particle(p[i].copy(), np.zeros(2), float(p[i, 0])) for i in range(n)]


def state(swarm):
    return np.array([q.pos + q.best for q in swarm])


def case_heap_layout(v=V):
    heap = v.tolist()
    heapq.heapify(heap)
    heapq.heappush(heap, 0)
    popped = heapq.heappop(heap), heapq.heappushpop(heap, 7), heapq.heapreplace(heap, 3)
    return np.array(heap), popped, np.array(heapq.nlargest(3, heap))


def case_filtered_and_sorted(p=P, n=12, rounds=3):
    swarm = swarm_of(p, n)
    for _ in range(rounds):
        swarm.sort(key=lambda q: q.best)
        swarm = [q for q in swarm if q.best < 1]
        swarm = swarm[1:]
        for q in swarm:
            q.pos *= 0.5
            q.best += q.pos[1]
    return state(swarm)


def case_held_for_a_while(p=P, n=3):
    swarm = swarm_of(p, n)
    for q in swarm:
        step = q.pos * 2
        q.vel = step
        q.best = step.sum()
    for q in swarm:
        q.vel += 1
        q.pos += q.vel
    return state(copy.deepcopy(swarm))


def refused_write_past_a_slice(p=P, n=3):
    """something else may hold the item"""
    swarm = swarm_of(p, n)
    rest = swarm[1:]
    swarm[1].best = 7.0
    return state(rest)


def refused_write_through_a_filter(p=P, n=3):
    """something else may hold the item"""
    swarm = swarm_of(p, n)
    kept = [q for q in swarm if q.best < 9]
    kept[0].pos += 1
    return state(swarm)


def refused_item_that_is_there_twice(p=P, n=3):
    """something else may hold the item"""
    swarm = [q for q in swarm_of(p, n) for _ in range(2)]
    swarm[0].best = 7.0
    return state(swarm)


def refused_items_of_two_walks(p=P, n=3):
    """something else may hold the item"""
    swarm, both = swarm_of(p, n), []
    for _ in (0, 1):
        for q in swarm:
            both.append(q)
    both[0].best = 7.0
    return state(both)


def refused_half_of_a_swap(p=P, n=3):
    """something else may hold the item"""
    swarm = swarm_of(p, n)
    swarm[0], swarm[n - 1] = swarm[1], swarm[0]
    swarm[0].best = 7.0
    return state(swarm)


def refused_field_of_all(p=P, n=3):
    """something else may hold the item"""
    swarm, wind = swarm_of(p, n), np.ones(2)
    for q in swarm:
        q.vel = wind
    swarm[0].vel += 1
    return swarm[1].vel


def refused_field_that_is_still_named(p=P, n=3):
    """something else may hold the item"""
    swarm, wind = swarm_of(p, n), np.ones(2)
    swarm[0].vel = wind
    swarm[0].vel += 1
    return wind


def refused_slices_in_one_list(p=P, n=3):
    """something else may hold the item"""
    rows = [p[i].copy() for i in range(n)]
    both = []
    for _ in range(n):
        both.append(rows[:2])
    both[0][0] += 1
    return both[1][0]


def refused_popped_item_of_two_lists(p=P, n=3):
    """also in a list"""
    swarm = swarm_of(p, n)
    other = list(swarm)
    other.pop().best = 7.0
    return state(swarm)
