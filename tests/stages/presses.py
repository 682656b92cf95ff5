"""Simulated load curves of creep, fatigue, stick-slip and stepped tests, with known answers."""

import numpy as np

STEPS = (20e3, 40e3, 60e3, 80e3, 100e3)
RATE_N_S = 200


def recorded(time_s, load_n, seed=0, noise_n=40, creep=0.0):
    rng = np.random.default_rng(seed)
    travel = 1e-8 * load_n + creep * np.maximum(time_s - 100, 0) + rng.normal(0, 2e-7, len(time_s))
    return {"time_s": time_s, "load_n": rng.normal(load_n, noise_n), "displacement_m": travel}


def creep(seed=0, failure_s=3500, change=lambda time_s: 0):
    time_s = np.arange(0, 3600, 0.5)
    load = np.minimum(800 * time_s, 80e3 + change(time_s))
    return recorded(time_s, np.where(time_s < failure_s, load, 5e3), seed, creep=1e-7)


def fatigue(seed=0, failure_s=3950, step_s=0.25, mean=80e3, amplitude=15e3, period_s=20):
    time_s = np.arange(0, 4000, step_s)
    wave = mean + amplitude * np.sin(2 * np.pi * (time_s - 100) / period_s)
    load = np.where(time_s < 100, mean * time_s / 100, wave)
    return recorded(time_s, np.where(time_s < failure_s, load, 0), seed)


def stick_slip(seed=0, drop_n=8e3, scatter=0.2, slips=20):
    """The curve, and the times of its slips. It ends half way up to the next."""
    rng = np.random.default_rng(seed)
    tops = 80e3 + drop_n * scatter * rng.uniform(-1, 1, slips)
    troughs = tops - drop_n * rng.uniform(1 - scatter, 1 + scatter, slips)
    slips_s = np.cumsum(tops - np.append(0, troughs[:-1])) / RATE_N_S
    time_s = np.arange(0, slips_s[-1] + drop_n / RATE_N_S / 2, 0.1)
    lost = np.append(0, np.cumsum(tops - troughs))[np.searchsorted(slips_s, time_s)]
    return recorded(time_s, RATE_N_S * time_s - lost, seed), slips_s


def stepped(seed=0, tops=STEPS, floor_n=2e3, hold_s=0):
    """The curve, and for each cycle when it starts, reaches its top, leaves it and ends."""
    times, loads = [0.0], [floor_n]
    for top in tops:
        ramp_s = (top - floor_n) / RATE_N_S
        times += list(times[-1] + np.cumsum([ramp_s, hold_s, ramp_s]))
        loads += [top, top, floor_n]
    time_s = np.arange(0, times[-1], 0.5)
    edges_s = np.array([times[first : first + 4] for first in range(0, 3 * len(tops), 3)])
    return recorded(time_s, np.interp(time_s, times, loads), seed), edges_s


def kaiser_hits(edges_s, felicity, calm, seed=0, growth=0, hits=300, background_hz=0.1):
    """Hit times of a `stepped` test: emission past felicity × the last top, and background."""
    rng = np.random.default_rng(seed)
    times = [rng.uniform(0, edges_s[-1, 3], rng.poisson(background_hz * edges_s[-1, 3]))]
    for cycle, (start_s, top_s, unload_s, end_s) in enumerate(edges_s):
        onset_s = start_s + (felicity[cycle] * STEPS[cycle - 1] - 2e3) / RATE_N_S if cycle else 0
        times.append(onset_s + (top_s - onset_s) * rng.random(hits) ** (1 / (1 + growth)))
        times.append(rng.uniform(unload_s, end_s, round(hits * calm[cycle] / (1 - calm[cycle]))))
    return np.concatenate(times)
