"""A URLLC scheduler that keeps off the eMBB users who are close to their minimum rate."""

from jax import Array

from jaxran.schedulers import UrllcAllocation, UrllcProblem, serve_first


def spare(key: Array, problem: UrllcProblem, reserve: float = 1.0) -> UrllcAllocation:
    """Avoid a PRB only if a user beneath it has slack for fewer than `reserve` such punctures."""
    slack_mbps = problem.slack_mbps[:, :, None]  # [ttis, eMBB users, 1]
    at_risk = (slack_mbps >= 0) & (slack_mbps < reserve * problem.puncture_mbps)
    return serve_first(key, problem._replace(occupied=at_risk.any(axis=(0, 1))))
