"""A step of each task, on one env's record, for Numba to compile. Only a process that compiles imports this.

Each rounds as the stock env does: the same operations in the same order and precision. Where that one writes `x ** 2`,
the C library's `pow` runs, which now and then differs from `x * x`. The compiler can't see that `env.two` is 2, and
so leaves the call in.
"""

import math
from math import cos, pi, sin
from typing import Any

import numpy as np
from numba.extending import register_jitable

jitable = register_jitable(error_model="numpy")  # code that never raises needs none of Numba's runtime
State = tuple[float, float, float, float]


@jitable
def clipped(value: Any, low: Any, high: Any) -> Any:
    """NaN stays NaN."""
    if value < low:
        return low
    return high if value > high else value


@jitable
def cart_pole(env: Any) -> None:
    position, speed, angle, spin = env.state[0], env.state[1], env.state[2], env.state[3]
    force = env.force_mag if env.action == 1 else -env.force_mag
    sine, cosine = sin(angle), cos(angle)
    push = (force + env.polemass_length * (spin * spin) * sine) / env.total_mass
    inertia = env.length * (4.0 / 3.0 - env.masspole * (cosine * cosine) / env.total_mass)
    angular_acceleration = (env.gravity * sine - cosine * push) / inertia
    acceleration = push - env.polemass_length * angular_acceleration * cosine / env.total_mass

    env.state[0] = position + env.tau * speed
    env.state[1] = speed + env.tau * acceleration
    env.state[2] = angle + env.tau * spin
    env.state[3] = spin + env.tau * angular_acceleration
    env.terminated = abs(env.state[0]) > env.x_threshold or abs(env.state[2]) > env.theta_threshold_radians
    if env.sutton_barto_reward:
        env.reward = -1.0 if env.terminated else 0.0
    else:
        env.reward = 1.0
    for column in range(4):
        env.reached[column] = env.state[column]


@jitable
def pendulum(env: Any) -> None:
    angle, spin = env.state[0], env.state[1]
    torque = np.float32(clipped(env.action, -env.bound, env.bound))
    from_upright = (angle + pi) % (2 * pi) - pi
    effort = np.float32(0.001) * torque ** np.float32(env.two)
    env.reward = -(from_upright**env.two + 0.1 * spin**env.two + effort)

    drive = np.float32(3.0 / (env.m * env.l**2)) * torque
    spin += (3 * env.g / (2 * env.l) * sin(angle) + drive) * env.dt
    spin = clipped(spin, -env.max_speed, env.max_speed)
    angle += spin * env.dt
    env.state[0], env.state[1] = angle, spin
    env.reached[0], env.reached[1], env.reached[2] = cos(angle), sin(angle), spin


@jitable
def _acrobot_rates(env: Any, state: State) -> State:
    """The equations of motion, with the names of Sutton and Barto (1998), section 11.3."""
    theta1, theta2, spin1, spin2 = state
    m1, m2, l1, inertia = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1, env.LINK_MOI
    lc1, lc2, gravity = env.LINK_COM_POS_1, env.LINK_COM_POS_2, 9.8
    sine, cosine = sin(theta2), cos(theta2)
    d1 = m1 * lc1**2 + m2 * (l1**2 + lc2**2 + 2 * l1 * lc2 * cosine) + inertia + inertia
    d2 = m2 * (lc2**2 + l1 * lc2 * cosine) + inertia
    phi2 = m2 * lc2 * gravity * cos(theta1 + theta2 - pi / 2)
    centrifugal = -m2 * l1 * lc2 * spin2**env.two * sine
    coriolis = 2 * m2 * l1 * lc2 * spin2 * spin1 * sine
    weight = (m1 * lc1 + m2 * l1) * gravity * cos(theta1 - pi / 2)
    phi1 = centrifugal - coriolis + weight + phi2
    torque = (env.action - 1) + d2 / d1 * phi1 - m2 * l1 * lc2 * spin1**env.two * sine - phi2
    acceleration2 = torque / (m2 * lc2**2 + inertia - d2**env.two / d1)
    acceleration1 = -(d2 * acceleration2 + phi1) / d1
    return spin1, spin2, acceleration1, acceleration2


@jitable
def _moved(state: State, factor: float, rates: State) -> State:
    return (
        state[0] + factor * rates[0],
        state[1] + factor * rates[1],
        state[2] + factor * rates[2],
        state[3] + factor * rates[3],
    )


@jitable
def _within_a_turn(angle: float) -> float:
    while pi < abs(angle) < math.inf:
        angle -= math.copysign(2 * pi, angle)
    return angle


@jitable
def acrobot(env: Any) -> None:
    """One step of the classical Runge-Kutta method."""
    state = env.state[0], env.state[1], env.state[2], env.state[3]
    first = _acrobot_rates(env, state)
    second = _acrobot_rates(env, _moved(state, env.dt / 2, first))
    third = _acrobot_rates(env, _moved(state, env.dt / 2, second))
    fourth = _acrobot_rates(env, _moved(state, env.dt, third))
    weighted = _moved(_moved(_moved(first, 2.0, second), 2.0, third), 1.0, fourth)
    theta1, theta2, spin1, spin2 = _moved(state, env.dt / 6, weighted)

    theta1, theta2 = _within_a_turn(theta1), _within_a_turn(theta2)
    spin1 = clipped(spin1, -env.MAX_VEL_1, env.MAX_VEL_1)
    spin2 = clipped(spin2, -env.MAX_VEL_2, env.MAX_VEL_2)
    env.state[0], env.state[1], env.state[2], env.state[3] = theta1, theta2, spin1, spin2
    env.terminated = -cos(theta1) - cos(theta2 + theta1) > 1
    env.reward = 0.0 if env.terminated else -1.0
    env.reached[0], env.reached[1] = cos(theta1), sin(theta1)
    env.reached[2], env.reached[3] = cos(theta2), sin(theta2)
    env.reached[4], env.reached[5] = spin1, spin2


@jitable
def _roll(env: Any, real: Any, acceleration: Any) -> None:
    """Move a mountain car, in the precision `real`."""
    speed = clipped(real(env.state[1]) + real(acceleration), real(-env.max_speed), real(env.max_speed))
    position = clipped(real(env.state[0]) + speed, real(env.min_position), real(env.max_position))
    if position == real(env.min_position) and speed < 0:
        speed = real(0)
    env.terminated = position >= real(env.goal_position) and speed >= real(env.goal_velocity)
    env.state[0], env.state[1] = position, speed
    env.reached[0], env.reached[1] = position, speed


@jitable
def mountain_car(env: Any) -> None:
    _roll(env, np.float64, (env.action - 1) * env.force - env.gravity * cos(3 * env.state[0]))
    env.reward = -1.0


@jitable
def continuous_mountain_car(env: Any) -> None:
    """The stock env keeps an episode's first state in float64, and the later ones in float32."""
    drive = np.float32(clipped(env.action, -env.bound, env.bound)) * np.float32(env.power)
    if env.steps == 0:
        _roll(env, np.float64, drive - np.float32(0.0025 * cos(3 * env.state[0])))
    else:
        phase = np.float32(3) * np.float32(env.state[0])
        _roll(env, np.float32, drive - np.float32(0.0025 * cos(np.float64(phase))))
    env.state[0], env.state[1] = env.reached[0], env.reached[1]
    env.reward = (100.0 if env.terminated else 0.0) - env.action * env.action * 0.1
