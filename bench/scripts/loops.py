"""The loops of definitions.cpp for Numba. Each takes its inputs and then its output.

Constants are float32, since Numba would otherwise compute in float64.
"""

import numpy as np
from numba import get_num_threads, prange

from bench.engines import Array

f32 = np.float32


def attention(q: Array, k: Array, v: Array, y: Array) -> None:
    for h in prange(8):
        for i in range(512):
            top, total = f32(-1e30), f32(0)
            mixed = np.zeros(64, y.dtype)
            for j in range(i + 1):
                dot = f32(0)
                for d in range(64):
                    dot += q[h, i, d] * k[h, j, d]
                score = dot * f32(0.125)
                new_top = max(top, score)
                fade, weight = np.exp(top - new_top), np.exp(score - new_top)
                total = total * fade + weight
                for e in range(64):
                    mixed[e] = mixed[e] * fade + weight * v[h, j, e]
                top = new_top
            for e in range(64):
                y[h, i, e] = mixed[e] / total


def recurrence(a: Array, x: Array, y: Array) -> None:
    for b in prange(2):
        for c in range(512):
            state = f32(0)
            for t in range(1024):
                state = a[b, t, c] * state + x[b, t, c]
                y[b, t, c] = state


def sparse_times_dense(starts: Array, columns: Array, values: Array, x: Array, y: Array) -> None:
    for i in prange(4096):
        y[i] = 0
        for p in range(starts[i], starts[i + 1]):
            for c in range(128):
                y[i, c] += values[p] * x[columns[p], c]


def histogram(x: Array, y: Array) -> None:
    tasks = get_num_threads()
    copies = np.zeros((tasks, 1000), y.dtype)
    for task in prange(tasks):
        for i in range(task * 2000000 // tasks, (task + 1) * 2000000 // tasks):
            copies[task, x[i]] += 1
    y[:] = copies.sum(0)


def three_loops(a: Array, b: Array, y: Array) -> None:
    for i in prange(384):
        for j in range(448):
            y[i, j] = 0
            for k in range(512):
                y[i, j] += a[i, k] * b[k, j]


def edit_distance(a: Array, b: Array, y: Array) -> None:
    for n in prange(256):
        row = np.empty(121, np.int32)
        for j in range(121):
            row[j] = j
        for i in range(100):
            diagonal = row[0]
            row[0] = i + 1
            for j in range(120):
                above = row[j + 1]
                row[j + 1] = min(min(above, row[j]) + 1, diagonal + (a[n, i] != b[n, j]))
                diagonal = above
        y[n] = row[120]


def escape_time(reals: Array, imaginaries: Array, y: Array) -> None:
    for i in prange(384):
        for j in range(512):
            re, im, steps = f32(0), f32(0), 0
            while steps < 100 and re * re + im * im < 4:
                re, im = re * re - im * im + reals[j], f32(2) * re * im + imaginaries[i]
                steps += 1
            y[i, j] = steps


def gravity(places: Array, masses: Array, y: Array) -> None:
    for i in prange(2048):
        fx, fy, fz = f32(0), f32(0), f32(0)
        for j in range(2048):
            dx, dy, dz = places[j, 0] - places[i, 0], places[j, 1] - places[i, 1], places[j, 2] - places[i, 2]
            square = dx * dx + dy * dy + dz * dz + f32(0.01)
            pull = masses[j] / (square * np.sqrt(square))
            fx += dx * pull
            fy += dy * pull
            fz += dz * pull
        y[i, 0], y[i, 1], y[i, 2] = fx, fy, fz


def segment_sums(starts: Array, x: Array, y: Array) -> None:
    for i in prange(10000):
        total = f32(0)
        for p in range(starts[i], starts[i + 1]):
            total += x[p]
        y[i] = total


def cluster_sums(points: Array, centres: Array, y: Array) -> None:
    tasks = get_num_threads()
    copies = np.zeros((tasks, 32, 16), y.dtype)
    for task in prange(tasks):
        for n in range(task * 20000 // tasks, (task + 1) * 20000 // tasks):
            least, best = f32(1e30), 0
            for c in range(32):
                square = f32(0)
                for d in range(16):
                    square += (points[n, d] - centres[c, d]) * (points[n, d] - centres[c, d])
                if square < least:
                    least, best = square, c
            for d in range(16):
                copies[task, best, d] += points[n, d]
    y[:] = copies.sum(0)


def viterbi(moves: Array, emissions: Array, y: Array) -> None:
    scores = np.zeros((301, 96), moves.dtype)
    before = np.zeros((300, 96), np.int32)
    for t in range(300):
        for j in prange(96):
            top, best = f32(-1e30), 0
            for i in range(96):
                score = scores[t, i] + moves[i, j]
                if score > top:
                    top, best = score, i
            scores[t + 1, j] = top + emissions[t, j]
            before[t, j] = best
    state = 0
    for t in range(299, -1, -1):
        y[t] = state
        state = before[t, state]


def diffusion(x: Array, y: Array) -> None:
    following = np.empty_like(y)
    y[:] = x
    for _ in range(40):
        for i in prange(1, 255):
            for j in range(1, 319):
                following[i, j] = (y[i - 1, j] + y[i + 1, j] + y[i, j - 1] + y[i, j + 1]) * f32(0.25)
        for i in prange(1, 255):
            for j in range(1, 319):
                y[i, j] = following[i, j]


def biquad(x: Array, y: Array) -> None:
    for c in prange(64):
        first, second = f32(0), f32(0)
        for t in range(8000):
            out = f32(0.2) * x[c, t] + first
            first = f32(0.4) * x[c, t] + f32(0.6) * out + second
            second = f32(0.2) * x[c, t] - f32(0.3) * out
            y[c, t] = out


def shortest_paths(x: Array, y: Array) -> None:
    y[:] = x
    for k in range(160):
        for i in range(160):
            first_leg = y[i, k]
            for j in range(160):
                y[i, j] = min(y[i, j], first_leg + y[k, j])
